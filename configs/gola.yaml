# yaml-language-server: $schema=../docs/scenario.schema.json
# Singh et al. (2022, doi:10.3390/su14138209).
description: "Gola: daily flow from areal rain and past flow, chosen by the Gamma test."
data:
  path: ../data/leaf.csv
  target: q_mm
  step: daily
  start: 1976-01-01
  note: The last 12 years of the Leaf River (USA) stand in for the Gola, whose record is not public.
  precipitation: precip_mm  # several gauges: a mapping of weights, or `thiessen`
  pet: pet_mm
  target_unit: mm
inputs: [precipitation]
lags: 0..3
target_lags: 1..3
gamma_test: true
split: {train: 0.8}
protocols:
  strict: {}
  published: {select: all_rows}  # inferred
  refitted: {select: all_rows, fit: test_rows}  # inferred from test scores as good as the training ones
models:
  mlr: {}
  mars: {}
  svr: {kernel: [rbf, linear], C: [1, 10], gamma: [0.01, 0.1]}
  rf: {n_trees: [200, 300, 400, 500, 600], max_features: [2, 3, 4, 5, 6]}

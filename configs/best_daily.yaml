# yaml-language-server: $schema=../docs/scenario.schema.json
description: The hybrid model on daily steps, beside GR4J and Gola's regression and forest.
data:
  path: ../data/leaf.csv
  target: q_mm
  step: daily
  precipitation: precip_mm
  pet: pet_mm
  target_unit: mm
inputs: [precipitation]  # of mlr and rf; hybrid and gr4j take rain, PET and temperature by their roles
lags: 0..2
target_lags: 1..3  # null simulates from weather alone
# To forecast, add `leads: [1, 2, 3]`, and `future_inputs: [precipitation]` if you have a rain forecast.
models:
  hybrid: {}
  gr4j: {}
  mlr: {}
  rf: {n_trees: 100, max_features: 3}

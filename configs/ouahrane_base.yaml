# yaml-language-server: $schema=../docs/scenario.schema.json
# What the five scenarios of Anaraki et al. (2023, doi:10.3390/w15203576) share.
data:
  path: ../data/cauquenes.csv
  target: q_m3s
  step: monthly
  note: Cauquenes at El Arrayan (Chile) stands in for Wadi Ouahrane, whose record is not public.
  precipitation: precip_mm
  pet: pet_mm
  temperature: tmean_c
  target_unit: m3/s
  area_km2: 622.1
  latitude: -36.02
split: {train: 0.7}
protocols:
  strict: {}
  # The paper states the random split and the selection before it. The other two are inferred.
  published: {split: random, decompose: whole_record, select: all_rows, tune: test_rows}
models:
  mlr: {}
  mnlr: {}
  ann: {}
  knn: {}
  lssvm: {}
  m5: {}
  mars: {}
  rf_m5: {}
  knn_gto: {population: 30, iterations: 100}
  lssvm_gto: {population: 30, iterations: 100}

# yaml-language-server: $schema=../docs/scenario.schema.json
description: The hybrid model on monthly weather alone, beside GR2M and two of Ouahrane's models.
data:
  path: ../data/cauquenes.csv
  target: q_m3s
  step: monthly
  precipitation: precip_mm
  pet: pet_mm
  temperature: tmean_c
  target_unit: m3/s
  area_km2: 622.1
  latitude: -36.02
lags: 0..24  # of knn and rf_m5; hybrid and gr2m build their own features
r_threshold: 0.05
split: {train: 0.7}
models:
  hybrid: {}
  gr2m: {}
  knn: {}
  rf_m5: {}

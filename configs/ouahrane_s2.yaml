extends: ouahrane_base.yaml
description: "Ouahrane scenario 2: two years of lagged weather, filtered by correlation."
lags: 0..24
r_threshold: 0.05

extends: ouahrane_base.yaml
description: "Ouahrane scenario 1: the month's own weather."
lags: 0

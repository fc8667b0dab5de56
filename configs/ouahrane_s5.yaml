extends: ouahrane_base.yaml
description: "Ouahrane scenario 5: 5 modes of each input, lagged, filtered by correlation, then PCA."
lags: 0..24
emd: {max_num_imf: 5}
r_threshold: 0.1
pca: {variance: 0.99}  # the paper does not give the share

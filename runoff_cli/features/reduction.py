"""Preprocessing of the candidate features: correlation filter, Gamma test, standardisation and PCA."""

from dataclasses import dataclass, field

import numpy as np
lazy from sklearn.decomposition import PCA

from runoff_cli.arrays import Floats, Mask
from runoff_cli.errors import UserError
from runoff_cli.features.lags import Feature
from runoff_cli.runtime.serialization import Serializable
lazy from runoff_cli.features.gamma import search_inputs


@dataclass(frozen=True)
class SelectionConfig(Serializable, saved_as="rules"):
    """The settings of feature selection and PCA.

    Attributes
    ----------
    r_threshold
        The minimum Pearson correlation with the target, or None for no threshold.
    r_signed
        Whether the threshold applies to the signed correlation instead of its absolute value.
    gamma_test
        Whether the Gamma test selects among the features that pass the correlation filter.
    pca_variance, pca_components
        The fraction of variance, or the number of components, that PCA retains. If both are None, there is no PCA.
    """

    r_threshold: float | None = None
    r_signed: bool = False
    gamma_test: bool = False
    pca_variance: float | None = None
    pca_components: int | None = None


@dataclass(frozen=True, eq=False)
class FeatureSelection(Serializable, saved_as="selection"):
    """The result of feature selection, for each candidate.

    Attributes
    ----------
    correlations
        The Pearson correlation with the target; NaN for a constant candidate.
    filter_mask
        The candidates that vary and reach `r_threshold`.
    selected_mask
        The candidates of `filter_mask` that the Gamma test selects; all of them if it is disabled.
    n_components
        The number of principal components, or None without PCA.
    """

    correlations: Floats
    filter_mask: Mask = field(metadata={"saved_as": "passed"})
    selected_mask: Mask = field(metadata={"saved_as": "kept"})
    n_components: int | None = None

    def get_feature_names(self, candidates: list[Feature]) -> list[str]:
        """Return the names of the columns that a model receives.

        Parameters
        ----------
        candidates
            All candidate features.

        Returns
        -------
        list[str]
            The names of the selected candidates, or `PC1`, `PC2`, ... with PCA.
        """
        if self.n_components:
            return [f"PC{number}" for number in range(1, self.n_components + 1)]
        return [str(feature) for feature, selected in zip(candidates, self.selected_mask, strict=True) if selected]


@dataclass(frozen=True, eq=False)
class FeaturePreprocessor(Serializable, saved_as="reduction"):
    """A fitted feature selection, standardisation and optional PCA.

    Attributes
    ----------
    selection
        The selected candidates.
    mean, std
        The training mean and standard deviation of each selected candidate.
    components
        The principal axes, as shape (components, selected candidates), or None without PCA.
    """

    selection: FeatureSelection
    mean: Floats
    std: Floats = field(metadata={"saved_as": "spread"})
    components: Floats | None

    def transform(self, candidates: Floats, *, raw_units: bool = False) -> Floats:
        """Select, standardise and project the candidate features.

        Parameters
        ----------
        candidates
            Shape (rows, candidates).
        raw_units
            Whether to skip standardisation. It is ignored with PCA.

        Returns
        -------
        Floats
            Shape (rows, features).
        """
        selected = np.ascontiguousarray(candidates[:, self.selection.selected_mask])
        if self.components is None:
            return selected if raw_units else (selected - self.mean) / self.std
        return ((selected - self.mean) / self.std) @ self.components.T


def filter_by_correlation(candidates: Floats, target: Floats, config: SelectionConfig) -> tuple[Floats, Mask]:
    """Filter the candidate features by their Pearson correlation with the target.

    Parameters
    ----------
    candidates
        The training features, as shape (rows, candidates).
    target
        The training target.
    config
        The settings, of which `r_threshold` and `r_signed` are used.

    Returns
    -------
    tuple[Floats, Mask]
        Each candidate's correlation, and whether it passes. A constant candidate has NaN and never passes.

    Raises
    ------
    UserError
        If no candidate passes.
    """
    is_varying = np.ptp(candidates, axis=0) > 1e-12 * np.abs(candidates).max(axis=0)
    if not is_varying.any():
        raise UserError("inputs: no input varies over the training rows. Choose other `inputs`.")
    centred, anomalies = candidates - candidates.mean(axis=0), target - target.mean()
    norms = np.linalg.norm(centred, axis=0) * np.linalg.norm(anomalies)
    correlations = np.divide(anomalies @ centred, norms, out=np.full(len(norms), np.nan), where=is_varying)
    if config.r_threshold is None:
        return correlations, is_varying
    scores = correlations if config.r_signed else np.abs(correlations)
    if not (filter_mask := scores >= config.r_threshold).any():
        cause = f"no feature reaches {config.r_threshold:g}; the highest correlation is {np.nanmax(scores):.3f}"
        raise UserError(f"r_threshold: {cause}. Lower the threshold.")
    return correlations, filter_mask


def fit_preprocessor(candidates: Floats, target: Floats, config: SelectionConfig) -> FeaturePreprocessor:
    """Fit the feature selection, standardisation and PCA.

    Parameters
    ----------
    candidates
        The training features, as shape (rows, candidates).
    target
        The training target.
    config
        The settings of feature selection and PCA.

    Returns
    -------
    FeaturePreprocessor
        The fitted preprocessor.
    """
    correlations, filter_mask = filter_by_correlation(candidates, target, config)
    selected_mask = filter_mask.copy()
    if config.gamma_test:
        selected_mask[filter_mask] = search_inputs(candidates[:, filter_mask], target).best_mask
    selected = candidates[:, selected_mask]
    mean, std = selected.mean(axis=0), selected.std(axis=0)
    axes = _fit_principal_axes((selected - mean) / std, config)
    selection = FeatureSelection(correlations, filter_mask, selected_mask, None if axes is None else len(axes))
    return FeaturePreprocessor(selection, mean, std, axes)


def _fit_principal_axes(features: Floats, config: SelectionConfig) -> Floats | None:
    """Return the leading principal axes of standardised `features`, or None if `config` disables PCA."""
    if config.pca_variance is None and config.pca_components is None:
        return None
    pca = PCA(svd_solver="covariance_eigh" if len(features) > 2 * features.shape[1] else "full").fit(features)
    fractions = pca.explained_variance_ratio_
    n_components = config.pca_components or int(np.searchsorted(fractions.cumsum(), config.pca_variance or 1.0)) + 1
    return np.ascontiguousarray(pca.components_[: min(n_components, (fractions > 1e-12).sum())])

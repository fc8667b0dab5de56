"""Migration of the objects and tables that release 0.1.0 saved. They are converted on loading, never on disk."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from runoff_cli.arrays import Floats
from runoff_cli.scoring.distribution import NORMAL_SCORES, PredictiveDistribution
lazy from runoff_cli.features.spec import Decomposition

type Fields = dict[str, Any]
# The current saved name of each class whose fields are unchanged.
_RENAMED_KINDS = {
    "Basin": "basin", "Envelope": "scaler", "GatedSum": "gated_sum",
    "Hinges": "hinges", "KernelExpansion": "kernel_expansion", "Layers": "layers", "Linear": "linear",
    "ModelTrees": "model_trees", "Neighbours": "neighbours", "Quadratic": "quadratic", "Record": "record",
    "Reduction": "reduction", "Rules": "rules", "Seasonal": "seasonal", "Selection": "selection",
    "Trees": "trees",
}  # fmt: skip
_DEFAULT_GTO_POPULATION = 30
# Format 1 saved parameters and features by position. These are their names, in that order.
_GR_EXTRA_PARAMETERS = "scale snow_threshold snow_spread melt_rate pet_factor pet_cosine pet_sine"
_GR4J_PARAMETERS = f"x1 x2 x3 x4 percolation_scale hydrograph_exponent {_GR_EXTRA_PARAMETERS}".split()
_GR2M_PARAMETERS = f"x1 x2 {_GR_EXTRA_PARAMETERS}".split()
_HYBRID_PARAMETERS = (
    "snow_threshold band_spread snow_factor melt_threshold melt_rate melt_season half_cover pack_days "
    "frost_runoff snow_drag rain_factor rain_bend pet_factor pet_cosine pet_sine canopy_capacity shed_share "
    "soil_capacity leakiness storm_runoff stress_level percolation delay pace direct_0 direct_1 direct_2 "
    "direct_3 quick_share storm_share quick_days routing_capacity exchange drain_days deep_share ground_days "
    "ground_yield channel_days channel_bend bank_loss scale soil_gain quick_gain routing_gain ground_gain "
    "channel_gain error_kept miss_kept"
)
_WEATHER_TERMS = "simulated rise,spread,fall from the mean of 7,fall from the mean of 30,"
_GAUGE_TERMS = (
    "foreseen change,foreseen rise,free less updated,spread,observed change 0,observed change 1,"
    "observed change 2,observed rise,above the recent low,error 0,error 1,error 2,mean error of 7,"
    "mean error of 30,scaled simulated change,"
)
_TERMS = (
    "base,simulated change,earlier simulated change,water at the ground 0,water at the ground 1,"
    "water at the ground 2,rain on a high river 0,rain on a high river 1,rain on a high river 2,"
)
_GAUGE_CONTEXT = "log ratio,log flow,log foreseen change,log observed change,"
_CONTEXT = (
    "log simulated,log scale,root water at the ground,root rain 0,root rain 1,root rain 2,cosine,sine,"
    "half-year sine,half-year cosine,soil,canopy,root routing,root rain of 5,root rain of 20,"
    "change of root rain,root rain 3,pet,"
    "temperature,temperature before,temperature of 7,warming,warming over 7,log snow,snow lost"
)


@dataclass(frozen=True)
class IntervalErrorModel:
    """An adapter from the single prediction interval of format 1 to the interface of `ErrorModel`.

    The interval is simulated + (below, above) x (simulated + offset) ^ power. The distribution consists of two
    half-normal distributions whose quantiles equal those bounds.

    Attributes
    ----------
    below, above
        The lower and upper quantiles of the scaled errors.
    offset, power
        The parameters of the error scale.
    level
        The interval's nominal coverage.
    floor
        The lower bound of the flow.
    """

    below: float
    above: float
    offset: float
    power: float
    level: float = 0.9
    floor: float = 0.0

    def predict_distribution(
        self, simulated: Floats, error_covariates: Floats, inflation: Floats
    ) -> PredictiveDistribution:
        """Predict the distribution of the flow.

        Parameters
        ----------
        simulated
            The point predictions, of shape (steps,).
        error_covariates, inflation
            Ignored; accepted for compatibility with `ErrorModel`.

        Returns
        -------
        PredictiveDistribution
            The quantiles at each step.
        """
        stds = np.where(NORMAL_SCORES < 0, -self.below, self.above) / NormalDist().inv_cdf((1 + self.level) / 2)
        scale = (np.maximum(simulated, 0) + self.offset) ** self.power
        quantiles = simulated[:, None] + np.outer(scale, stds * NORMAL_SCORES)
        return PredictiveDistribution(np.maximum(quantiles, self.floor))


def migrate_uncertainty(uncertainty: Any, level: float, floor: float) -> Any:
    """Add to an error model of format 1 the settings that were saved only in the manifest and the scenario.

    Parameters
    ----------
    uncertainty
        A saved model's `Uncertainty`, or None.
    level
        The interval's nominal coverage.
    floor
        The lower bound of the flow.

    Returns
    -------
    Any
        A completed copy of `uncertainty` if it is of format 1, and otherwise `uncertainty` itself.
    """
    if uncertainty is None or not isinstance(uncertainty.error_model, IntervalErrorModel):
        return uncertainty
    return replace(uncertainty, error_model=replace(uncertainty.error_model, level=level, floor=floor))


def migrate_table(name: str, table: pd.DataFrame, results: Any) -> pd.DataFrame:
    """Add the columns that format 1 lacked to a table.

    Parameters
    ----------
    name, table
        The table's name and content.
    results
        The `Results` that the table belongs to.

    Returns
    -------
    DataFrame
        The table, with the missing columns reconstructed.
    """
    if name == "catchments" and "readings_set_aside" not in table:
        return table.assign(readings_set_aside=0)
    if name == "metrics" and "weather_step" not in table:
        return table.assign(weather_step=table["catchment"].map(results.catchments["step"]))
    if name == "search" and "search" not in table:  # GTO was the only optimiser, with two passes per iteration
        is_gto, models = table["model"].str.endswith("_gto"), results.config["models"]
        populations = [models[model].get("population", _DEFAULT_GTO_POPULATION) for model in table["model"]]
        evaluations = table["step"].mask(is_gto, np.array(populations, dtype=int) * (2 * table["step"] + 1))
        return table.assign(search=np.where(is_gto, "gto", "grid"), evaluations=evaluations)
    return table


def migrate_object(kind: str, old: Fields) -> tuple[str | None, Fields]:
    """Convert a saved object of format 1 to the current format.

    Parameters
    ----------
    kind
        Its class name in format 1.
    old
        Its fields in format 1.

    Returns
    -------
    tuple[str | None, Fields]
        The current saved name and fields. The name is None if the fields are merged into the parent object.
    """
    match kind:
        case "Band":
            return "uncertainty", {"errors": IntervalErrorModel(**old), "mean_flow": 1.0}
        case "Card":
            return "saved_model", {name: old[name] for name in old if name != "band"} | {"uncertainty": old["band"]}
        case "Catalogue":
            return "saved_models", {"recommended": old["recommended"], "models": old["cards"]}
        case "Forecaster":
            saved = {"predictors": old["view"], "feature_names": None, "fitted": old["shape"], "floor": old["floor"]}
            return "forecaster", {"features": old["design"]["recipe"], "normals": old["design"]["normals"]} | saved
        case "Design" | "Decomposition":
            return None, old
        case "Recipe":
            decomposition = old["emd"] and _migrate_decomposition(old["emd"], tuple(old["lags"]))
            return "feature_spec", {name: old[name] for name in old if name != "emd"} | {"decomposition": decomposition}
        case "View":
            return _migrate_predictors(old)
        case "FittedGR":
            names = _GR4J_PARAMETERS if len(old["parameters"]) == len(_GR4J_PARAMETERS) else _GR2M_PARAMETERS
            parameters = dict(zip(names, old["parameters"].tolist(), strict=True))
            return "gr", old | {"parameters": parameters, "calibrated": tuple(old["calibrated"])}
        case "Tanks":
            members = dict(zip(_HYBRID_PARAMETERS.split(), np.array(old["members"].T), strict=True))
            return "ensemble", old | {"members": members}
        case "FittedHybrid":
            return "hybrid", _migrate_hybrid(old)
    return _RENAMED_KINDS[kind], old


def _migrate_decomposition(old: Fields, inputs: tuple[str, ...]) -> Decomposition:
    unchanged = {name: old[name] for name in ("window", "one_window", "whole_record")}
    return Decomposition(method="emd", modes=old["max_num_imf"], series=inputs, **unchanged)


def _migrate_predictors(old: Fields) -> tuple[str, Fields]:
    match old["reads"]:
        case "features":
            return "feature_table", {"raw_units": old["raw_units"], "reduction": old["reduction"]}
        case "forcing":
            return "weather_series", {"follows_gauge": old["reads_flow"]}
    return "time_of_year" if old["reads"] == "season" else "last_flow", {}


def _migrate_hybrid(old: Fields) -> Fields:
    has_assimilation = old["tanks"].has_assimilation
    names = (_GAUGE_TERMS + _TERMS + _GAUGE_CONTEXT if has_assimilation else _WEATHER_TERMS + _TERMS) + _CONTEXT
    # Without temperature, the last features were absent.
    feature_names = tuple(names.split(",")[: len(old["envelope"].mean)])
    unchanged = {name: old[name] for name in ("basin", "learners", "trust")}
    return unchanged | {"ensemble": old["tanks"], "scaler": old["envelope"], "feature_names": feature_names}

"""The warning that opens a summary when the recommended model does not outperform a baseline."""

import pandas as pd

from runoff_cli.report.context import ReportContext
from runoff_cli.report.text_table import format_cell

MEAN_FLOW_BASELINE = "the test period's mean flow"  # its NSE is 0 by definition


def format_baseline_warning(context: ReportContext) -> list[str]:
    """Warn if the recommended model's test NSE at the first lead does not exceed a baseline's.

    In a study, that must hold in more than half of the catchments.

    Parameters
    ----------
    context
        The results that the report covers.

    Returns
    -------
    list[str]
        The warning and advice on the config, or an empty list.
    """
    scores = context.plotted_scores
    model_nse = context.select_plotted_rows(context.recommended_scores).set_index("catchment")["nse"].dropna()
    baseline_nse = {name: scores[scores["model"] == name].set_index("catchment")["nse"] for name in context.baselines}
    baseline_nse[MEAN_FLOW_BASELINE] = pd.Series(0.0, model_nse.index)
    baselines = [name for name, nse in baseline_nse.items() if (model_nse <= nse.reindex(model_nse.index)).mean() > 0.5]
    if not baselines:
        return []
    prefix = "In most catchments the recommended model" if context.is_study else "The recommended model"
    score = "" if context.is_study else f" (test NSE {format_cell(model_nse.item())})"
    warning = f"{prefix} is no better than {' or '.join(baselines)}{score}. Do not rely on it."
    return [warning, _format_advice(context, baselines)]


def _format_advice(context: ReportContext, better_baselines: list[str]) -> str:
    """Suggest config changes that may raise the recommended model's NSE above that of `better_baselines`."""
    config = context.results.config if context.results.manifest["kind"] == "run" else {}
    hints = []
    if "hybrid" not in set(context.plotted_scores["model"]):
        hints.append("add `hybrid`, a water balance that needs only rain, to `models`")
    if config.get("emd") or config.get("decomposition"):
        hints.append("leave the decomposition out, since a causal one seldom helps")
    if config and not config.get("target_lags"):
        hints.append("add past flow with `target_lags: 1..3`, if it will be known")
    if context.lead and config and not config.get("future_inputs"):
        hints.append("add a rain forecast with `future_inputs: [precipitation]`")
    if MEAN_FLOW_BASELINE in better_baselines:
        hints.append("look in the hydrograph for a test period unlike training, and test several with `split.folds`")
    return f"To do better: {'; '.join(hints or ['train on more years, or on rain from more gauges'])}."

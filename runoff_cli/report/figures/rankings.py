"""Figures that compare models by protocol, by lead and across catchments."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from runoff_cli.report.context import ReportContext
from runoff_cli.report.figures.colours import BLACK, COLOURS, GREY, VERMILION
from runoff_cli.report.figures.plotting import add_legend, create_figure, create_subplots, get_line_style, truncate_text
from runoff_cli.report.figures.spec import define_figure
from runoff_cli.report.tables import aggregate_metrics
from runoff_cli.timeseries.steps import STEP_NOUN

MIN_PLOTTED_SCORE = -1.0
MAX_RANKED_MODELS = 24
BASELINE_LINE_STYLES = {"climatology": ":", "persistence": "--"}


def _get_model_style(entry: str, index: int) -> dict[str, Any]:
    if entry in BASELINE_LINE_STYLES:
        return {"color": GREY, "linestyle": BASELINE_LINE_STYLES[entry]}
    return get_line_style(index)


@define_figure("protocols", "Test NSE under each protocol. A score below -1 is drawn at -1.")
def plot_protocol_scores(context: ReportContext) -> Figure | None:
    """Plot each model's test NSE under each protocol, at the plotted lead.

    Parameters
    ----------
    context
        The results that the report covers.

    Returns
    -------
    Figure or None
        One row of markers per model, or None if there is only one protocol.
    """
    if len(context.leaks) < 2:
        return None
    scores = aggregate_metrics(context, "test", ["nse"])["nse"].xs(context.lead).clip(lower=MIN_PLOTTED_SCORE)
    scores = scores.unstack(0).reindex(context.plotted_models + context.baselines)
    figure, positions = create_figure(0.28 * len(scores) + 1.2), np.arange(len(scores))
    axes = figure.add_subplot(xlabel="Test NSE")
    axes.hlines(positions, scores.min(axis=1), scores.max(axis=1), "#cccccc", zorder=1)
    handles = {}
    for index, (name, leaks) in enumerate(context.leaks.items()):
        if name in scores:
            style: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)], "marker": "oDs^"[index % 4]}
            label, fillstyle = (f"{name} (leaks)", "none") if leaks else (name, "full")
            handles[label] = axes.plot(scores[name], positions, linestyle="", fillstyle=fillstyle, **style)[0]
    axes.set_yticks(positions, map(truncate_text, scores.index))
    axes.invert_yaxis()
    axes.grid(axis="x")
    add_legend(figure, handles, "outside upper center", 4)
    return figure


@define_figure(
    "skill_by_lead", "Test NSE by lead, and the share of persistence's squared error that each model removes."
)
def plot_skill_by_lead(context: ReportContext) -> Figure | None:
    """Plot the test NSE, and the skill score against persistence if there is one, by lead.

    Parameters
    ----------
    context
        The results that the report covers.

    Returns
    -------
    Figure or None
        One panel per metric, or None if there is only one lead.
    """
    if len(context.leads) < 2:
        return None
    scores = aggregate_metrics(context, "test", ["nse", "skill_persistence"]).xs(context.protocol, level="protocol")
    titles = {"nse": "NSE"}
    if scores["skill_persistence"].notna().any():
        titles["skill_persistence"] = "Skill against persistence"
    step_noun = STEP_NOUN[context.results.catchments["step"].iloc[0]]
    figure, axes = create_subplots(list(titles.values()), 2, 2.9, xlabel=f"Lead ({step_noun}s)")
    handles = {}
    for panel, metric in zip(axes, titles, strict=True):
        for index, entry in enumerate(context.plotted_models + context.baselines):
            by_lead, style = scores[metric].xs(entry, level="entry"), _get_model_style(entry, index)
            handles[entry] = panel.plot(by_lead.index, by_lead, marker="o", markersize=3, **style)[0]
        panel.set_ylim(bottom=max(panel.get_ylim()[0], MIN_PLOTTED_SCORE), top=min(panel.get_ylim()[1], 1.02))
        panel.set_xticks(context.leads[:: len(context.leads) // 12 + 1])
        panel.grid()
    add_legend(figure, handles)
    return figure


@define_figure(
    "critical_difference",
    "Mean ranks; 1 is best. Models joined by a bar lie within Nemenyi's critical difference, and cannot be told apart.",
)
def plot_critical_difference(context: ReportContext) -> Figure | None:
    """Plot the mean ranks of the best `MAX_RANKED_MODELS` models, with Nemenyi's critical difference.

    Parameters
    ----------
    context
        The results that the report covers.

    Returns
    -------
    Figure or None
        The critical difference diagram, or None if the Friedman test was not run.
    """
    all_ranks = context.significance_tests[0]
    ranks = all_ranks.head(MAX_RANKED_MODELS)
    if ranks.empty:
        return None
    means, critical = ranks["mean_rank"].to_numpy(), ranks["critical_difference"].iloc[0]
    # A group is a maximal run of two or more models whose mean ranks lie within the critical difference.
    ends = np.searchsorted(means, means + critical + 1e-9, side="right") - 1
    groups = [(start, end) for start, end in enumerate(ends) if end > start and (not start or end > ends[start - 1])]
    left_count, top = (len(means) + 1) // 2, 0.45 * len(groups) + 0.8
    figure = create_figure(0.24 * (top + left_count) + 1.0)
    axes: Any = figure.add_subplot(yticks=[], xlim=(0.9, np.ceil(means[-1]) + 0.1), ylim=(top + left_count - 0.4, 0))
    title = f"Mean rank over {ranks['n_blocks'].iloc[0]} {ranks['blocks'].iloc[0]}; critical difference {critical:.2f}"
    figure.suptitle(title + (f"; the best {len(ranks)} of {len(all_ranks)}" if len(ranks) < len(all_ranks) else ""))
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.xaxis.tick_top()
    for index, (name, mean) in enumerate(zip(ranks["model"], means, strict=True)):
        side = int(index >= left_count)
        edge, height = axes.get_xlim()[side], top + (len(means) - 1 - index if side else index)
        axes.plot([mean, mean, edge], [0, height, height], color=BLACK, linewidth=0.7)
        label, alignment = f"{truncate_text(name)} ({mean:.2f})", ("right", "left")[side]
        options = {"xytext": ((-4, 4)[side], 0), "textcoords": "offset points", "annotation_clip": False}
        axes.annotate(label, (edge, height), ha=alignment, va="center", **options)
    for level, (start, end) in enumerate(groups, start=1):
        axes.plot(means[[start, end]], [0.45 * level] * 2, color=VERMILION, linewidth=3.5, solid_capstyle="round")
    return figure


@define_figure("score_distribution", "The share of catchments at or below each test score. Further right is better.")
def plot_score_distribution(context: ReportContext) -> Figure:
    """Plot the empirical distribution functions of test NSE and KGE over catchments.

    Parameters
    ----------
    context
        The results of a study.

    Returns
    -------
    Figure
        One panel per metric, with one curve per model.
    """
    scores = context.plotted_scores
    figure, axes = create_subplots(["NSE", "KGE"], 2, 3.2, xlim=(-0.5, 1), ylim=(0, 1))
    handles = {}
    for panel, metric in zip(axes, ("nse", "kge"), strict=True):
        for index, entry in enumerate(context.plotted_models + context.baselines):
            if len(values := scores.loc[scores["entry"] == entry, metric].dropna()):
                handles[entry] = panel.ecdf(values.clip(lower=MIN_PLOTTED_SCORE), **_get_model_style(entry, index))
        panel.set_xlabel(f"Test {metric.upper()}")
        panel.grid()
    axes[0].set_ylabel("Share of catchments")
    add_legend(figure, handles)
    return figure

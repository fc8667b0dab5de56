"""Figures that compare the distributions of simulated and observed streamflow in the test period."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from runoff_cli.arrays import Floats
from runoff_cli.report.context import ReportContext
from runoff_cli.report.figures.colours import BLACK, BLUE, COLOURS, GREY
from runoff_cli.report.figures.plotting import add_legend, create_figure, format_log_axis, get_line_style, truncate_text
from runoff_cli.report.figures.spec import define_figure
from runoff_cli.scoring.metrics import compute_correlation

QUANTILE_LEVELS = np.linspace(0, 1, 501)
MARKERS = "osD^vP"
MAX_TAYLOR_RADIUS = 2.5  # in observed standard deviations


def _get_test_flows(context: ReportContext) -> dict[str, Floats]:
    """Return the test streamflow by label: "observed" first, then each plotted model."""
    observed = {"observed": context.get_series(context.plotted_models[0])["observed"].to_numpy()}
    return observed | {entry: context.get_series(entry)["simulated"].to_numpy() for entry in context.plotted_models}


def _compute_quantiles(context: ReportContext) -> dict[str, Floats]:
    return {name: np.quantile(flow, QUANTILE_LEVELS) for name, flow in _get_test_flows(context).items()}


def _add_curves(figure: Figure, curves: dict[str, tuple[Any, Any]]) -> Figure:
    """Plot the (x, y) `curves` by label, with a grid and a legend. The first is the observed one, drawn in black."""
    axes, handles = figure.axes[0], {}
    for index, (label, (x, y)) in enumerate(curves.items()):
        style = get_line_style(index - 1) if index else {"color": BLACK, "linewidth": 2.2}
        handles[label] = axes.plot(x, y, **style)[0]
    axes.grid()
    add_legend(figure, handles)
    return figure


@define_figure("violin", "The distribution of test flows, with the median and the middle half marked.")
def plot_violins(context: ReportContext) -> Figure:
    """Plot the distributions of observed and simulated test streamflow.

    Parameters
    ----------
    context
        The results of one catchment.

    Returns
    -------
    Figure
        One violin per series, with its range, interquartile range and median.
    """
    quantiles = _compute_quantiles(context)
    figure = create_figure(0.42 * len(quantiles) + 0.9)
    axes: Any = figure.add_subplot()
    for index, flow in enumerate(quantiles.values()):
        if np.ptp(flow) > 0:
            parts = axes.violinplot(flow, [index], orientation="horizontal", widths=0.85, showextrema=False, points=200)
            parts["bodies"][0].set(facecolor=BLUE if index else GREY, alpha=0.55, edgecolor="none")
        axes.hlines([index] * 2, np.quantile(flow, [0, 0.25]), np.quantile(flow, [1, 0.75]), BLACK, linewidths=[0.4, 3])
        axes.plot(np.median(flow), index, "o", color="white", markeredgecolor=BLACK, markersize=4)
    axes.set_yticks(range(len(quantiles)), map(truncate_text, quantiles))
    axes.set(xlabel=f"Flow ({context.unit})", ylim=(len(quantiles) - 0.4, -0.6), xmargin=0.01)
    return figure


@define_figure("cumulative_distribution", "The share of test flows at or below each value.")
def plot_cumulative_distribution(context: ReportContext) -> Figure:
    """Plot the empirical distribution functions of observed and simulated test streamflow.

    Parameters
    ----------
    context
        The results of one catchment.

    Returns
    -------
    Figure
        One curve per series.
    """
    figure, quantiles = create_figure(3.8), _compute_quantiles(context)
    figure.add_subplot(xlabel=f"Flow ({context.unit})", ylabel="Cumulative probability")
    return _add_curves(figure, {name: (flow, QUANTILE_LEVELS) for name, flow in quantiles.items()})


@define_figure(
    "flow_duration", "Flow-duration curves of the test period. A curve that drops off the bottom has reached zero."
)
def plot_flow_duration(context: ReportContext) -> Figure | None:
    """Plot the flow-duration curves of the test period on a logarithmic axis.

    Parameters
    ----------
    context
        The results of one catchment.

    Returns
    -------
    Figure or None
        One curve per series, or None if no observed flow is positive.
    """
    figure, quantiles = create_figure(3.8), _compute_quantiles(context)
    if not len(positive_flows := quantiles["observed"][quantiles["observed"] > 0]):
        return None
    axes = figure.add_subplot(xlabel="Time exceeded (%)", ylabel=f"Flow ({context.unit})", yscale="log")
    axes.set(ylim=(positive_flows[0] / 3, positive_flows[-1] * 3), xlim=(-1, 101))
    format_log_axis(axes.yaxis)
    return _add_curves(figure, {name: (100 * (1 - QUANTILE_LEVELS), flow) for name, flow in quantiles.items()})


@define_figure(
    "taylor", "Taylor diagram of the test period. The nearer the star, the better; dashed arcs are the centred RMSE."
)
def plot_taylor_diagram(context: ReportContext) -> Figure | None:
    """Plot the Taylor diagram of the test period: a quadrant, or a semicircle if a correlation is negative.

    Parameters
    ----------
    context
        The results of one catchment.

    Returns
    -------
    Figure or None
        One marker per model, or None if the observed flow is constant.
    """
    observed, *simulations = _get_test_flows(context).values()
    if np.ptp(observed) == 0:
        return None
    observed_std = observed.std()
    angles = np.arccos([compute_correlation(observed=observed, simulated=flow) for flow in simulations])
    radii = np.array([flow.std() for flow in simulations])
    max_radius = min(1.15 * max(observed_std, radii.max()), MAX_TAYLOR_RADIUS * observed_std)
    is_semicircle = bool(angles.max() > np.pi / 2 + 1e-9)

    figure = create_figure(4.8)
    axes: Any = figure.add_subplot(projection="polar")
    ticks = np.array([*([-0.9, -0.6, -0.3] if is_semicircle else []), 0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99])
    axes.set_thetagrids(np.degrees(np.arccos(ticks)), [f"{tick:g}" for tick in ticks])
    arc = np.linspace(0, np.pi, 120)
    axes.plot(arc, np.full_like(arc, observed_std), color=BLACK, linewidth=0.7)
    for fraction in (0.5, 1.0):
        x, y = observed_std * (1 + fraction * np.cos(arc)), observed_std * fraction * np.sin(arc)
        axes.plot(np.arctan2(y, x), np.hypot(x, y), "--", color=GREY, linewidth=0.6)
        axes.text(np.arctan2(y, x)[85], np.hypot(x, y)[85], f"{fraction * observed_std:.3g}", color=GREY, fontsize=7)
    handles = {"observed": axes.plot(0, observed_std, "*", color=BLACK, markersize=13, clip_on=False)[0]}
    for index, (entry, angle, radius) in enumerate(zip(context.plotted_models, angles, radii, strict=True)):
        colour = COLOURS[index % len(COLOURS)]
        style = {"marker": MARKERS[index % len(MARKERS)], "markersize": 7, "linestyle": "", "color": colour}
        style["markerfacecolor"] = colour if index < len(COLOURS) else "none"
        label = entry if radius <= max_radius else f"{entry} (off the scale)"
        handles[label] = axes.plot(angle, min(radius, max_radius), clip_on=False, **style)[0]
    axes.set(thetamin=0, thetamax=180 if is_semicircle else 90, ylim=(0, max_radius))
    label_angle, rotation = (66, -24) if is_semicircle else (45, -45)
    axes.text(np.radians(label_angle), max_radius * 1.17, "Correlation", rotation=rotation, ha="center", va="center")
    label = f"Standard deviation ({context.unit})"
    axes.annotate(label, (0, max_radius / 2), (0, -28), textcoords="offset points", ha="center")
    add_legend(figure, handles)
    return figure

"""The figure of `fill` and `simulate`: a hydrograph, a flow-duration curve and monthly means."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from runoff_cli.data.record import Record
from runoff_cli.forecast.statistics import EXCEEDANCE_PERCENTS, MONTH_NAMES, STATISTIC_NAMES
from runoff_cli.report.context import format_unit
from runoff_cli.report.figures.colours import BLUE, VERMILION
from runoff_cli.report.figures.flows import create_flow_axes, plot_flows
from runoff_cli.report.figures.plotting import add_legend, apply_style, create_figure, format_log_axis, save_figure

MIN_FLOW_FRACTION = 1e-3  # the lower limit of the logarithmic axis, as a fraction of the mean flow


def write_simulation_figure(
    rows: pd.DataFrame, statistics: pd.DataFrame, record: Record, label: str, level: float, stem: Path, note: str
) -> Path:
    """Plot a simulation's hydrograph and streamflow statistics, and save the figure as SVG and PNG.

    Parameters
    ----------
    rows
        The columns `date`, `simulated`, `lower` and `upper`, with one row per step of `record`.
    statistics
        The columns `statistic`, `value`, `lower`, `upper` and optionally `baseline`.
    record
        The record with the precipitation and any observed streamflow.
    label
        The legend label of the simulated streamflow.
    level
        The nominal coverage of the intervals, as a fraction.
    stem
        The output path without an extension.
    note
        The figure's footnote.

    Returns
    -------
    Path
        The PNG file.
    """
    with apply_style():
        figure, unit = create_figure(7.0), format_unit(record.target_unit, record.step, record.target)
        upper_figure, lower_figure = np.ravel(np.array(figure.subfigures(2, height_ratios=(4, 3))))
        axes = create_flow_axes(upper_figure, record, slice(None), unit)
        handles = plot_flows(axes, rows.assign(observed=record.flow).set_index("date"), label, level)
        if np.isnan(record.flow).all():
            del handles["observed"]
        else:
            handles["observed"].set(zorder=3, markersize=7)  # keeps isolated observations visible
        handles |= _plot_statistics(lower_figure, statistics.set_index("statistic"), unit, level)
        add_legend(figure, handles, "outside upper center", len(handles))
        save_figure(figure, stem, note)
    return stem.with_name(f"{stem.name}.png")


def _plot_statistics(figure: Figure, statistics: pd.DataFrame, unit: str, level: float) -> dict[str, Any]:
    """Plot the flow-duration curve and the monthly means with their intervals, and return legend handles."""
    duration_axes, month_axes = figure.subplots(1, 2)
    handles = {}
    for axes, positions, names in (
        (duration_axes, EXCEEDANCE_PERCENTS, STATISTIC_NAMES["quantiles"]),
        (month_axes, range(12), STATISTIC_NAMES["months"]),
    ):
        rows = statistics.loc[list(names)]
        axes.fill_between(positions, rows["lower"], rows["upper"], color=VERMILION, alpha=0.2, linewidth=0)
        axes.plot(positions, rows["value"], color=VERMILION, marker=".")
        if "baseline" in rows:
            handles["baseline"] = axes.plot(positions, rows["baseline"], color=BLUE, linestyle="--")[0]
        axes.grid(axis="y")
    duration_axes.set(xlabel="Exceeded (% of the time)", ylabel=f"Flow ({unit})", xlim=(0, 100))
    duration_axes.set_title(f"Flow-duration curve, with its {level:.0%} range", loc="left")
    if (low_flow := statistics.loc["q99", "value"]) >= 0 and (mean := statistics.loc["mean", "value"]) > 0:
        limits = max(low_flow / 4, MIN_FLOW_FRACTION * mean), 1.5 * statistics["upper"].max()
        duration_axes.set(yscale="log", ylim=limits)
        format_log_axis(duration_axes.yaxis)
    month_axes.set_xticks(range(12), [month.capitalize() for month in MONTH_NAMES])
    month_axes.set_ylabel(f"Flow ({unit})")
    month_axes.set_title("Mean flow of each month", loc="left")
    month_axes.set_ylim(bottom=min(0, month_axes.get_ylim()[0]))
    return handles

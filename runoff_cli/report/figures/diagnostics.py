"""The figures of `audit` and `gamma-test`."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from runoff_cli.report.figures.colours import BLACK, BLUE, GREY, VERMILION
from runoff_cli.report.figures.plotting import create_figure, truncate_text
from runoff_cli.scoring.ranking import BASELINES
from runoff_cli.store.leak_labels import NO_DECOMPOSITION, NO_LEAK

MAX_PLOTTED_GAIN = 2.0
LEAK_TITLES = {
    "split": "split:\nrandom",
    "decompose": "decompose:\nwhole record",
    "select": "select:\nall rows",
    "tune": "tune:\ntest rows",
    "fit": "fit:\ntest rows",
}


def plot_audit(table: pd.DataFrame, unverified: Collection[str] = ()) -> Figure:
    """Plot each model's test NSE under `strict` and the NSE that each leak adds, at the first lead.

    Parameters
    ----------
    table
        The rows of `audit.csv`.
    unverified
        The series for which the absence of leaks is not verified.

    Returns
    -------
    Figure
        One bar chart for `strict` with the baselines, one without the decomposition, then one per leak. Values are
        medians over catchments.
    """
    rows = table[table["lead"] == table["lead"].min()]
    scores = rows.groupby(["leak", "model"], sort=False).median(numeric_only=True)
    models = sorted(scores.loc[NO_LEAK, "nse"].sort_values(ascending=False).index, key=BASELINES.__contains__)
    nse_titles = {NO_LEAK: "Strict\n(unverified)" if unverified else "No leak", NO_DECOMPOSITION: "No\ndecomposition"}
    leaks, positions = sorted(rows["leak"].unique(), key=lambda leak: leak not in nse_titles), np.arange(len(models))
    is_nse = scores.index.get_level_values("leak").isin(nse_titles)
    nse_limits = np.clip(scores.loc[is_nse, "nse"].fillna(0).min(), -MAX_PLOTTED_GAIN, 0), 1.0
    nse_colours = [GREY if model in BASELINES else BLUE for model in models]
    figure = create_figure(0.36 * len(models) + 1.4, width=1.45 * len(leaks) + 1.2)
    axes = figure.subplots(1, len(leaks), sharey=True, squeeze=False)[0]
    gains = scores[["gain_min", "gain_max"]].clip(-MAX_PLOTTED_GAIN, MAX_PLOTTED_GAIN)
    gain_limits = min(0, gains.loc[~is_nse, "gain_min"].min()), max(0.05, gains.loc[~is_nse, "gain_max"].max())
    for panel, leak in zip(axes, leaks, strict=True):
        leak_scores, is_leak_free = scores.loc[leak].reindex(models), leak in nse_titles
        values = leak_scores["nse" if is_leak_free else "gain"]
        clipped = values.clip(-MAX_PLOTTED_GAIN, MAX_PLOTTED_GAIN)
        panel.barh(
            positions, clipped, 0.62, color=nse_colours if is_leak_free else np.where(values > 0, VERMILION, GREY)
        )
        if not is_leak_free:
            panel.hlines(positions, *gains.loc[leak].reindex(models).to_numpy().T, BLACK, linewidth=0.9)
        low, high = nse_limits if is_leak_free else gain_limits
        for position, value in values.reset_index(drop=True).dropna().items():
            label = format(value, f"{'' if is_leak_free else '+'}z.2{'f' if abs(value) < 100 else 'g'}")
            panel.text(1, position, label, transform=panel.get_yaxis_transform(), ha="right", va="center", fontsize=8)
        panel.axvline(0, color=BLACK, linewidth=0.6)
        title = (nse_titles | LEAK_TITLES).get(leak, f"protocol:\n{truncate_text(leak, 16)}")
        xlabel = "Test NSE" if is_leak_free else "NSE added"
        panel.set(title=title, xlabel=xlabel, xlim=(low, high + 0.5 * (high - low)))
        panel.set_xticks([0, np.floor(high * 20) / 20])
        panel.spines["left"].set_visible(False)
        panel.set_facecolor("#f4f4f4")
        panel.tick_params(left=False)
    axes[0].set_yticks(positions, map(truncate_text, models))
    axes[0].set_ylim(len(models) - 0.4, -0.6)
    is_clipped = scores[["nse", "gain"]].abs().max(axis=None) > MAX_PLOTTED_GAIN
    clip_note = f", cut at ±{MAX_PLOTTED_GAIN:g}" if is_clipped else ""
    explanation = f"Bars: mean of {rows['repeats'].max()} repeats{clip_note}. Lines: their range."
    figure.suptitle(f"What each leak adds, on the same test dates. {explanation}")
    return figure


def plot_m_test(table: pd.DataFrame, unit: str | None) -> Figure:
    """Plot the M-test: the Gamma statistic against the number of training rows.

    Parameters
    ----------
    table
        The rows of `m_test.csv`.
    unit
        The target's unit, or None if it is unknown.

    Returns
    -------
    Figure
        The curve, with a horizontal line at its last value.
    """
    figure = create_figure(3.2)
    axes = figure.add_subplot(xlabel="Training rows used", ylabel=f"Gamma ({unit or 'unit of flow'}, squared)")
    axes.set_title("M-test: the record is long enough where Gamma levels off", loc="left")
    axes.axhline(table["gamma"].iloc[-1], color=GREY, linestyle="--", linewidth=0.8)
    axes.plot(table["rows"], table["gamma"], color=BLUE, marker="o", markersize=3)
    return figure

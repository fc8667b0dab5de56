"""The definition of a figure in the report of a run or a comparison."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.figure import Figure

from runoff_cli.report.context import ReportContext

type PlotFunction = Callable[[ReportContext], Figure | None]


@dataclass(frozen=True)
class FigureSpec:
    """A figure's name, caption and plot function.

    Attributes
    ----------
    name
        The stem of its files.
    caption
        The text below it on the page.
    plot_function
        The function that plots it, which returns None if the results have no data for it.
    """

    name: str
    caption: str
    plot_function: PlotFunction


def define_figure(name: str, caption: str) -> Callable[[PlotFunction], FigureSpec]:
    """Create a decorator that replaces a plot function with its `FigureSpec`.

    Parameters
    ----------
    name
        The stem of the figure's files.
    caption
        The text below the figure on the page.

    Returns
    -------
    Callable[[PlotFunction], FigureSpec]
        The decorator.
    """
    return lambda plot_function: FigureSpec(name, caption, plot_function)

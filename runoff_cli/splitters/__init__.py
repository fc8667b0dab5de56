"""Splitters, which assign dates to training and held-out sets from the calendar and the seed alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from runoff_cli.runtime.discovery import discover_components
from runoff_cli.splitters.periods import Periods, Split

CHRONOLOGICAL = "chronological"


@dataclass(frozen=True)
class Splitter:
    """A method of splitting a record. A module registers its splitters in a tuple named `SPLITTERS`.

    Attributes
    ----------
    name
        The value of a protocol's `split` key.
    iter_splits
        The generator `iter_splits(periods, lead, seed)`. A run uses its first split. An audit uses all of them, so
        together they must hold out every date of the chronological test period.
    """

    name: str
    iter_splits: Callable[[Periods, int, int], Iterator[Split]]


def discover_splitters() -> dict[str, Splitter]:
    """Return the splitters that the modules of this package register.

    Returns
    -------
    dict[str, Splitter]
        The splitters by name.
    """
    return discover_components(__name__, "SPLITTERS")

"""Lagged features on a regular calendar."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    """A lagged value of a series or of one of its modes.

    Attributes
    ----------
    series
        The name of the series.
    offset
        The number of steps before the predicted step.
    mode
        The mode's zero-based index, -1 for the residue, or None for the series itself.
    mode_name
        The mode's label, such as `imf1`.
    """

    series: str
    offset: int
    mode: int | None = None
    mode_name: str = ""

    def __str__(self) -> str:
        suffix = self.mode_name and f".{self.mode_name}"
        return f"{self.series}{suffix}(t{f'-{self.offset}' if self.offset else ''})"


def compute_flow_offset(lag: int, lead: int) -> int:
    """Convert a target lag to an offset from the predicted step.

    Parameters
    ----------
    lag
        The target lag. Lag 1 is the latest available flow: at the issue time, or one step earlier if `lead` is 0.
    lead
        The forecast lead time, in steps.

    Returns
    -------
    int
        The number of steps before the predicted step.
    """
    return lag + max(lead - 1, 0)

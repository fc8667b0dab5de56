"""The steps to predict, each with the weather that is assumed to precede it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from runoff_cli.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class PredictionBatch:
    """A batch of rows to predict.

    Attributes
    ----------
    steps
        The step index of each row, in ascending order. A step is repeated for each member of a weather forecast.
    weather
        `weather[name][row, offset]` is the value of a future input `offset` steps before the row's step, for each
        step since the issue time. An input that is absent here is read from the record.
    """

    steps: Ints
    weather: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_mask(cls, mask: Mask) -> Self:
        """Build a batch that reads all weather from the record.

        Parameters
        ----------
        mask
            The steps to predict.

        Returns
        -------
        PredictionBatch
            One row per selected step.
        """
        return cls(np.flatnonzero(mask))

    def __len__(self) -> int:
        return len(self.steps)

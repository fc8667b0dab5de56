"""CPU timing, and the result of a comparison with a peer library."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Comparison:
    """The timings of one workload in runoff and in a peer library.

    `target_speedup` is the minimum acceptable ratio of `peer_seconds` to `seconds`. `peer_seconds` is None if the peer
    is not installed. `agreement` reports how the results compare, and `agrees` is whether runoff's is equal or better.
    """

    workload: str
    peer: str
    target_speedup: float
    seconds: float
    peer_seconds: float | None
    agreement: str = ""
    agrees: bool = True


def time_call[Result](function: Callable[[], Result], repeats: int = 5, warm_up: bool = True) -> tuple[float, Result]:
    """Return the minimum CPU seconds of `repeats` calls, and the last result. `warm_up` adds an untimed first call."""
    if warm_up:
        function()
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        durations.append(time.process_time() - start)
    return min(durations), result

"""`runoff --help`, against importing typer and rich."""

import subprocess
import sys
import timeit
from collections.abc import Iterator

from benchmarks.harness import Comparison
from benchmarks.processes import RUNOFF


def _time_command(*command: str) -> float:
    return min(timeit.repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=15))


def measure_speed() -> Iterator[Comparison]:
    seconds = _time_command(*RUNOFF, "--help")
    peer_seconds = _time_command(sys.executable, "-c", "import typer, rich.console")
    yield Comparison("runoff --help", "Importing typer and rich", 0.5, seconds, peer_seconds)

"""Time and memory measurement of a subprocess."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

RUNOFF = (sys.executable, "-m", "runoff_cli")


@dataclass(frozen=True)
class ProcessStats:
    """The wall time, CPU time, peak memory and standard output of a process.

    `cpu_seconds` includes the child processes that it waited for, and `peak_megabytes` includes all of them.
    """

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str


def time_process(*command: object, **options: Any) -> ProcessStats:
    """Run `command` with the `Popen` keyword arguments `options`. Raise `CalledProcessError` if it fails."""
    before = os.times()
    with tempfile.TemporaryFile("w+") as output:
        start, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, **options)
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = (process, *process.children(recursive=True))
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
            # Polling uses CPU time, so the interval grows with the elapsed time.
            with suppress(psutil.TimeoutExpired):
                process.wait(min(0.02 * (time.perf_counter() - start) + 0.005, 0.25))
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        after = os.times()
        cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return ProcessStats(seconds, cpu_seconds, peak_bytes / 1e6, output.read())

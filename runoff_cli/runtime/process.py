"""Garbage collection and signal handling of the command's processes, configured before any large import."""

import atexit
import gc
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
lazy from multiprocessing import resource_tracker

lazy import psutil

GC_THRESHOLD = 100_000


def configure_gc() -> None:
    """Make garbage collection infrequent, because imports and compilation allocate many objects and free few."""
    gc.set_threshold(GC_THRESHOLD, 2, 2)
    atexit.register(gc.freeze)


@contextmanager
def mask_sigint() -> Iterator[None]:
    """Defer Ctrl-C to the end of a `with` block. This has no effect on Windows, which has no signal masks.

    Yields
    ------
    None
        Control, while SIGINT is blocked.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting it inside the block would unblock SIGINT
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def initialize_worker(driver_pid: int) -> None:
    """Make this worker process ignore Ctrl-C, which the driver handles, and exit when the driver does.

    Parameters
    ----------
    driver_pid
        Process ID of the driver, which submits the tasks.
    """
    configure_gc()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after_driver, args=(driver_pid,), daemon=True).start()


def _exit_after_driver(driver_pid: int) -> None:
    try:
        driver = psutil.Process(driver_pid)
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)

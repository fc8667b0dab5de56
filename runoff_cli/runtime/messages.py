"""The single channel for messages to the user: the `runoff_cli` logger.

Progress messages have the level INFO. Data warnings are stored with their record, run or forecast, and are emitted
at the level WARNING by `emit_warnings`.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import override

logger = logging.getLogger("runoff_cli")


def emit_warnings(warnings: Iterable[str]) -> None:
    """Log each distinct warning once.

    Parameters
    ----------
    warnings
        The messages.
    """
    for warning in dict.fromkeys(warnings):
        logger.warning(warning)


class CallbackHandler(logging.Handler):
    """A logging handler that passes the records of the thread that created it to a function.

    Parameters
    ----------
    callback
        Is called with each record.
    """

    def __init__(self, callback: Callable[[logging.LogRecord], object]) -> None:
        super().__init__()
        self.callback, self.thread_id = callback, threading.get_ident()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread_id:
            self.callback(record)

    @contextmanager
    def attach_to_logger(self) -> Iterator[None]:
        """Receive progress messages and warnings within a `with` block.

        Yields
        ------
        None
            Once the handler is attached.
        """
        previous_level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(previous_level)

"""Terminal output. Results go to stdout and messages to stderr, and no text is interpreted as markup."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from runoff_cli.report.text_table import TextTable

UNWRAPPED_WIDTH = 1000
MAX_UNWRAPPED_COLUMN_WIDTH = 28  # a wider column holds text, which may wrap
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show_line(text: str = "", style: str | None = None) -> None:
    """Print a line of a result on stdout.

    Parameters
    ----------
    text
        The line. Control characters are replaced.
    style
        A rich style, such as "bold".
    """
    _create_console().print(_sanitize_text(text), style=style, soft_wrap=True)


def show_message(text: str, style: str | None = None) -> None:
    """Print a progress message, warning or error on stderr.

    Parameters
    ----------
    text, style
        As for `show_line`.
    """
    _create_console(stderr=True).print(_sanitize_text(text), style=style, soft_wrap=True)


def show_blocks(blocks: Iterable[str | TextTable]) -> None:
    """Print lines and tables on stdout.

    Parameters
    ----------
    blocks
        The lines and tables, in order.
    """
    for block in blocks:
        if isinstance(block, str):
            show_line(block)
        else:
            show_table(block)


def show_table(text_table: TextTable) -> None:
    """Print a table on stdout, with its title and note.

    Parameters
    ----------
    text_table
        The table. If it is wider than the terminal, it is split into groups of columns.
    """
    show_line()
    show_line(text_table.title, "bold")
    console, rows = _create_console(), text_table.cells
    columns = zip(text_table.header, *rows, strict=True)
    widths = [max(cell_len(line) for text in column for line in text.split("\n")) for column in columns]
    for column_indices in _group_columns([min(width, MAX_UNWRAPPED_COLUMN_WIDTH) for width in widths], console.width):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for index in column_indices:
            justify: Any = "right" if text_table.numeric_columns[index] else "left"
            header, no_wrap = _sanitize_text(text_table.header[index]), widths[index] <= MAX_UNWRAPPED_COLUMN_WIDTH
            table.add_column(header, justify=justify, overflow="fold", no_wrap=no_wrap)
        for row in rows:
            table.add_row(*(_sanitize_text(row[index]) for index in column_indices))
        console.print(table)
    if text_table.note:
        show_line(text_table.note, "dim")


@contextmanager
def show_progress_bar(label: str, *, quiet: bool) -> Iterator[Callable[[float], None]]:
    """Show a progress bar on stderr within a `with` block.

    Parameters
    ----------
    label
        The text before the bar.
    quiet
        Hide the bar.

    Yields
    ------
    callable
        Sets the completed fraction, from 0 to 1.
    """
    label_column = TextColumn("{task.description}", markup=False)
    columns = (label_column, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True))
    console = _create_console(stderr=True)
    # Rich's default period of 30 seconds is shorter than one large fit, and would give no time estimate.
    with Progress(*columns, console=console, disable=quiet, speed_estimate_period=1800, refresh_per_second=2) as bar:
        task = bar.add_task(_sanitize_text(label), total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)
        bar.update(task, completed=1.0)


def _create_console(*, stderr: bool = False) -> Console:
    # A pipe has no width, and rich's default of 80 columns would truncate numbers.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else UNWRAPPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def _group_columns(widths: list[int], max_width: int) -> list[list[int]]:
    """Partition the column indices into groups that fit in `max_width`. Each group starts with column 0."""
    groups = [[0]]
    for index in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[column] + 2 for column in (*groups[-1], index)) > max_width + 2:
            groups.append([0])
        groups[-1].append(index)
    return groups


def _sanitize_text(text: str) -> str:
    """Replace control characters, so that text from a file cannot inject terminal escape sequences."""
    return CONTROL_CHARACTER_PATTERN.sub("\N{REPLACEMENT CHARACTER}", text)

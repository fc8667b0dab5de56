"""A formatted table, for the terminal, HTML, Markdown or LaTeX."""

import html
import math
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

_LATEX_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, LaTeX parses a bare [ or * as an argument of the break
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])")


class NumberCell(NamedTuple):
    """A numeric cell with an optional standard deviation and format.

    Attributes
    ----------
    value
        The number.
    std
        Its standard deviation over repeats, or NaN.
    format_spec
        A specification for `format`. The default format is used if it is empty or `abs(value) >= 1e6`.
    """

    value: float
    std: float = math.nan
    format_spec: str = ""


def format_cell(value: object) -> str:
    """Format a table cell.

    Parameters
    ----------
    value
        A `NumberCell`, a number, None or any object to convert with `str`.

    Returns
    -------
    str
        The text, or "-" for None and NaN. A float has 1 to 3 decimals, or scientific notation if its magnitude is
        nonzero and outside [0.001, 1e6).
    """
    if isinstance(value, NumberCell):
        use_format_spec = value.format_spec and abs(value.value) < 1e6
        mean = format(value.value, value.format_spec) if use_format_spec else format_cell(value.value)
        # A deterministic model's standard deviation is zero, and is omitted.
        return f"{mean} ±{value.std:.2{'f' if value.std < 100 else 'g'}}" if value.std > 1e-9 else mean
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = round(float(value), 12) + 0.0  # removes rounding error, and converts -0.0 to 0.0
        if math.isnan(number):
            return "-"
        if 0 < abs(number) < 0.001 or abs(number) >= 1e6:
            return f"{number:.1e}"
        return f"{number:.{3 if abs(number) < 10 else 2 if abs(number) < 100 else 1}f}"
    return "-" if value is None else str(value)


@dataclass(frozen=True)
class TextTable:
    """A table with a title and a footnote.

    Attributes
    ----------
    name
        The stem of its exported files.
    title
        The heading.
    header
        The column headings, which may contain line breaks.
    rows
        The unformatted values, as `format_cell` accepts them.
    note
        The footnote.
    """

    name: str
    title: str
    header: list[str]
    rows: list[list[Any]]
    note: str = ""

    @classmethod
    def from_frame(cls, name: str, title: str, frame: Any, note: str = "") -> Self:
        """Create a table from a DataFrame.

        Parameters
        ----------
        name, title, note
            The attributes of the same names.
        frame
            The DataFrame. Its index is ignored.

        Returns
        -------
        TextTable
            A table with the columns and rows of `frame`.
        """
        return cls(name, title, list(map(str, frame.columns)), frame.to_dict("split")["data"], note)

    @property
    def cells(self) -> list[list[str]]:
        """The rows, with each value formatted."""
        return [list(map(format_cell, row)) for row in self.rows]

    @property
    def numeric_columns(self) -> list[bool]:
        """For each column, whether it contains a number and is therefore right-aligned."""
        indices = range(len(self.header))
        return [any(isinstance(row[index], Real | NumberCell) for row in self.rows) for index in indices]

    def to_markdown_table(self) -> str:
        """Format the header and the rows as Markdown.

        Returns
        -------
        str
            A pipe table, without a final newline.
        """
        separator = "|" + "|".join("---:" if is_numeric else "---" for is_numeric in self.numeric_columns) + "|"
        header, *rows = (f"| {' | '.join(map(_escape_markdown, row))} |" for row in [self.header, *self.cells])
        return "\n".join([header, separator, *rows])

    def to_markdown(self) -> str:
        """Format the table as a Markdown document.

        Returns
        -------
        str
            The title in bold, the pipe table and the note.
        """
        blocks = [f"**{_escape_markdown(self.title)}**", self.to_markdown_table(), _escape_markdown(self.note)]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def to_latex(self) -> str:
        """Format the table as LaTeX.

        Returns
        -------
        str
            A `table` environment, with the title and the note as its caption.
        """
        header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in [self.header, *self.cells])
        alignment = "".join("r" if is_numeric else "l" for is_numeric in self.numeric_columns)
        caption = _escape_latex(f"{self.title}. {self.note}".strip())
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{alignment}}}"]
        return "\n".join([*lines, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def _escape_markdown(text: str) -> str:
    return html.escape(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split())), quote=False)


def _escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))

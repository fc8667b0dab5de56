"""Insertion of generated tables into the pages of the manual."""

import re

import pandas as pd

from benchmarks.harness import REPOSITORY
from runoff_cli.report.text_table import TextTable


def replace_block(text: str, name: str, content: str) -> str:
    """Return `text` with `content` between the markers `<!-- name -->` and `<!-- end -->`."""
    pattern = re.compile(rf"(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    if not pattern.search(text):
        raise ValueError(f"The page has no block <!-- {name} -->. Add that marker, followed by <!-- end -->.")
    return pattern.sub(lambda match: f"{match[1]}\n{content}\n\n{match[2]}", text)


def publish_table(page: str, name: str, table: pd.DataFrame) -> None:
    """Print `table` as Markdown, and write it to the block `name` of the file `page` in `docs/`."""
    path, content = REPOSITORY / "docs" / page, TextTable.from_frame("", "", table).to_markdown_table()
    print(f"\ndocs/{page}: {name}\n\n{content}")
    path.write_text(replace_block(path.read_text(), name, content))

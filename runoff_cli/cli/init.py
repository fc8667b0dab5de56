"""The `init` command."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from runoff_cli import api
from runoff_cli.cli import options
from runoff_cli.errors import UserError
lazy from runoff_cli.cli.console import show_line


@options.add_file_options
def init(
    file_options: dict[str, Any],
    paths: Annotated[list[str] | None, Argument(metavar="FILE", help="Data files to join, or a quoted glob.")] = None,
    target: options.Target = None,
    output_path: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="The config to write.", show_default="FILE.yaml")
    ] = None,
    example: Annotated[bool, Option("--example", help="Write a sample config and its data.")] = False,
    site: options.Site = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a commented, runnable config for your data. No file is overwritten."""
    if bool(paths) == example:
        raise UserError("init: pass either data files, as in `runoff init river.csv`, or --example.")
    config_path = api.init(paths or (), target=target, output=output_path, site=site, reading=file_options)
    quoted_path = f'"{config_path}"' if re.search(r"[^\w./\\:-]", str(config_path)) else config_path
    show_line(f"Wrote {config_path}. Next: runoff run {quoted_path}")

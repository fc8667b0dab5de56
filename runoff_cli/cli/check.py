"""The `check` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from runoff_cli import api
from runoff_cli.cli import options
from runoff_cli.errors import UserError
from runoff_cli.runtime.messages import emit_warnings, logger
lazy from runoff_cli.cli.console import show_blocks
lazy from runoff_cli.report.inspection import format_csv, format_excluded_columns, format_inspection


@options.add_file_options
def check(
    file_options: dict[str, Any],
    paths: Annotated[list[str], Argument(metavar="FILE_OR_CONFIG", help="A config, or data files to join on date.")],
    as_csv: Annotated[bool, Option("--csv", help="Print only the parsed table, as CSV.")] = False,
    site: options.Site = None,
    target: options.Target = None,
    settings: options.ConfigOverrides = None,
    data: options.Data = None,
    plugin: options.Plugin = None,
    quiet: options.Quiet = False,
) -> None:
    """Show how data is parsed, with its gaps and statistics."""
    if not any(Path(path).suffix.lower() in (".yaml", ".yml") for path in paths):
        if settings or data:
            raise UserError("check: --set and --data require a config. For data files, see `runoff check --help`.")
        inspection = api.check(paths, site=site, target=target, reading=file_options, require_series=as_csv)
    elif len(paths) > 1:
        raise UserError(f"{', '.join(paths)}: a config must be the only argument. Pass one config, or only data files.")
    else:
        scenario = api.load_config(Path(paths[0]), overrides=api.Overrides(settings, data, target, site))
        inspection = api.check(config=scenario, reading=file_options, require_series=as_csv)
    if as_csv and inspection.data:
        # Write UTF-8 bytes, since stdout's encoding may not cover the column names.
        sys.stdout.flush()
        sys.stdout.buffer.write(format_csv(inspection.data).encode())
        for table in inspection.tables:
            if excluded_columns := format_excluded_columns(table):
                logger.info(f"{table.path}: excluded: {excluded_columns}.")
        emit_warnings(inspection.errors)  # --csv succeeds even if a run would reject the data
        return
    show_blocks(format_inspection(inspection))
    if inspection.errors:
        raise UserError("\n".join(inspection.errors))

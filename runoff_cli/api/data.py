"""The API functions that inspect data files and write a starter config: `check` and `init`."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from importlib.resources import files as package_files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runoff_cli.api.arguments import DataInput, MessageCallback, forward_messages, to_file_paths
from runoff_cli.data.inspection import Inspection, inspect_files, inspect_source
from runoff_cli.data.source import DataSource, FileOptions
from runoff_cli.data.source_inference import format_roles, infer_source
from runoff_cli.errors import UserError
from runoff_cli.runtime.messages import emit_warnings, logger
lazy from runoff_cli.api.experiments import Config, load_config
lazy from runoff_cli.config.fields import is_windows_device_name
lazy from runoff_cli.config.starter import write_starter_config

EXAMPLE_FILE = "fulda.csv"
EXAMPLE_METADATA = {"area_km2": 2976.41, "latitude": 50.7, "note": "Sample data: the Fulda at Grebenau, Germany."}


def check(
    data: DataInput = (),
    *,
    config: Config | None = None,
    site: str | None = None,
    target: str | None = None,
    reading: Mapping[str, Any] | None = None,
    require_series: bool = False,
    say: MessageCallback | None = None,
) -> Inspection:
    """Read data files, or a scenario's record, and return how they were read.

    Parameters
    ----------
    data
        A DataFrame or files to join on date.
    config
        A scenario whose record is read instead of `data`.
    site, target
        Without `config`: the site to read from a multi-site file or a glob, and the streamflow column.
    reading
        Keys of a config's `data` section that control parsing.
    require_series
        Raise `UserError` unless the series of exactly one catchment can be read.
    say
        A callback that receives each progress message and warning, such as `print`.

    Returns
    -------
    Inspection
        `frame` has the series, `warnings` the data warnings, and `errors` the errors that would stop a run.

    Raises
    ------
    UserError
        If the config or `reading` is invalid, a file in `data` cannot be parsed, or `require_series` is not met.

    Examples
    --------
    >>> len(check("fulda.csv").frame)
    3653
    """
    options = FileOptions.from_options(reading or {})
    with forward_messages(say), TemporaryDirectory() as directory:
        if config is None:
            paths = to_file_paths(data, Path(directory))
            inspection = inspect_files(paths, options, site, target, require_series=require_series)
        else:
            scenario = load_config(config)
            source = scenario.data.model_copy(update={key: getattr(options, key) for key in reading or {}})
            inspection = inspect_source(source, scenario.requirements, require_series=require_series)
        emit_warnings(inspection.warnings)
    return inspection


def init(
    files: Sequence[Path | str] = (),
    *,
    target: str | None = None,
    output: Path | str | None = None,
    site: str | None = None,
    reading: Mapping[str, Any] | None = None,
    say: MessageCallback | None = None,
) -> Path:
    """Write a commented, runnable config for data files.

    Parameters
    ----------
    files
        Files to join on date, or one glob. If empty, sample data is written beside the config.
    target
        The streamflow column. Default: inferred from the column names.
    output
        The config to write. Default: the first file's name, as .yaml.
    site
        The site to read from a multi-site file.
    reading
        Keys of a config's `data` section that control parsing.
    say
        A callback that receives each progress message and warning, such as `print`.

    Returns
    -------
    Path
        The path of the config.

    Raises
    ------
    UserError
        If `output` exists or has no YAML extension, or the files cannot be read.

    Examples
    --------
    >>> init(["fulda.csv"], target="q_m3s").name
    'fulda.yaml'
    """
    paths = [str(files)] if isinstance(files, Path | str) else list(map(str, files))
    output = Path(output or f"{_derive_run_name(paths[0]) if paths else 'example'}.yaml")
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(
            f"{output}: a config's extension must be .yaml or .yml. Pass, for example, --output river.yaml."
        )
    if output.exists():
        raise UserError(f"{output}: the file exists, and is not overwritten. Pass another path with --output.")
    options = FileOptions.from_options(reading or {})
    source = infer_source(paths, target, site=site, options=options) if paths else _copy_example(output.parent)
    with forward_messages(say):
        warnings = write_starter_config(source, output)
        logger.info(f"Inferred roles: {format_roles(source)}")
        emit_warnings(warnings)
    return output


def _derive_run_name(path: str) -> str:
    """Return a valid run name from the file's stem or, for a glob, from its directory's name."""
    absolute_path = Path(path).absolute()
    name = absolute_path.parent.name if re.search(r"[*?]", absolute_path.stem) else absolute_path.stem
    name = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", name)).strip("_-")[:60] or "river"
    return f"{name}_river" if is_windows_device_name(name) else name


def _copy_example(directory: Path) -> DataSource:
    """Copy the sample data to `directory`, unless an identical file is there, and return its source."""
    content, path = (package_files("runoff_cli") / "samples" / EXAMPLE_FILE).read_bytes(), directory / EXAMPLE_FILE
    try:
        if not path.exists():
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        elif path.read_bytes() != content:
            raise UserError(f"{path}: the file exists, and is not overwritten. Use another directory in --output.")
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror}). Use another directory in --output.") from None
    return infer_source([str(path)], None).model_copy(update=EXAMPLE_METADATA)

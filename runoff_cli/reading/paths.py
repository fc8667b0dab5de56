"""Expand paths and glob patterns to files."""

from pathlib import Path

from runoff_cli.errors import UserError


def _split_glob(path: str) -> tuple[Path, str]:
    """Split `path` into its longest existing prefix and a pattern, so that a directory `data [old]` is literal."""
    full_path = Path(path)
    try:
        root = next((prefix for prefix in (full_path, *full_path.parents) if prefix.exists()), full_path)
    except OSError:  # the name is too long, or access is denied; reading the file reports which
        root = full_path
    return root, full_path.relative_to(root).as_posix()


def is_glob(path: str) -> bool:
    """Test whether a path is a glob pattern.

    Parameters
    ----------
    path
        A file path or a glob pattern.

    Returns
    -------
    bool
        Whether `path` has a wildcard after its longest existing prefix.
    """
    return any(wildcard in _split_glob(path)[1] for wildcard in "*?[")


def expand_glob(path: str) -> list[str]:
    """List the files that a glob pattern matches, except hidden files and Excel's lock files.

    Parameters
    ----------
    path
        A file path or a glob pattern.

    Returns
    -------
    list of str
        The sorted matches, or `[path]` if it is not a pattern.

    Raises
    ------
    UserError
        If the pattern is invalid or matches no file.
    """
    if not is_glob(path):
        return [path]
    root, pattern = _split_glob(path)
    try:
        files = [file for file in root.glob(pattern) if file.is_file() and not file.name.startswith((".", "~$"))]
    except ValueError as error:
        raise UserError(f"{path}: {error}. Write a glob like data/*.csv or data/**/*.csv.") from None
    if not files:
        raise UserError(f"{path}: no file matches. A path in a config is relative to that config's directory.")
    return sorted(map(str, files))

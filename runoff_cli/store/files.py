"""Atomic writes, integrity checks and digests."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from runoff_cli.errors import UserError
from runoff_cli.runtime.serialization import encode_value

PARTIAL_SUFFIX = ".part"


class CorruptFileError(UserError):
    """A file of a run directory is missing or cannot be parsed. The only argument is its path."""

    def __str__(self) -> str:
        hint = "Restore it, or repeat the command that wrote the directory, which reuses its finished tasks."
        return f"{self.args[0]}: the file is missing, truncated or corrupt. {hint}"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Write a file through a temporary file, which replaces it only if the block raises no exception.

    Parameters
    ----------
    path
        The destination. Missing parent directories are created.

    Yields
    ------
    Path
        The temporary file to write.

    Raises
    ------
    OSError
        If writing fails. Its `filename` is `path`, since the user does not know the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary_path), temporary_path):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a text file atomically, as UTF-8 with LF line endings.

    Parameters
    ----------
    path
        The destination.
    text
        The content.
    """
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, newline="\n")


def count_lines(path: Path) -> int:
    """Count the lines of a file.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    int
        The number of LF characters.
    """
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))


def has_final_newline(path: Path) -> bool:
    """Return whether a file ends with a complete line.

    Parameters
    ----------
    path
        The file, which must not be empty.

    Returns
    -------
    bool
        True if its last byte is LF.
    """
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"


def compute_digest(*values: Any) -> str:
    """Compute a short content hash.

    Parameters
    ----------
    *values
        Any values that `save_archive` can write.

    Returns
    -------
    str
        The first 20 hexadecimal digits of their SHA-256.
    """
    arrays: dict[str, np.ndarray] = {}
    hasher = hashlib.sha256(json.dumps(encode_value(values, arrays)).encode())
    for array in arrays.values():
        hasher.update(array.tobytes())
    return hasher.hexdigest()[:20]

"""The versions of the code and libraries that produce a result."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

from runoff_cli.runtime.version import __version__

NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "EMD-signal")
# The subpackages that cannot change a task's result.
NON_NUMERICAL_PACKAGES = ("cli", "report")


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions that a manifest records.

    Returns
    -------
    dict[str, str]
        The versions of runoff, Python, the numerical libraries and pandas, by name.
    """
    libraries = {name: version(name) for name in (*NUMERICAL_LIBRARIES, "pandas")}
    return {"runoff": __version__, "python": platform.python_version(), **libraries}


@cache
def _compute_source_digest() -> str:
    """Hash the numerical source files and the donor library, to distinguish an edited copy from a release."""
    package = Path(__file__).parents[1]
    files = sorted((file.relative_to(package).parts, file) for file in package.rglob("*.py"))
    source = "".join(file.read_text() for parts, file in files if parts[0] not in NON_NUMERICAL_PACKAGES)
    library = b"".join(file.read_bytes() for file in sorted(package.glob("library/*.npz")))
    return hashlib.sha256(source.encode() + library).hexdigest()[:12]


def get_numerical_versions() -> dict[str, str]:
    """Return the versions of all code that can change a task's result.

    Returns
    -------
    dict[str, str]
        The versions of the numerical libraries, and of runoff with a digest of its source, by name.
    """
    libraries = {name: get_library_versions()[name] for name in NUMERICAL_LIBRARIES}
    return {"runoff": f"{__version__} ({_compute_source_digest()})", **libraries}

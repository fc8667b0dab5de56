import subprocess
import sys

SCRIPT = """
import sys
from runoff_cli.features import error_covariates, gamma, inputs, members, reduction, spec
from runoff_cli.features.decompositions import discover_decomposers
from runoff_cli.search.bounded import get_optimisers
from runoff_cli.splitters import discover_splitters

assert discover_decomposers() and get_optimisers() and discover_splitters()
assert not (loaded := {"numba", "scipy", "sklearn", "PyEMD"} & set(sys.modules)), loaded

import numpy as np

values = np.random.default_rng(0).random((50, 4))
assert len(gamma.search_inputs(values, values[:, 0], n_threads=4).results) == 15
assert "numba" in sys.modules
"""


def test_heavy_libraries_are_imported_on_first_use_even_from_threads():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr

"""The check that the runs behind a paper's tables are of one record."""

from collections.abc import Sequence

import numpy as np

from runoff_cli.errors import UserError
from runoff_cli.store.archives import load_archive
from runoff_cli.store.results import Results


def check_sources(sources: Sequence[Results]) -> None:
    """Check that a paper's runs are of the same catchment and data, and that their comparison is current.

    Parameters
    ----------
    sources
        The results named in a paper's `SOURCE_RUNS`. The first is a run.

    Raises
    ------
    UserError
        If a run has several catchments or no scores, if two records differ, or if a comparison is of other runs.
    """
    first, runs = sources[0], [source for source in sources if source.manifest["kind"] == "run"]
    for run in runs:
        if len(run.catchments) != 1:
            cause = f"it has scores of {len(run.catchments)} catchments, and a paper's tables are of one"
            raise UserError(f"{run.path}: {cause}. Repeat `runoff run` on one, selected with --site or --data.")
    for source in sources[1:]:
        if (kind := source.manifest["kind"]) == "comparison":
            if sorted(source.manifest["runs"].values()) != sorted(run.manifest["fingerprint"] for run in runs):
                command = f"runoff compare {' '.join(str(run.path) for run in runs)} --name {source.path.name}"
                hint = f"Repeat `{command} --out {source.path.parent}`."
                raise UserError(f"{source.path}: it compares other runs than the current ones. {hint}")
        elif not _have_same_record(first, source):
            hint = f"Repeat `runoff {kind}` with the --data, --target, --site and `data` settings of that run."
            raise UserError(f"{source.path}: its record differs from that of {first.path}. {hint}")


def _have_same_record(run: Results, other: Results) -> bool:
    """Return whether two results have equal dates, flow and shared series. They may use different inputs."""
    if not (path := next(other.path.glob("records/*.npz"), None)):  # an earlier release saved no record of a Gamma test
        return (
            run.manifest["data_hashes"] == other.manifest["data_hashes"] and run.config["data"] == other.config["data"]
        )
    first, second = run.record(), load_archive(path)
    pairs = [(first.dates, second.dates), (first.flow, second.flow), (first.rain, second.rain)]
    pairs += [(first.series[name], second.series[name]) for name in first.series if name in second.series]
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

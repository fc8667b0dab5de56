"""Record the predictions of earth and Weka for the tests: `python -m benchmarks.oracles.record`."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from benchmarks.harness import REPOSITORY
from benchmarks.oracles.problems import MARS_PROBLEMS, PROBLEMS
from benchmarks.oracles.programs import M5P, OracleResult, format_bagged_m5p, run_earth, run_weka
from runoff_cli.models.statistical.mars import model as mars

RECORDING_DIRECTORY = REPOSITORY / "tests" / "models" / "recorded"
PREDICTION_COUNT = 3  # recorded from the start of each test period; the NSE summarises the rest
DECIMALS = 6


@dataclass(frozen=True)
class Case:
    """An oracle's test NSE and first predictions on a problem. `params` select the same model in runoff."""

    version: str
    problem: str
    params: dict[str, Any]
    nse: float
    first: list[float]

    def __str__(self) -> str:
        return f"{self.problem} {list(self.params.values())}"


def load_cases(name: str) -> list[Case]:
    """Load the cases of the recording `name`."""
    lines = (RECORDING_DIRECTORY / f"{name}.jsonl").read_text().splitlines()
    return [Case(**json.loads(line)) for line in lines]


def record_cases(
    name: str,
    program: Callable[[Any], list[OracleResult]],
    settings: Sequence[tuple[dict, Any]],
    problems: Iterable[str] = PROBLEMS,
    prediction_count: int | None = PREDICTION_COUNT,
) -> None:
    """Run `program` on each problem with each of `settings`, and write the recording `name`.

    `settings` pairs runoff's parameters with the program's options. `prediction_count=None` records all predictions.
    """
    cases = [(problem, params, oracle_options) for problem in problems for params, oracle_options in settings]
    results = program([(MARS_PROBLEMS[problem](), oracle_options) for problem, _, oracle_options in cases])
    lines = []
    for (problem, params, _), result in zip(cases, results, strict=True):
        nse, predictions = MARS_PROBLEMS[problem]().compute_nse(result.simulated), result.simulated[:prediction_count]
        case = Case(result.version, problem, params, round(nse, DECIMALS), predictions.round(DECIMALS).tolist())
        lines.append(json.dumps(asdict(case), separators=(",", ":")))
    RECORDING_DIRECTORY.mkdir(exist_ok=True)
    (RECORDING_DIRECTORY / f"{name}.jsonl").write_text("\n".join(lines) + "\n")


def record_earth() -> None:
    """Record the default grid and earth's defaults, a problem with `Auto.linpreds=FALSE`, and larger models."""
    defaults = [{"max_terms": 21, "penalty": degree + 1.0, "degree": degree} for degree in (1, 2)]
    grid = [(params, params) for params in (*mars.SPECS[0].grid.list_candidates(), *defaults)]
    record_cases("earth", run_earth, grid, MARS_PROBLEMS)
    degree_2_grid = [pair for pair in grid if pair[0]["degree"] == 2]
    record_cases(
        "earth_auto_linpreds_false", partial(run_earth, auto_linpreds=False), degree_2_grid, ["leaf monthly, 1 lag"]
    )
    large_models = [{"max_terms": 21, "penalty": 3.0, "degree": 3}, {"max_terms": 61, "penalty": 3.0, "degree": 2}]
    problems = ["leaf daily, 2 days of rain", "cauquenes monthly, 1 lag, shortened"]
    record_cases("earth_beyond_the_grid", run_earth, [(params, params) for params in large_models], problems)


def record_weka() -> None:
    """Record single M5P trees and bagged M5P trees."""
    trees = [({"min_leaf_size": size}, f"{M5P} -M {size}") for size in (4, 16, 64)]
    record_cases("weka_m5p", run_weka, trees, prediction_count=None)
    # The two implementations draw different samples, so they agree only with many trees. Daily problems take minutes.
    bagging = {"n_trees": 2000, "feature_share": 1.0}, format_bagged_m5p(2000, seed=1)
    record_cases("weka_bagged_m5p", run_weka, [bagging], [name for name in PROBLEMS if "monthly" in name])


if __name__ == "__main__":
    record_earth()
    record_weka()

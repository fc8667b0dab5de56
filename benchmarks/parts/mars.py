"""One MARS fit at the size of each paper, against R's earth."""

from collections.abc import Iterator

from benchmarks.harness import Comparison
from benchmarks.oracles.comparison import compare_fits
from benchmarks.oracles.problems import build_daily_problem, build_monthly_problem
from benchmarks.oracles.programs import has_earth, run_earth
from runoff_cli.models.statistical.mars.model import MARS


def measure_speed() -> Iterator[Comparison]:
    jobs = [
        (problem, {"max_terms": 21, "penalty": degree + 1, "degree": degree})  # earth's default penalties
        for problem in (build_monthly_problem("cauquenes", 12), build_daily_problem("leaf"))
        for degree in (1, 2)
    ]
    results = run_earth(jobs, repeats=3, fast_k=20) if has_earth() else []
    for i, (problem, params) in enumerate(jobs):
        label = f"MARS of degree {params['degree']}"
        yield compare_fits(label, [MARS(**params)], problem, "R's earth", results[i : i + 1])

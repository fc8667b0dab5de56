"""One M5 tree and 100 bagged trees, against Weka's M5P in a warmed-up JVM."""

from collections.abc import Iterator

from benchmarks.harness import Comparison
from benchmarks.oracles.comparison import compare_fits
from benchmarks.oracles.problems import build_daily_problem, build_monthly_problem
from benchmarks.oracles.programs import M5P, format_bagged_m5p, has_weka, run_weka
from runoff_cli.models.statistical.m5.forest import M5Forest
from runoff_cli.models.statistical.m5.tree import M5

SEEDS = range(1, 7)  # one forest's test NSE varies by about 0.02 with its seed


def measure_speed() -> Iterator[Comparison]:
    monthly_problem, daily_problem = build_monthly_problem("cauquenes", 12), build_daily_problem("leaf")
    forests = [M5Forest(feature_share=1.0, random_state=seed) for seed in SEEDS]
    for label, estimators, problem, classifiers, repeats in [
        ("One M5 tree", [M5()], monthly_problem, [M5P], 20),
        ("One M5 tree", [M5()], daily_problem, [M5P], 10),
        ("100 bagged M5 trees", forests, monthly_problem, [format_bagged_m5p(100, seed) for seed in SEEDS], 1),
    ]:
        results = run_weka([(problem, options) for options in classifiers], repeats) if has_weka() else []
        yield compare_fits(label, estimators, problem, "Weka's M5P", results)

"""Runners of R's earth and Weka's M5P, from the Debian packages r-cran-earth, weka and default-jdk."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.oracles.problems import Problem
from runoff_cli.arrays import Floats

ORACLE_DIRECTORY = Path(__file__).parent
WEKA_JAR = Path("/usr/share/java/weka.jar")
M5P = "weka.classifiers.trees.M5P"


@dataclass(frozen=True)
class OracleResult:
    """The version of a program, the minimum CPU seconds of its fit, and its test predictions."""

    version: str
    seconds: float
    simulated: Floats


def format_bagged_m5p(n_trees: int, seed: int) -> str:
    """Return the Weka classifier and options for `n_trees` bagged M5P trees."""
    return f"weka.classifiers.meta.Bagging -I {n_trees} -S {seed} -W {M5P}"


def has_earth() -> bool:
    """Return whether R and its package earth are installed."""
    command = ["Rscript", "-e", "library(earth)"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def has_weka() -> bool:
    """Return whether Weka and a JDK are installed."""
    return WEKA_JAR.exists() and bool(shutil.which("javac"))


def run_earth(
    jobs: Sequence[tuple[Problem, dict[str, float]]], repeats: int = 1, fast_k: int = 0, auto_linpreds: bool = True
) -> list[OracleResult]:
    """Fit earth to each job, which is a problem and the parameters of `MARS`.

    With `fast_k=0`, earth searches the same parent terms as `MARS`. Its default, 20, is faster and ends some forward
    passes early once they exceed that many terms. `auto_linpreds` has earth's default.
    """
    template = "{max_terms} {penalty} {degree} " + f"{fast_k} {auto_linpreds:d}"
    formatted_jobs = [(problem, template.format(**params)) for problem, params in jobs]
    return _run_jobs(["Rscript", str(ORACLE_DIRECTORY / "earth.R"), str(repeats)], formatted_jobs, arff=False)


def run_weka(jobs: Sequence[tuple[Problem, str]], repeats: int = 1) -> list[OracleResult]:
    """Fit Weka to each job, which is a problem and a classifier with its options. `repeats` warms up the JVM."""
    return _run_jobs(
        ["java", "-cp", str(WEKA_JAR), str(ORACLE_DIRECTORY / "WekaM5.java"), str(repeats)], jobs, arff=True
    )


def _run_jobs(command: list[str], jobs: Sequence[tuple[Problem, str]], arff: bool) -> list[OracleResult]:
    with TemporaryDirectory() as directory:
        for index, (problem, options) in enumerate(jobs):
            train, test = Path(directory, f"train{index}"), Path(directory, f"test{index}")
            _write_dataset(train, problem.features, problem.target, arff)
            _write_dataset(test, problem.test_features, problem.test_target, arff)
            command = [*command, str(train), str(test), options]
        version, *lines = subprocess.check_output(command, text=True).splitlines()
    numbers = [np.array(line.split(), dtype=float) for line in lines]
    return [OracleResult(version, float(line[0]), line[1:]) for line in numbers]


def _write_dataset(path: Path, features: Floats, target: Floats, arff: bool) -> None:
    names = [*(f"x{column}" for column in range(features.shape[1])), "flow"]
    attributes = ["@relation catchment", *(f"@attribute {name} numeric" for name in names), "@data"]
    header = "\n".join(attributes) if arff else ",".join(names)
    np.savetxt(path, np.column_stack([features, target]), "%.17g", ",", header=header, comments="")

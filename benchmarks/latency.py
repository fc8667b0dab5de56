"""Start-up and compilation time relative to importing pandas, and the papers' run time relative to release 0.1.0."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.commands import write_config
from benchmarks.harness import REPOSITORY
from benchmarks.processes import RUNOFF, time_process
from benchmarks.synthetic import generate_daily_record

RELEASE_COMMIT = "4123f3f"
REPEAT_COUNT = 7
COMMON_MODELS: dict[str, dict] = {"hybrid": {}, "mars": {}, "knn": {}}
TREE_MODELS: dict[str, dict] = {"m5": {}, "rf": {"n_trees": 5}, "rf_m5": {"n_trees": 5}}
COMPILED_MODELS = {**COMMON_MODELS, "ann": {"hidden": [[2, 2]], "alpha": 1}, **TREE_MODELS, "gr4j": {}}
COMPILED_FEATURES = {"lags": 0, "emd": {"max_num_imf": 2}, "gamma_test": True}


def _time_compilation(config: Path) -> float:
    """Return the CPU seconds that an empty kernel cache adds to a run of `config`."""
    command = (*RUNOFF, "run", config, "--out", config.parent, "--jobs", 1, "--fresh", "--no-report", "-q")
    with TemporaryDirectory() as cache:
        cold, warm = (time_process(*command, env=os.environ | {"NUMBA_CACHE_DIR": cache}) for _ in range(2))
    return cold.cpu_seconds - warm.cpu_seconds


def measure_start_up() -> pd.DataFrame:
    """Measure the CPU time of short commands and of compiling the kernels."""
    with TemporaryDirectory() as temporary_path:
        directory, record = Path(temporary_path), generate_daily_record(12, seed=1)
        record[:-3].to_csv(directory / "record.csv")
        record[-3:].to_csv(new_path := directory / "new.csv")
        generate_daily_record(4, seed=0).to_csv(directory / "short.csv")
        write, options = partial(write_config, directory), ("--out", directory, "-q")
        hybrid_config = write("hybrid", "record.csv", target_lags="1..3", leads=[0, 1], models=["hybrid"])
        common_config = write("common", "short.csv", target_lags=1, models=COMMON_MODELS)
        full_config = write("full", "short.csv", target_lags=1, models=COMPILED_MODELS, **COMPILED_FEATURES)
        time_process(*RUNOFF, "run", hybrid_config, "--no-report", *options)
        predict_arguments = (directory / "hybrid", new_path, "--no-report")
        commands = {
            "Importing pandas": (sys.executable, "-c", "import pandas"),
            "predict with hybrid, no figure": (*RUNOFF, "predict", *predict_arguments, *options),
            "plan with hybrid": (*RUNOFF, "plan", hybrid_config, *options),
            "plan of scenario 4": (*RUNOFF, "plan", REPOSITORY / "configs" / "ouahrane_s4.yaml", *options),
            "plan of Gola": (*RUNOFF, "plan", REPOSITORY / "configs" / "gola.yaml", *options),
        }
        # The commands are interleaved, so that varying system load affects them equally.
        repeats = [{name: time_process(*commands[name]).cpu_seconds for name in commands} for _ in range(REPEAT_COUNT)]
        timings = pd.DataFrame(repeats).min().to_dict()
        timings["Compiling hybrid, mars and knn"] = min(_time_compilation(common_config) for _ in range(2))
        timings["Compiling nearly every kernel"] = _time_compilation(full_config)
    pandas_seconds = timings["Importing pandas"]
    return pd.DataFrame(
        {"work": name, "CPU seconds": f"{seconds:.2f}", "imports of pandas": f"{seconds / pandas_seconds:.1f}"}
        for name, seconds in timings.items()
    )


def _time_papers(checkout: Path, output_directory: Path) -> dict[str, float]:
    """Return the wall time in seconds of each workload in `checkout`, after a warm-up that compiles the kernels."""
    run = partial(time_process, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)})
    small_grids = ("--set", "models.rf={n_trees: 5}", "--set", "models.svr={C: 1}")
    run(*RUNOFF, "run", "configs/gola.yaml", *small_grids, "--out", output_directory / "warm-up", "-q")
    run(*RUNOFF, "run", "configs/ouahrane_s4.yaml", "--out", output_directory / "warm-up", "-q")
    make = ("make", "-s", "-o", ".venv/.installed", f"BIN={Path(sys.executable).parent}", f"OUT={output_directory}")
    reproduction = run(*make, "reproduce", stderr=subprocess.DEVNULL)
    audit = run(*RUNOFF, "audit", "configs/ouahrane_s4.yaml", "--out", output_directory, "-q")
    return {"make reproduce": reproduction.seconds, "The audit of scenario 4": audit.seconds}


def measure_papers() -> pd.DataFrame:
    """Measure the papers' runs in this checkout and in `RELEASE_COMMIT`, which must be in the Git history."""
    with TemporaryDirectory() as directory:
        subprocess.run(["git", "clone", "-q", REPOSITORY, checkout := Path(directory, "checkout")], check=True)
        subprocess.run(["git", "-C", checkout, "checkout", "-q", RELEASE_COMMIT], check=True)
        timings = _time_papers(REPOSITORY, Path(directory, "current"))
        release_timings = _time_papers(checkout, Path(directory, "release"))
    return pd.DataFrame(
        {"work": name, "ours, s": round(seconds), "0.1.0, s": round(release_timings[name])}
        | {"ratio": f"{release_timings[name] / seconds:.2f}x"}
        for name, seconds in timings.items()
    )

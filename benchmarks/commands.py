"""Run time and memory of each command at two record lengths, and scaling with the number of catchments."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.harness import time_call
from benchmarks.processes import RUNOFF, ProcessStats, time_process
from benchmarks.synthetic import generate_daily_record
from runoff_cli.config.load import load_scenario
from runoff_cli.config.yaml_text import dump_yaml
from runoff_cli.execution.plan import Plan

RECORD_YEARS = (12, 120)
CATCHMENT_COUNTS = (51, 510)
SCALING_MODELS = ["mlr", "knn", "lssvm", "m5", "mars", "rf_m5"]
SCALING_KEYS = {"inputs": None, "lags": "0..24", "r_threshold": 0.05, "models": SCALING_MODELS}


def write_config(directory: Path, name: str, data_path: str, **keys: object) -> Path:
    """Write a minimal config, overridden by `keys`, to `directory` and return its path."""
    content = {"data": {"path": data_path, "target": "q_mm"}, "inputs": ["precipitation"], "lags": "0..3"} | keys
    (path := directory / f"{name}.yaml").write_text(dump_yaml(content))
    return path


def _time_commands(years: int, directory: Path) -> dict[str, ProcessStats]:
    record = generate_daily_record(years, seed=years)
    record[:-3].to_csv(data_path := directory / "record.csv")
    record[-3:].to_csv(new_path := directory / "new.csv")
    write = partial(write_config, directory, data_path=data_path.name, target_lags="1..3")
    full_config = write("full", leads=[0, 1], models=["mlr", "mars", "hybrid"])
    light_config = write("light", models=["mlr", "m5"])
    options = ("--out", directory, "-q")
    time_process(*RUNOFF, "run", light_config, "--no-report", *options)
    commands = {
        "check": (data_path,),
        "init": (data_path, "--target", "q_mm", "--output", directory / "starter.yaml"),
        "plan": (full_config,),
        "run": (full_config, "--no-report", *options),
        "report": (directory / "full", "-q"),
        "gamma-test": (full_config, *options),
        "audit": (light_config, *options),
        "compare": (directory / "full", directory / "light", *options),
        "predict": (directory / "full", new_path, *options),
        "fill": (directory / "full", *options),
        "simulate": (data_path, "--area", 300, "--latitude", 45, *options),
        "simulate --run": (directory / "full", "--change", "precipitation=-10%", *options),
    }
    return {name: time_process(*RUNOFF, *name.split(), *arguments) for name, arguments in commands.items()}


def measure_commands() -> pd.DataFrame:
    """Measure the wall time and peak memory of each command for each of `RECORD_YEARS`."""
    table: dict[str, object] = {}
    for years in RECORD_YEARS:
        with TemporaryDirectory() as directory:
            timings = _time_commands(years, Path(directory))
        table["command"] = list(timings)
        table[f"{years} years, s"] = [f"{stats.seconds:.1f}" for stats in timings.values()]
        table[f"{years} years, MB"] = [round(stats.peak_megabytes) for stats in timings.values()]
    return pd.DataFrame(table)


def measure_hybrid_fit() -> pd.DataFrame:
    """Measure the CPU time of fitting `hybrid`. Each record is fitted once, because calibrations are memoized."""
    rows = []
    for seed, target_lags in enumerate(["1..3", None, "1..3", None]):
        with TemporaryDirectory() as directory:
            generate_daily_record(25, seed).to_csv(Path(directory, "record.csv"))
            config = write_config(Path(directory), "hybrid", "record.csv", target_lags=target_lags, models=["hybrid"])
            task = Plan(load_scenario(config)).sample.tasks[0]
        seconds, _ = time_call(partial(task.experiment.test_pipeline.fit, task.spec, {}, 0), 1, warm_up=False)
        label = "with past flow" if target_lags else "weather only"
        rows.append({"hybrid on 20 daily years": label, "CPU seconds": seconds})
    return pd.DataFrame(rows[2:])  # the first two timings include loading the kernels


def measure_scaling() -> pd.DataFrame:
    """Measure `run` and `report` on `CATCHMENT_COUNTS` monthly records, with one or two workers."""
    rows, aggregations = [], {"rain1_mm": "sum", "tmean_c": "mean", "q_mm": "sum"}
    with TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        for count in CATCHMENT_COUNTS:
            (directory / str(count)).mkdir()
            for seed in range(count):
                record = generate_daily_record(34, seed).resample("MS").agg(aggregations)
                record.round(2).to_csv(directory / str(count) / f"{seed:04}.csv")
        for count, jobs in ((CATCHMENT_COUNTS[0], 1), (CATCHMENT_COUNTS[0], 2), (CATCHMENT_COUNTS[1], 2)):
            config = write_config(directory, f"study{count}x{jobs}", f"{count}/*.csv", **SCALING_KEYS)
            run = time_process(*RUNOFF, "run", config, "--out", directory, "--jobs", jobs, "--no-report", "-q")
            report = time_process(*RUNOFF, "report", directory / config.stem, "-q")
            rows.append(
                {"catchments": count, "jobs": jobs, "run, s": run.seconds, "s a catchment": run.seconds / count}
                | {"peak MB": round(run.peak_megabytes), "report, s": report.seconds}
                | {"report, kB": round((directory / config.stem / "report.html").stat().st_size / 1000)}
            )
    return pd.DataFrame(rows).assign(**{"speed-up": lambda table: table["s a catchment"][0] / table["s a catchment"]})

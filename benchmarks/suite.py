"""Running of scenarios over a suite of catchments.

A suite is a directory with `catchments.csv` (catchment, area_km2, latitude) and one subdirectory per region. Each
holds one daily file per catchment, with the columns date, precip_mm, tmean_c, pet_mm and q_mm.
"""

import glob
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Self

import pandas as pd

import runoff_cli
from benchmarks.harness import REPOSITORY
from runoff_cli.forecast.fill import GapFillResult
from runoff_cli.runtime.worker_pool import SINGLE_THREAD_ENV

# The slow benchmarks use only these regions.
FRANCE_AND_USA = ("france", "usa")
# Start of the test period of the reference scores. Any other region uses the split of its config.
TEST_FROM = {
    ("britain", "daily"): "1998-01-01",
    ("britain", "monthly"): "1998-01-01",
    ("france", "daily"): "2015-01-01",
    ("france", "monthly"): "2013-01-01",
    ("usa", "daily"): "2008-03-15",
    ("usa", "monthly"): "2004-11-01",
}


def aggregate_months(record: pd.DataFrame) -> pd.DataFrame:
    """Return monthly totals and the mean temperature. A month with less than 90% of its days is NaN."""
    months = record.resample("MS")
    days = months.mean().index.days_in_month.to_numpy()
    means = months.mean().where(months.count().ge(0.9 * days, axis=0))
    return means.mul(days, axis=0).assign(tmean_c=means["tmean_c"])


@dataclass(frozen=True)
class Suite:
    """A suite's directory, and the directory of its runs. An empty `regions` argument selects every region."""

    directory: Path
    output_directory: Path

    @classmethod
    def from_arguments(cls) -> tuple[Self, list[str]]:
        """Parse the command line `SUITE OUT [PART...]`, and return the suite and the selected parts."""
        directory, output_directory, *parts = sys.argv[1:]
        return cls(Path(directory).resolve(), Path(output_directory) / "suite"), parts

    @property
    def regions(self) -> list[str]:
        """The sorted names of the regions."""
        return sorted({file.parent.name for file in self.directory.glob("*/*.csv")})

    def read_attributes(self) -> pd.DataFrame:
        """Read the area and latitude of each catchment."""
        return pd.read_csv(self.directory / "catchments.csv", dtype={"catchment": str}).set_index("catchment")

    def read_record(self, region: str, catchment: str) -> pd.DataFrame:
        """Read a catchment's file, indexed by date."""
        return pd.read_csv(self.directory / region / f"{catchment}.csv", index_col="date", parse_dates=True)

    def list_catchments(self, regions: Sequence[str] = ()) -> list[tuple[str, str]]:
        """List the (region, catchment) pairs in `regions`."""
        files = (file for region in regions or self.regions for file in sorted(self.directory.glob(f"{region}/*.csv")))
        return [(file.parent.name, file.stem) for file in files]

    def map_catchments(self, function: Callable[..., list[dict]], regions: Sequence[str] = ()) -> pd.DataFrame:
        """Call `function(suite, region, catchment)` for each catchment in parallel, and concatenate the rows."""
        os.environ.update(SINGLE_THREAD_ENV)
        catchments = self.list_catchments(regions)
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            results = pool.map(partial(function, self), *zip(*catchments, strict=True))
            return pd.DataFrame(
                {"region": region, "catchment": catchment} | row
                for (region, catchment), rows in zip(catchments, results, strict=True)
                for row in rows
            )

    def write_monthly_suite(self) -> Suite:
        """Write a copy of the suite with monthly files, and return it."""
        directory = (self.output_directory / "monthly files").resolve()
        for region, catchment in self.list_catchments():
            (directory / region).mkdir(parents=True, exist_ok=True)
            aggregate_months(self.read_record(region, catchment)).to_csv(directory / region / f"{catchment}.csv")
        self.read_attributes().to_csv(directory / "catchments.csv")
        return Suite(directory, self.output_directory)

    def fill_gaps(self, name: str, region: str, catchment: str, record: pd.DataFrame, model: str) -> GapFillResult:
        """Fill the flow of `record` with `model`. The `mlr` run only stores the record: `fill` fits its own model."""
        (directory := self.output_directory / name).mkdir(parents=True, exist_ok=True)
        record.to_csv(file := directory / f"{catchment}.csv")
        config = self.build_config(name, "best_daily", "daily", region)
        config |= {"models": ["mlr"], "validation": 0, "split": None, "target_lags": None}
        config |= {"name": catchment, "data": config["data"] | {"path": str(file)}}
        return runoff_cli.fill(runoff_cli.run(config, out=directory, jobs=1, report=False), model=model)

    def build_config(self, name: str, base: str, step: str, region: str) -> dict[str, Any]:
        """Return the shipped config named `base`, applied to one region under the `strict` protocol."""
        config = runoff_cli.load_config(REPOSITORY / "configs" / f"{base}.yaml").to_config()
        data = {
            "path": str(Path(glob.escape(str(self.directory)), region, "*.csv")),
            "attributes": str(self.directory / "catchments.csv"),
            "step": step,
            "target": "q_mm",
            "target_unit": "mm",
            "precipitation": "precip_mm",
            "temperature": "tmean_c",
            "pet": "pet_mm",
        }
        split = {"test_from": TEST_FROM[region, step]} if (region, step) in TEST_FROM else config["split"]
        return config | {"name": f"{name}-{region}", "data": data, "split": split, "protocols": None}

    def run_scenario(self, name: str, base: str, step: str, regions: Sequence[str] = (), **overrides: Any) -> None:
        """Run the shipped config `base`, with the keys `overrides`, as the run `name-region` for each region."""
        for region in regions or self.regions:
            print(f"{name} on {region}", file=sys.stderr)
            config = self.build_config(name, base, step, region) | overrides
            for failure in runoff_cli.run(config, out=self.output_directory, report=False).manifest["failures"]:
                print(f"  failed: {failure}", file=sys.stderr)

    def get_run_directory(self, name: str, region: str) -> Path:
        """Return the directory of the scenario `name` in `region`."""
        return self.output_directory / f"{name}-{region}"

    def has_results(self, name: str, regions: Sequence[str]) -> bool:
        """Return whether the scenario `name` has finished in all of `regions`."""
        return all((self.get_run_directory(name, region) / "metrics.csv").exists() for region in regions)

    def read_scores(self, name: str, regions: Sequence[str] = ()) -> pd.DataFrame:
        """Read the test metrics of the finished scenario `name`."""
        tables = [
            runoff_cli.open_run(self.get_run_directory(name, region)).metrics.assign(region=region)
            for region in regions or self.regions
        ]
        return pd.concat(tables).query("period == 'test'").assign(scenario=name)


def run_parts(parts: Mapping[str, Callable[[Suite], None]]) -> None:
    """Run the `parts` that the command line names, or all of them if it names none."""
    suite, selected_parts = Suite.from_arguments()
    for name, run_part in parts.items():
        if not selected_parts or name in selected_parts:
            run_part(suite)

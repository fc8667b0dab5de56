"""Runs without a writable cache directory, and on a cluster whose workers die."""

from distributed import LocalCluster
from numba.core.caching import CacheImpl

from runoff_cli.runtime.jit import compile_kernel

PLUGIN = """
import os
from sklearn.base import BaseEstimator, RegressorMixin

class Crash(RegressorMixin, BaseEstimator):
    def __init__(self, log_path=""):
        self.log_path = log_path

    def fit(self, X, y):
        with open(self.log_path, "a") as log:
            log.write("fit\\n")
        os._exit(1)
"""


def test_kernel_compiles_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    kernel = compile_kernel()(lambda value: value + 1)
    assert kernel(1) == 2
    assert kernel.signatures


def test_fit_that_kills_its_dask_worker_runs_twice(runoff, write_config, tmp_path, monkeypatch):
    monkeypatch.setattr("runoff_cli.execution.cluster.WORKER_TIMEOUT_SECONDS", 120)
    (tmp_path / "crash_plugin.py").write_text(PLUGIN)
    log_path = tmp_path / "fits.log"
    config = write_config(models={"mlr": {}, "crash": {"estimator": "crash_plugin.Crash", "log_path": str(log_path)}})
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        arguments = ["--plugin", "crash_plugin.py", "--scheduler", cluster.scheduler_address, "--no-report"]
        result = runoff("run", config, *arguments, status=1)
    assert "died twice" in result.output
    assert log_path.read_text().split() == ["fit", "fit"]
    assert ",mlr," in (tmp_path / "results" / "trial" / "metrics.csv").read_text()

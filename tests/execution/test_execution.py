"""Results are identical across executors, interruptions and resumption, and a failure affects only its own task."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

import runoff_cli
from runoff_cli.config.yaml_text import dump_yaml
from runoff_cli.errors import InterruptedRunError, UserError
from runoff_cli.execution import cluster, execute, task
from runoff_cli.execution.plan import Plan
from runoff_cli.models.statistical.knn import KNN
from runoff_cli.pipeline import fitting
from runoff_cli.runtime.worker_pool import WorkerPool
from runoff_cli.store.directory import acquire_run_directory
from tests.builders import REPOSITORY, SMALL_GRIDS, make_config, make_river

CATCHMENTS = [f"0{number}" for number in range(7)]
MODELS = {name: SMALL_GRIDS[name] for name in ("mlr", "ann", "knn", "rf", "lssvm_gto")}


def write_study(directory):
    (directory / "catchments").mkdir()
    for seed, name in enumerate(CATCHMENTS):
        make_river(seed=seed).to_csv(directory / "catchments" / f"{name}.csv")
    protocols = {"strict": {}, "published": {"split": "random", "tune": "test_rows"}}
    study = make_config(directory / "catchments" / "*.csv", models=MODELS, protocols=protocols, pca={"variance": 0.99})
    (directory / "study.yaml").write_text(dump_yaml(study))
    return directory / "study.yaml"


def read_tables(directory):
    return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*.csv")}


def run_config(config, output_directory, **options):
    return runoff_cli.run(config, out=output_directory, report=False, **({"jobs": 1} | options))


def count_finished_tasks(output_directory):
    return len(list(output_directory.glob("trial/tasks/*.npz")))


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path)


@pytest.fixture(scope="module")
def serial_tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("serial_tables")
    results = run_config(write_study(directory), directory)
    assert list(results.catchments.index) == CATCHMENTS
    return read_tables(results.path)


def list_worker_pids():
    return {child.pid for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())}


def schedule_worker_kill(output_directory, find_pid):
    """Kill a worker from a background thread once 5 tasks have finished. Its PID is appended to the returned list."""
    killed_pids = []

    def wait_and_kill():
        wait_until(lambda: count_finished_tasks(output_directory) >= 5)
        killed_pids.append(find_pid())
        psutil.Process(killed_pids[0]).kill()

    threading.Thread(target=wait_and_kill, daemon=True).start()
    return killed_pids


def test_worker_pool_gives_serial_results_when_a_worker_is_killed(study, tmp_path, serial_tables):
    killed_pids = schedule_worker_kill(tmp_path, lambda: min(list_worker_pids()))
    assert read_tables(run_config(study, tmp_path, jobs=2).path) == serial_tables
    assert killed_pids


def create_local_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_port=0,
    )


def test_cluster_gives_serial_results_when_a_worker_is_killed(study, tmp_path, serial_tables, monkeypatch):
    with create_local_cluster(2) as dask:
        killed_pids = schedule_worker_kill(tmp_path, lambda: dask.workers[0].pid)
        assert read_tables(run_config(study, tmp_path, scheduler=dask.scheduler_address).path) == serial_tables
        assert killed_pids

        local_versions = cluster.get_numerical_versions()
        for name in ("runoff", "scikit-learn", "numpy"):
            monkeypatch.setattr(cluster, "get_numerical_versions", lambda name=name: local_versions | {name: "0.1"})
            with pytest.raises(UserError, match=f"different version of {name}"):
                run_config(study, tmp_path / "other", scheduler=dask.scheduler_address)
        assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("component", ["worker", "scheduler"])
def test_cluster_failure_interrupts_the_run_and_names_the_cause(study, tmp_path, serial_tables, monkeypatch, component):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 1)
    with create_local_cluster(1) as dask:
        messages, is_stopped = [], threading.Event()

        def stop_after_first_task(completed_fraction):
            if completed_fraction and not is_stopped.is_set():
                is_stopped.set()
                dask.scale(0) if component == "worker" else dask.sync(dask.scheduler.close)

        expected = "no worker is left" if component == "worker" else "scheduler has stopped"
        with pytest.raises(InterruptedRunError, match=expected):
            run_config(
                study, tmp_path, scheduler=dask.scheduler_address, progress=stop_after_first_task, say=messages.append
            )
    assert component == "scheduler" or "last worker disconnected" in messages[-1]
    assert read_tables(run_config(study, tmp_path).path) == serial_tables


def test_unreachable_scheduler_raises_user_error(study, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SCHEDULER_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # it does not listen, so connections fail
        with pytest.raises(UserError, match="scheduler is unreachable"):
            run_config(study, tmp_path, scheduler=f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}")


def test_killed_run_resumes_to_serial_results(study, tmp_path, serial_tables):
    command = [sys.executable, "-m", "runoff_cli", "run", study, "--out", tmp_path, "--jobs", "1", "--no-report", "-q"]
    for task_count in sorted(np.random.default_rng(5).integers(1, 60, 3)):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            wait_until(lambda task_count=task_count: count_finished_tasks(tmp_path) >= task_count)
            process.kill()
    finished_count = count_finished_tasks(tmp_path)
    with pytest.raises(UserError, match="has not finished"):
        runoff_cli.open_run(tmp_path / "trial")
    results = run_config(study, tmp_path)
    assert 0 < results.manifest["tasks_reused"] == finished_count < count_finished_tasks(tmp_path)
    assert read_tables(results.path) == serial_tables
    assert not list(tmp_path.rglob("*.part"))


def test_full_disk_keeps_finished_tasks(runoff, study, tmp_path, serial_tables, monkeypatch):
    def save_until_disk_is_full(path, value, save=execute.save_archive):
        if count_finished_tasks(tmp_path) >= 20:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        save(path, value)

    with monkeypatch.context() as patch:
        patch.setattr(execute, "save_archive", save_until_disk_is_full)
        assert "Free some space" in runoff("run", study, "--out", tmp_path, "-j1", status=1).stderr
    results = run_config(study, tmp_path)
    assert results.manifest["tasks_reused"] == 20
    assert read_tables(results.path) == serial_tables


def test_invalid_file_fails_one_catchment_and_correcting_it_refits_only_that_one(
    runoff, study, tmp_path, serial_tables
):
    invalid_file = tmp_path / "catchments" / "00.csv"
    valid_content = invalid_file.read_bytes()
    invalid_file.write_text("nothing here")
    output = runoff("run", study, "--out", tmp_path, "-j1", "--no-report", status=1)
    assert "Failed: 00" in output.stderr
    assert "6 of 7" in output.stdout

    invalid_file.write_bytes(valid_content)
    results = run_config(study, tmp_path)
    assert results.manifest["tasks_reused"] == 6 * results.manifest["tasks_fitted"]
    assert read_tables(results.path) == serial_tables
    (previous_run,) = (tmp_path / ".history").iterdir()
    assert json.loads((previous_run / "manifest.json").read_text())["status"] == "partial"


def test_failed_fit_keeps_other_results_and_is_retried(study, tmp_path, serial_tables, monkeypatch):
    failing_flow = make_river(seed=2)["q_mm"].iloc[100]

    def fit_or_fail(self, features, target, fit=KNN.fit):
        if failing_flow in target:
            raise MemoryError("out of memory")
        return fit(self, features, target)

    with monkeypatch.context() as patch:
        patch.setattr(KNN, "fit", fit_or_fail)
        results = run_config(study, tmp_path)
    failures = {(failure["catchment"], failure["error"]) for failure in results.manifest["failures"]}
    assert failures == {("02", "MemoryError: out of memory")}
    assert set(results.ranking.query("protocol == 'strict'")["catchments"]) == {6}
    assert results.metrics.query("catchment == '02' and protocol == 'strict'")["model"].nunique() == len(MODELS)
    assert read_tables(run_config(study, tmp_path).path) == serial_tables


def test_sigint_inside_a_kernel_interrupts_the_run(runoff, write_config, monkeypatch):
    def raise_wrapped_interrupt(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr(KNN, "fit", raise_wrapped_interrupt)
    assert "resumes" in runoff("run", write_config(models=["knn"]), "-j1", status=130).stderr


def test_task_fails_on_a_worker_with_different_versions(write_config):
    first_task = Plan(runoff_cli.load_config(write_config())).sample.tasks[0]
    assert "different version" in task.run_tasks([replace(first_task, versions={})])[0].error


def test_added_model_leaves_other_results_unchanged_and_cached(write_config, tmp_path):
    separate = run_config(write_config(models={"ann": SMALL_GRIDS["ann"]}), tmp_path).metrics
    combined = run_config(write_config(models={"mlr": {}, "ann": SMALL_GRIDS["ann"]}), tmp_path)
    fresh = run_config(write_config(models={"mlr": {}, "ann": SMALL_GRIDS["ann"]}), tmp_path / "other", fresh=True)
    assert (combined.manifest["tasks_reused"], fresh.manifest["tasks_reused"]) == (2, 0)
    assert fresh.metrics.query("model != 'mlr'").reset_index(drop=True).equals(separate)


def test_corrupt_task_result_is_refitted(write_config, tmp_path):
    expected = read_tables(run_config(write_config(), tmp_path).path)
    task_path = next(tmp_path.glob("trial/tasks/*.npz"))
    task_path.write_bytes(task_path.read_bytes()[:100])
    results = run_config(write_config(), tmp_path)
    assert (results.manifest["tasks_fitted"], read_tables(results.path)) == (1, expected)


def test_locked_directory_rejects_a_second_run(write_config, tmp_path):
    with (
        acquire_run_directory(tmp_path / "trial", "run", "busy"),
        pytest.raises(UserError, match="another run is writing"),
    ):
        run_config(write_config(), tmp_path)


def test_directory_of_another_program_is_not_modified(write_config, tmp_path):
    (tmp_path / "trial").mkdir()
    (tmp_path / "trial" / "manifest.json").write_text('{"producer": "other"}')
    with pytest.raises(UserError, match="runoff did not write it"):
        run_config(write_config(), tmp_path, fresh=True)
    assert [file.read_text() for file in (tmp_path / "trial").iterdir()] == ['{"producer": "other"}']


def test_protocols_that_differ_only_in_fit_share_one_search(write_config, tmp_path, monkeypatch):
    searched_models = []

    def record_search(spec, *arguments, tune=fitting.tune_hyperparameters):
        searched_models.append(spec.name)
        return tune(spec, *arguments)

    monkeypatch.setattr(fitting, "tune_hyperparameters", record_search)
    protocols = {"strict": {}, "refitted": {"fit": "test_rows"}, "tuned": {"tune": "test_rows"}}
    combined = run_config(write_config(models=["knn"], protocols=protocols, validation=0), tmp_path).metrics
    assert searched_models == ["knn", "knn"]
    separate = run_config(
        write_config(models=["knn"], protocols={"refitted": protocols["refitted"]}), tmp_path / "separate"
    ).metrics
    assert combined.query("protocol == 'refitted'")["rmse"].tolist() == separate["rmse"].tolist()


def test_workers_render_identical_figures_and_exit_with_the_command(runoff, write_config, tmp_path):
    earlier_pids = list_worker_pids()
    for jobs in (1, 2):
        runoff("run", write_config(models=["mlr", "knn"]), "--jobs", jobs, "--out", tmp_path / str(jobs))
    serial_figures, parallel_figures = (
        {file.name: file.read_bytes() for file in tmp_path.glob(f"{jobs}/trial/figures/*")} for jobs in (1, 2)
    )
    assert len(serial_figures) > 20
    assert serial_figures == parallel_figures
    assert list_worker_pids() <= earlier_pids


def test_chunk_of_a_dead_worker_runs_in_the_driver():
    def double_numbers(numbers, driver_pid=os.getpid()):  # noqa: B008
        return [2 * number for number in numbers] if os.getpid() == driver_pid else os._exit(1)

    with WorkerPool(2) as pool:
        pool.prestart_workers("json")
        assert pool.map_chunks(double_numbers, range(5)) == [[0, 4, 8], [2, 6]]


def list_imported_modules(directory, *arguments):
    """Run a command in a new interpreter, and return the names of the modules that it imported."""
    script = (
        "import sys; from runoff_cli.cli.app import app; status = app(standalone_mode=False);"
        "print(); print(*sys.modules); sys.exit(status)"
    )
    command, environment = [sys.executable, "-c", script, *arguments], os.environ | {"PYTHONPATH": str(REPOSITORY)}
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stdout.splitlines()[-1].split())


def test_plan_imports_neither_numba_nor_matplotlib(write_config, tmp_path):
    config = write_config(models=["mlr", "ann", "svr", "rf", "hybrid"], pca={"variance": 0.9})
    modules = list_imported_modules(tmp_path, "plan", config)
    assert "runoff_cli.execution.plan" in modules
    assert "numba" not in modules
    assert "matplotlib" not in modules


@pytest.mark.parametrize("model", ["mlr", "hybrid"])
def test_predict_with_a_saved_model_does_not_import_sklearn(write_config, tmp_path, model):
    results = run_config(write_config(models=[model]), tmp_path)
    modules = list_imported_modules(tmp_path, "predict", results.path, "river.csv")
    assert "runoff_cli.forecast.predict" in modules
    assert "sklearn" not in modules


@pytest.mark.skipif(os.name == "nt", reason="it needs process groups")
def test_sigint_during_worker_startup_prints_one_line(study, tmp_path):
    command = [sys.executable, "-m", "runoff_cli", "run", study, "--out", tmp_path, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        list_children = psutil.Process(process.pid).children
        wait_until(lambda: len(list_children()) >= 4)  # two of them are loky's and Python's resource trackers
        time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[1].strip() == "Stopped. The same command resumes where it left off."
    assert process.returncode == 130


def test_worker_is_not_restarted_when_its_memory_grows():
    def allocate_memory():
        sys.large_array = np.ones(50_000_000)
        time.sleep(1.1)  # loky checks the memory once per second
        return os.getpid()

    with WorkerPool(2) as pool:
        assert pool.submit_call(allocate_memory).result() == pool.submit_call(os.getpid).result()


def test_worker_started_after_joblib_import_uses_our_loky():
    script = (
        "import loky, joblib, psutil; from runoff_cli.runtime.worker_pool import WorkerPool\n"
        "with WorkerPool(2) as pool: print(pool.submit_call(lambda: psutil.Process().cmdline()).result())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "loky" in printed
    assert "joblib" not in printed

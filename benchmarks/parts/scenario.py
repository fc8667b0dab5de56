"""Strict scenario 4 with both GTO models as a whole process, against `benchmarks.peer_pipeline`."""

import json
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import runoff_cli
from benchmarks.harness import REPOSITORY, Comparison
from benchmarks.processes import RUNOFF, time_process
from benchmarks.synthetic import generate_ouahrane_record

WORKLOAD = "Strict scenario 4 with both GTO models, 11 series of 552 months, whole process"
PEER = "PyEMD, mealpy and scikit-learn"
# The seed of GTO alone changes a test NSE by about this much.
NSE_TOLERANCE = 0.1


def measure_speed() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as directory:
        generate_ouahrane_record().to_csv(file := Path(directory, "record.csv"))
        command = (*RUNOFF, "run", REPOSITORY / "configs" / "ouahrane_s4.yaml", "--data", file, "--target", "q_mm")
        command += ("--set", "protocols=null", "--set", "models=[knn_gto, lssvm_gto]", "--out", directory)
        seconds = min(time_process(*command, "--jobs", 1, "--no-report", "--fresh", "-q").seconds for _ in range(2))
        scores = runoff_cli.open_run(Path(directory, "ouahrane_s4")).ranking.set_index("model")["nse"]
        if not find_spec("mealpy"):
            yield Comparison(WORKLOAD, PEER, 10, seconds, None)
            return
        peer = time_process(sys.executable, "-m", "benchmarks.peer_pipeline", file)
    peer_scores = json.loads(peer.output)
    agreement = "; ".join(f"{name} {scores[name]:.2f} against {nse:.2f}" for name, nse in peer_scores.items())
    agrees = all(scores[name] > nse - NSE_TOLERANCE for name, nse in peer_scores.items())
    yield Comparison(WORKLOAD, PEER, 10, seconds, peer.seconds, f"Test NSE: {agreement}", agrees)

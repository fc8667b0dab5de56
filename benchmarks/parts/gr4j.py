"""GR4J against grsuite on the Leaf River. Run as a module, it prints the flows that the tests expect."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from inspect import unwrap

import numpy as np
import pandas as pd
lazy import grsuite

from benchmarks.harness import REPOSITORY, Comparison, time_call
from runoff_cli.features.inputs import WeatherVariable
from runoff_cli.models.conceptual.columns import PET, RAIN
from runoff_cli.models.conceptual.forcing_arrays import ForcingArrays, build_weather_table
from runoff_cli.models.conceptual.gr import build_gr_parameters, build_gr_space, calibrate_gr, simulate_gr_flow
from runoff_cli.models.forcing import Forcing

WARM_UP_DAYS = 365
PARAMETERS = {"x1": 250.0, "x2": -0.8, "x3": 40.0, "x4": 3.3}
FLOW_TOLERANCE = 1e-5  # mm/day


def read_leaf_record() -> pd.DataFrame:
    return pd.read_csv(REPOSITORY / "data" / "leaf.csv", parse_dates=["date"], index_col="date")


def to_forcing(record: pd.DataFrame) -> Forcing:
    """Convert a daily record to model forcing without temperature."""
    rain, pet = (record[name].to_numpy() for name in ("precip_mm", "pet_mm"))
    return Forcing(
        dates=record.index.to_numpy(),
        step="daily",
        precipitation=WeatherVariable(rain, rain),
        pet=WeatherVariable(pet, pet),
        temperature=None,
        flow=None,
        mm_per_unit=np.ones(len(record)),
        latitude=None,
    )


class PeerModel:
    """A grsuite model. Its inputs are prepared outside the timed calls, as runoff's are."""

    def __init__(self, model: str, dates: np.ndarray, rain: np.ndarray, pet: np.ndarray, warm_up: int) -> None:
        steps = np.arange(len(dates))
        self.model = model
        self.inputs = grsuite.InputsModel(dates, rain, pet)
        self.options = grsuite.RunOptions(self.inputs, model, steps[warm_up:], steps[:warm_up])

    def simulate_flow(self, parameters: list[float]) -> np.ndarray:
        return grsuite.run_model(self.inputs, self.options, np.array(parameters), self.model)["Qsim"]

    def calibrate_parameters(self, observed: np.ndarray) -> np.ndarray:
        criterion, search = grsuite.InputsCrit("NSE", observed), grsuite.CalibOptions(self.model)
        return grsuite.calibration_michel(self.inputs, self.options, criterion, search, verbose=False).param_final_r


def measure_speed() -> Iterator[Comparison]:
    record = read_leaf_record()
    forcing, observed = to_forcing(record), record["q_mm"].to_numpy()[WARM_UP_DAYS:]
    weather, space = build_weather_table(forcing), build_gr_space(forcing)
    arrays = ForcingArrays(weather[:WARM_UP_DAYS], weather[WARM_UP_DAYS:], weather[WARM_UP_DAYS:], lead=0)
    parameters = build_gr_parameters("daily", **PARAMETERS)
    calibrate = partial(unwrap(calibrate_gr), space, "daily")  # unwrap bypasses the memoization

    simulation, calibration = (f"GR4J {task}, 31 daily years" for task in ("simulation", "calibration"))
    simulation_seconds, flow = time_call(lambda: simulate_gr_flow(parameters, "daily", arrays), repeats=200)
    calibration_seconds, calibrated = time_call(lambda: calibrate(arrays.warm_up, arrays.observed, observed))
    if find_spec("grsuite") is None:
        yield Comparison(simulation, "grsuite", 1, simulation_seconds, None)
        yield Comparison(calibration, "grsuite", 2, calibration_seconds, None)
        return

    peer = PeerModel("GR4J", forcing.dates, weather[:, RAIN].copy(), weather[:, PET].copy(), WARM_UP_DAYS)
    peer_seconds, peer_flow = time_call(lambda: peer.simulate_flow(list(PARAMETERS.values())), repeats=200)
    difference = float(np.abs(flow - peer_flow).max())
    agreement = f"flows differ by at most {difference:.0e} mm a day"
    yield Comparison(simulation, "grsuite", 1, simulation_seconds, peer_seconds, agreement, difference < FLOW_TOLERANCE)

    peer_seconds, peer_calibrated = time_call(lambda: peer.calibrate_parameters(observed))
    nse, peer_nse = (
        float(1 - np.nanmean((simulated - observed) ** 2) / np.nanvar(observed))
        for simulated in (simulate_gr_flow(calibrated, "daily", arrays), peer.simulate_flow(list(peer_calibrated)))
    )
    agreement = f"NSE {nse:.5f}, against {peer_nse:.5f}"
    yield Comparison(calibration, "grsuite", 2, calibration_seconds, peer_seconds, agreement, nse >= peer_nse - 1e-5)


def print_oracle() -> None:
    """Print grsuite's flows for the first 360 rows of rain and PET, as days, hours (x 0.2) and months (x 30)."""
    rain, pet = (read_leaf_record()[name].to_numpy()[:360] for name in ("precip_mm", "pet_mm"))
    for model, unit, scale, parameters in (
        ("GR4J", "D", 1, [250, -0.8, 40, 3.3]),
        ("GR4J", "D", 1, [30, 2.5, 300, 0.6]),
        ("GR4H", "h", 0.2, [150, -0.3, 30, 7.5]),
        ("GR2M", "M", 30, [400, 0.85]),
    ):
        dates = np.datetime64("2001-01-01", unit) + np.arange(360)
        peer = PeerModel(model, dates, scale * rain, scale * pet, warm_up=60)
        flows = ", ".join(f"{flow:.8g}" for flow in peer.simulate_flow(parameters)[::70])
        print(f"grsuite {grsuite.__version__} {model} {parameters}: [{flows}]")


if __name__ == "__main__":
    print_oracle()

"""Roles come from column names or from the user: snowfall, air temperature, PET, and the command-line options."""

from pathlib import Path

import numpy as np
import pytest

from runoff_cli import api
from runoff_cli.config.load import load_scenario
from runoff_cli.data.continuation import extend_record
from runoff_cli.data.source import DataSource
from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from tests.builders import REPOSITORY, load_sample

FULDA = load_sample("fulda")[:"1982"]
TOTAL, TEMPERATURE, FLOW = FULDA["precip_mm"], FULDA["tmean_c"], FULDA[["q_m3s"]]
SNOW = TOTAL.where(TEMPERATURE < 2, 0)
RAIN = TOTAL - SNOW
SIMULATE = ("simulate", "river.csv", "--area", "200", "--latitude", "50", "--no-report")


@pytest.mark.parametrize("names", [("rainfall (mm)", "snowfall (mm)"), ("Pluie", "Neige"), ("rain_sum", "snow_mm")])
@pytest.mark.parametrize("step", ["daily", "monthly"])
def test_snowfall_is_added_to_rain(read_record, names, step):
    record = read_record(FLOW.assign(**dict(zip(names, (RAIN, SNOW.where(SNOW > 0)), strict=True))), step=step)
    np.testing.assert_allclose(record.rain, TOTAL.resample({"daily": "D", "monthly": "MS"}[step]).sum())
    assert record.inputs == (record.precipitation,)


@pytest.mark.parametrize("parts", [{"snowfall_sum": SNOW}, {"rain_sum": RAIN}, {"rain": RAIN, "snow (cm)": SNOW}])
def test_nothing_is_added_to_a_total(read_record, parts):
    np.testing.assert_array_equal(read_record(FLOW.assign(**parts, precipitation_sum=TOTAL)).rain, TOTAL)


@pytest.mark.parametrize(
    ("rain", "name", "snow"),
    [(RAIN, "snowfall (cm)", SNOW), (TOTAL, "snowfall", SNOW), (RAIN, "snow", SNOW.rolling(40, 1).sum())],
    ids=["depth", "included", "snowpack"],
)
def test_ambiguous_snow_is_rejected_until_declared(read_record, rain, name, snow):
    frame = FLOW.assign(rain=rain, **{name: snow})
    with pytest.raises(UserError, match=r"data\.snowfall or --snowfall"):
        read_record(frame)
    np.testing.assert_allclose(read_record(frame, snowfall="").rain, rain)
    np.testing.assert_allclose(read_record(frame, snowfall=name, units={name: "mm"}).rain, rain + snow)


def test_new_rows_need_and_add_snowfall(read_record, tmp_path):
    saved, path = read_record(FLOW.assign(rain=RAIN, snowfall=SNOW)), tmp_path / "new.csv"
    source = DataSource(path=str(path), target="q_m3s")
    path.write_text("date,rain,snowfall,q_m3s\n1983-01-01,1,4,20\n1983-01-02,2,,20\n")
    assert extend_record(saved, [read_table(str(path), source)], source)[0].rain[-2:].tolist() == [5, 2]
    path.write_text("date,rain,q_m3s\n1983-01-01,1,20\n1983-01-02,2,20\n")
    with pytest.raises(UserError, match='no column "snowfall"'):
        extend_record(saved, [read_table(str(path), source)], source)


@pytest.mark.parametrize(
    "name", ["temp. vode (°C)", "temp. agua", "Wassertemperatur", "Température de l'eau", "T_water", "stream_tmax"]
)
def test_water_temperature_is_neither_role_nor_input(read_record, name):
    record = read_record(FLOW.assign(rain=TOTAL, **{name: TEMPERATURE.clip(0)}))
    assert (record.temperature, record.inputs, record.unused_columns) == (None, ("rain",), (name,))


def test_reference_pet_is_preferred_to_reanalysis(read_record):
    names = ["potential_evaporation_sum_ERA5_LAND", "potential_evaporation_sum_FAO_PENMAN_MONTEITH"]
    pet = TEMPERATURE.clip(1) / 5
    assert read_record(FLOW.assign(**dict(zip(names, (2 * pet, pet), strict=True)))).pet == names[1]


@pytest.mark.parametrize("names", [("q_m3s", "nala", "upper"), ("S1", "S2", "S3"), ("Q", "ckhs", "qceq")])
def test_other_gauges_and_flags_are_not_rain(read_record, names):
    record = read_record(FLOW.assign(a=TOTAL, b=TOTAL * 2).set_axis(names, axis=1), target=names[0])
    assert (record.precipitation, record.inputs, record.unused_columns) == (None, (), names[1:])


def test_ouahrane_uses_the_columns_of_its_paper(tmp_path):
    rng = np.random.default_rng(0)
    weather = {f"S{number}": TOTAL * rng.uniform(0.7, 1.3, len(TOTAL)) for number in range(1, 7)}
    weather |= {f"{name} (°C)": TEMPERATURE + offset for name, offset in (("Tmin", -4), ("Tmean", 0), ("Tmax", 4))}
    weather |= {"RHmean (%)": 70 - TEMPERATURE, "WS (m/s)": rng.uniform(1, 5, len(TOTAL))}
    FLOW.assign(**weather).to_csv(tmp_path / "wadi.csv")
    overrides = api.Overrides(data=[str(tmp_path / "wadi.csv")])
    scenario = load_scenario(REPOSITORY / "configs" / "ouahrane_s1.yaml", overrides)
    assert api.check(config=scenario).data.inputs == tuple(weather)


def test_simulate_asks_for_rain_and_accepts_role_options(runoff):
    FLOW.assign(a=RAIN, b=SNOW, c=TEMPERATURE).drop(columns="q_m3s").to_csv("river.csv")
    with pytest.raises(UserError, match="Set --precipitation to one of a, b, c"):
        api.simulate("river.csv", area=200, latitude=50)
    output = runoff(*SIMULATE, "--precipitation", "a", "--snowfall", "b", "--temperature", "c").stdout
    assert "Rain: a plus b. PET: by Oudin. Temperature: c." in output


def test_init_writes_role_options_and_comments_out_other_columns(runoff):
    FLOW.assign(a=TOTAL, b=TOTAL * 1.2, pet=TEMPERATURE.clip(1) / 5, release=TEMPERATURE + 30).to_csv("river.csv")
    options = ("--precipitation", "a", "--precipitation", "b", "--pet", "")
    assert "precipitation: mean of a, b; PET: none" in runoff("check", "river.csv", *options).stdout
    assert '"release"' in runoff("init", "river.csv", *options).stderr
    scenario = load_scenario("river.yaml")
    assert (scenario.data.precipitation, scenario.data.pet) == (["a", "b"], "")
    assert scenario.inputs == ("precipitation", "pet")
    assert "\n# inputs: [precipitation, pet, release]" in Path("river.yaml").read_text()


def test_forecast_adds_snowfall_although_neither_part_is_an_input(runoff, write_config):
    frame = FLOW.assign(rain=RAIN, snowfall=SNOW)
    keys = {"leads": 1, "future_inputs": ["precipitation"], "data": {"target": "q_m3s"}}
    runoff("run", write_config(frame[:-1], **keys), "--no-report")
    results, weather = "results/trial", frame[-1:].drop(columns="q_m3s")
    as_rain, as_both = (
        api.predict(results, frame[-3:-1], forecast=weather.assign(rain=rain, snowfall=9 - rain)).table["simulated"]
        for rain in (9, 4)
    )
    np.testing.assert_allclose(as_rain, as_both)

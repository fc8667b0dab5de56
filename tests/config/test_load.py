import pytest

from runoff_cli.config.load import Overrides, load_scenario
from runoff_cli.config.yaml_text import dump_yaml, parse_yaml
from runoff_cli.errors import UserError
from tests.builders import REPOSITORY, SMALL_GRIDS, make_river, make_scenario

BASE_CONFIG = "data: {path: river.csv, target: q_mm}\nmodels: {mlr: {}}\n"


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, *settings, **overrides):
        (tmp_path / "base.yaml").write_text(BASE_CONFIG)
        (tmp_path / "mine.yaml").write_text(text)
        return load_scenario(tmp_path / "mine.yaml", Overrides(settings, **overrides))

    return write_and_load


def test_yaml_scalars_are_not_implicitly_converted():
    text = "[1:3, 1e-3, 01022500, NO, on, 2015-01-01, 1_000, 0x1F, 12, -1.5, true, null]"
    expected = ["1:3", 0.001, "01022500", "NO", "on", "2015-01-01", "1_000", "0x1F", 12, -1.5, True, None]
    assert parse_yaml(text, "test.yaml") == expected
    assert parse_yaml(dump_yaml([*expected, "1e-3", "12", "true"]), "test.yaml") == [*expected, "1e-3", "12", "true"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0..3", (0, 1, 2, 3)), ("1:3", (1, 2, 3)), ("[12, 0..1]", (0, 1, 12)), ("2", (2,)), ("{a: 0..1}", {"a": (0, 1)})],
)
def test_lags_accept_integers_ranges_lists_and_mappings(load_text, text, expected):
    assert load_text(f"{BASE_CONFIG}lags: {text}").lags == expected


def test_extends_merges_mappings_but_replaces_four_sections(tmp_path, load_text):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "parent.yaml").write_text(
        "name: parent\ndata: {path: a.csv, target: q, area_km2: 5}\nsplit: {train: 0.7}\npca: {variance: 0.9}\n"
        "emd: {max_num_imf: 3, window: 99}\nmodels: {mlr: {}}\nr_threshold: 0.1\nseed: 4"
    )
    loaded = load_text(
        "extends: shared/parent.yaml\ndata: {target: flow}\nsplit: {test_from: 2001}\npca: {components: 3}\n"
        "emd: {max_num_imf: 5}\nmodels: {knn: }\nr_threshold: null\nseed: null"
    )
    assert (loaded.name, loaded.data.path) == ("mine", str(tmp_path / "shared" / "a.csv"))
    assert (loaded.data.target, loaded.data.area_km2) == ("flow", 5)
    assert (loaded.emd.max_num_imf, loaded.emd.window) == (5, 99)
    assert (loaded.split.train, loaded.split.test_from.year, loaded.pca.variance) == (None, 2001, None)
    assert (loaded.models, loaded.r_threshold, loaded.seed) == ({"knn": {}}, None, 0)


def test_set_option_replaces_only_the_named_node(load_text):
    text = "extends: base.yaml\nemd: {max_num_imf: 3, window: 99}"
    loaded = load_text(text, "emd={max_num_imf: 2}", "models.knn.k=[1, 2]", "target_lags=1:3")
    assert (loaded.emd.window, loaded.models, loaded.target_lags) == (360, {"mlr": {}, "knn": {"k": [1, 2]}}, (1, 2, 3))


def test_data_override_inherits_only_the_step(tmp_path):
    make_river(400, "daily").rename(columns={"q_mm": "Q"}).to_csv(tmp_path / "mine.csv")
    overrides = Overrides(data=[str(tmp_path / "mine.csv")], target="Q")
    data = load_scenario(REPOSITORY / "configs" / "ouahrane_s4.yaml", overrides).data
    assert (data.step, data.precipitation, data.temperature) == ("monthly", "rain_mm", "tmean_c")
    assert not any([data.note, data.area_km2, data.latitude, data.pet, data.target_unit])


def test_scenario_round_trips_through_yaml():
    original = make_scenario(
        models=SMALL_GRIDS, lags={"a": "0..2"}, split={"test_from": "2001-03"}, pca=True, emd={"max_num_imf": 2}
    )
    reloaded = load_scenario(parse_yaml(dump_yaml(original.to_config()), "test.yaml"))
    assert reloaded.model_dump() == original.model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {lsvm: {}}", 'mine.yaml: models.lsvm: unknown model. Did you mean "lssvm"?'),
        ("lag: 3", 'mine.yaml: lag: unknown key. Did you mean "lags"?'),
        ("data: {targt: q}", 'data.targt: unknown key. Did you mean "target"?'),
        ("protocols: {mine: {splt: random}}", 'protocols.mine.splt: unknown key. Did you mean "split"?'),
        ("models: {lssvm: {gama: 1}}", 'models.lssvm.gama: unknown parameter. Did you mean "gamma"?'),
        ("models: {knn: {k: [3, 0]}}", "models.knn.k: invalid value 0. Input should be greater than 0"),
        ("models: {knn: {k: []}}", "models.knn.k: cannot be searched"),
        ("models: {knn_gto: {population: [5, 6]}}", "models.knn_gto.population: cannot be searched"),
        ("models: {}", "expected at least one model"),
        ("models: {persistence: {}}", "models.persistence: requires past flow"),
        (f"models: {{lssvm: {{gamma: {list(range(1, 200))}, sigma: {list(range(1, 200))}}}}}", "exceeds the limit"),
        ("target_lags: 0..2", "target_lags: lag 0 is the value to be predicted"),
        ("lags: -1", "lags: -1 is not a non-negative integer"),
        ("lags: {a: 5..2}", "lags.a: the range 5..2 is descending"),
        ("lags: 0..99999999", "exceeds the limit"),
        ("split: {train: 70}", "split.train: invalid value 70"),
        ("split: {train: 0.5, test_from: 2001-01-01}", "Remove one"),
        ("split: {test_from: 01/02/2003}", "year-month-day"),
        ("emd: 4", "emd: expected a mapping, got 4"),
        ("protocols: {strict: {split: random}}", "protocols.strict: this name is reserved"),
        ("name: ../outside", "is not a valid directory name"),
        ("seed: 1\nseed: 2", 'line 3: duplicate key "seed"'),
        ("lags: [1", "mine.yaml, line 2"),
        ("lags: " + "[" * 5000, "nested more than"),
        ("lags: &loop [*loop]", "recursive alias"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "values"),
    ],
    ids=lambda text: text[:30],
)
def test_config_error_names_the_key_and_the_cause(load_text, text, message):
    with pytest.raises(UserError) as error:
        load_text(f"extends: base.yaml\n{text}")
    assert message in str(error.value)


def test_config_error_names_the_file_or_option_that_set_the_key(load_text, tmp_path):
    (tmp_path / "parent.yaml").write_text(f"{BASE_CONFIG}sead: 1")
    with pytest.raises(UserError, match=r"parent\.yaml: sead"):
        load_text("extends: parent.yaml")
    with pytest.raises(UserError, match=r"^--set seed=many: seed"):
        load_text(BASE_CONFIG, "seed=many")
    with pytest.raises(UserError, match="is circular"):
        load_text("extends: mine.yaml")

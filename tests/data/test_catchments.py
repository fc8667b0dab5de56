"""Discovery of catchments from paths, globs, site columns and attributes."""

import pickle

import pytest

from runoff_cli.data import catchments
from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.source import DataSource
from runoff_cli.data.source_inference import infer_source
from runoff_cli.errors import UserError

SINGLE_SITE_CSV = "date,rain,q\n2000-01-01,1,2\n2000-01-02,0,3\n"
MULTI_SITE_CSV = "station,date,rain,q\n012,2000-01-01,1,2\n007,2000-01-01,1,4\n012,2000-01-02,0,3\n007,2000-01-02,0,5\n"


@pytest.fixture
def write_catchments(tmp_path):
    directory = tmp_path / "study [2]"

    def write_and_find(files, **section):
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(content)
        return find_catchments(DataSource(target="q", **DataSource.resolve_paths(section, directory)))

    return write_and_find


def list_names(catchment_list):
    return [catchment.name for catchment in catchment_list]


def test_glob_gives_one_catchment_per_file_without_parsing(write_catchments):
    files = {
        "b.csv": "broken",
        "01.csv": SINGLE_SITE_CSV,
        "~$01.csv": "",
        "areas.csv": "id;Area (km²);lat\n1;12,5;-36,2\n",
    }
    first, second = write_catchments(files, path="*.csv", attributes="areas.csv", area_km2=99)
    assert (first.name, second.name, second.source.area_km2) == ("01", "b", 99)
    record = load_record(pickle.loads(pickle.dumps(first)))
    assert (record.area_km2, record.latitude) == (12.5, -36.2)


def test_path_list_is_one_catchment_and_site_selects_from_glob(write_catchments):
    files = {"a.csv": SINGLE_SITE_CSV, "b.csv": SINGLE_SITE_CSV}
    assert list_names(write_catchments(files, path=["b.csv", "a.csv"])) == ["b"]
    assert list_names(write_catchments(files, path="*.csv", site="b")) == ["b"]
    assert list_names(write_catchments({"sub/a.csv": SINGLE_SITE_CSV}, path="sub/*.csv", site="a")) == ["a"]


def test_multi_site_file_is_parsed_once(write_catchments, monkeypatch):
    calls, read_table = [], catchments.read_table
    monkeypatch.setattr(catchments, "read_table", lambda *args: calls.append(args) or read_table(*args))
    site_catchments = write_catchments({"all.csv": MULTI_SITE_CSV}, path="all.csv", site_column="Station")
    flows = {catchment.name: load_record(catchment).flow.tolist() for catchment in site_catchments}
    assert flows == {"007": [4, 5], "012": [2, 3]}
    assert len(calls) == 1


def test_file_without_sites_is_joined_to_each_site(write_catchments):
    files = {"all.csv": MULTI_SITE_CSV, "weather.csv": "date,tmean\n2000-01-01,7\n2000-01-02,8\n"}
    (catchment,) = write_catchments(files, path=list(files), site="012")
    assert load_record(catchment).frame.iloc[0].to_dict() == {"rain": 1, "q": 2, "tmean": 7}


def test_attribute_columns_may_be_in_any_order(write_catchments):
    files = {"all.csv": MULTI_SITE_CSV, "a.csv": "latitude,area_km2,gauge\n50,7,012\n51,12,007\n"}
    site_catchments = write_catchments(files, path="all.csv", site_column="station", attributes="a.csv")
    assert {catchment.name: catchment.source.area_km2 for catchment in site_catchments} == {"007": 12, "012": 7}


def test_digest_depends_only_on_its_own_catchment(write_catchments):
    def compute_digests(content, area):
        files = {"all.csv": content, "a.csv": f"name,area_km2\n007,{area}\n012,5\n"}
        site_catchments = write_catchments(files, path="all.csv", site_column="station", attributes="a.csv")
        return [catchment.compute_digest() for catchment in site_catchments]

    before = compute_digests(MULTI_SITE_CSV, 1)
    for after in (compute_digests(MULTI_SITE_CSV.replace(",5", ",6"), 1), compute_digests(MULTI_SITE_CSV, 2)):
        assert (after[0] != before[0], after[1] == before[1]) == (True, True)
    contents = (SINGLE_SITE_CSV, SINGLE_SITE_CSV, SINGLE_SITE_CSV + "\n")
    assert len({write_catchments({"r.csv": text}, path="r.csv")[0].compute_digest() for text in contents}) == 2


@pytest.mark.parametrize(
    ("files", "section", "message"),
    [
        ({"a/x.csv": SINGLE_SITE_CSV, "b/X.csv": SINGLE_SITE_CSV}, {"path": "*/*.csv"}, "two catchments are named"),
        ({"a.csv": SINGLE_SITE_CSV}, {"path": "*.txt"}, "no file matches"),
        ({"river.csv": SINGLE_SITE_CSV}, {"path": "rivr.csv"}, 'no such file. Did you mean "river.csv"'),
        ({"a/x.csv": SINGLE_SITE_CSV}, {"path": "a"}, "is a directory"),
        ({"a.csv": MULTI_SITE_CSV}, {"path": "a.csv"}, "holds 2 sites"),
        ({"a.csv": MULTI_SITE_CSV}, {"path": "a.csv", "site_column": "staton"}, 'Did you mean "station"'),
        ({"a.csv": MULTI_SITE_CSV}, {"path": "a.csv", "site": "013"}, 'no site "013"'),
        (
            {"a.csv": SINGLE_SITE_CSV, "t.csv": "name,area_km2\nz,1\n"},
            {"path": "a.csv", "attributes": "t.csv"},
            "no row",
        ),
        (
            {"a.csv": SINGLE_SITE_CSV, "t.csv": "name,latitude\na,91\n"},
            {"path": "a.csv", "attributes": "t.csv"},
            "line 2",
        ),
    ],
)
def test_invalid_source_raises_specific_error(write_catchments, files, section, message):
    with pytest.raises(UserError, match=message):
        load_record(write_catchments(files, **section)[0])


def test_resolve_paths_leaves_wrong_types_unchanged(tmp_path):
    section = {"path": ["a.csv", 3], "attributes": None, "thiessen": {"outline": "../o.json"}}
    assert DataSource.resolve_paths(section, tmp_path / "configs") == {
        "path": [str(tmp_path / "configs" / "a.csv"), 3],
        "attributes": None,
        "thiessen": {"outline": str(tmp_path / "o.json")},
    }


def test_infer_source_skips_unreadable_file_and_finds_site_column(tmp_path):
    (tmp_path / "a.csv").write_text("broken")
    (tmp_path / "b.csv").write_text(MULTI_SITE_CSV)
    source = infer_source([str(tmp_path / "*.csv")], "Q")
    assert (source.target, source.precipitation, source.site_column) == ("q", "rain", "station")

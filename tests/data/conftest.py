import pytest

from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.requirements import RecordRequirements
from runoff_cli.data.source import DataSource


@pytest.fixture
def read_record(tmp_path):
    """Return a function that writes a frame to river.csv and loads its record with the given `data:` keys."""

    def write_and_load(frame, requirements=None, **keys):
        frame.to_csv(tmp_path / "river.csv")
        source = DataSource(**{"path": str(tmp_path / "river.csv"), "target": "q_m3s"} | keys)
        return load_record(find_catchments(source)[0], requirements or RecordRequirements())

    return write_and_load

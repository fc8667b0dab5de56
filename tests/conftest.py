import pytest
from typer.testing import CliRunner

from runoff_cli.cli.app import app
from runoff_cli.config.yaml_text import dump_yaml
from tests import builders


@pytest.fixture
def runoff(tmp_path, monkeypatch):
    """Return a function that runs the CLI in an empty directory, asserts its exit status and re-raises crashes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # parallel test workers use the other cores

    def invoke_cli(*arguments, status=0):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke_cli


@pytest.fixture
def write_config(tmp_path):
    """Return a function that writes river.csv and a config for it, and returns the config's path."""

    def write_files(frame=None, file_name="trial.yaml", **keys):
        (builders.make_river() if frame is None else frame).to_csv(tmp_path / "river.csv")
        (tmp_path / file_name).write_text(dump_yaml(builders.make_config(**keys)))
        return tmp_path / file_name

    return write_files

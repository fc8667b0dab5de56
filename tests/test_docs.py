"""The manual's commands and examples run, its links resolve, and its generated references match the code."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import runoff_cli
from docs.generate import generate_files
from runoff_cli import api
from runoff_cli.cli.app import app
from tests.builders import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def extract_code_blocks(page, *languages):
    matches = re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in matches if language in languages]


def write_example_files(directory, page, *languages):
    """Write each code block to the file that the comment on its first line names."""
    for text in extract_code_blocks(page, *languages):
        (directory / text.split()[1]).write_text(text)


def extract_commands(page):
    lines = [line for block in extract_code_blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("runoff ")]


def test_guide_commands_run_in_order(runoff, tmp_path):
    write_example_files(tmp_path, "docs/guide.md", "csv", "yaml")
    outputs = {arguments[0]: runoff(*arguments).stdout for arguments in extract_commands("docs/guide.md")}
    assert all(f"1989-01-0{day}" in outputs["predict"] for day in (3, 4, 5))
    assert "theirs" in outputs["audit"]


def test_ungauged_examples_run(runoff, tmp_path):
    runoff("init", "--example")
    write_example_files(tmp_path, "docs/ungauged.md", "csv")
    outputs = [runoff(*arguments, "--no-report").stdout for arguments in extract_commands("docs/ungauged.md")]
    assert "4 days with a gauging" in outputs[1]
    assert "temperature +2" in outputs[-1]


def test_methods_examples_run(runoff, tmp_path):
    runoff("init", "--example")
    write_example_files(tmp_path, "docs/methods.md", "python", "yaml")
    for arguments in extract_commands("docs/methods.md"):
        runoff(*arguments, "--no-report")
    assert "random search" in runoff("run", "regressors.yaml", "searches.yaml", "--no-report").stdout


def test_python_examples_run(runoff, capsys):
    runoff("init", "--example")
    exec("\n".join(extract_code_blocks("docs/python.md", "python")), {})
    assert "1989-01-02" in capsys.readouterr().out


def test_api_docstring_examples_pass(runoff):
    runoff("init", "--example")
    source = "\n\n".join(path.read_text() for path in sorted(Path(api.__file__).parent.glob("*.py")))
    examples = doctest.DocTestParser().get_doctest(source.replace('"""', ""), vars(api).copy(), "api", None, 0)
    assert len(examples.examples) > len(runoff_cli.__all__)
    assert not doctest.DocTestRunner().run(examples).failed


def test_extension_examples_are_discovered_from_one_file_each(write_config, tmp_path):
    shutil.copytree(REPOSITORY / "runoff_cli", tmp_path / "runoff_cli", ignore=shutil.ignore_patterns("__pycache__"))
    for text in extract_code_blocks("docs/extending.md", "python"):
        if text.startswith("# runoff_cli/"):
            (tmp_path / text.split()[1]).write_text(text)
    config = write_config(
        models={"ridge": {"search": "shrink", "population": 3, "iterations": 4}},
        decomposition={"method": "running_means", "modes": 2},
        protocols={"strict": {}, "backwards": {"split": "backwards"}},
    )

    def run_copy(*arguments):
        command = [sys.executable, "-m", "runoff_cli", *arguments, "--no-report"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, text=True)

    stdout = run_copy("run", config).stdout
    assert "Recommended model: ridge" in stdout
    assert "backwards leaks: split=backwards" in stdout
    assert "rain_mm.band2(t)" in (tmp_path / "results/trial/features.csv").read_text()
    assert "Fitting" not in run_copy("predict", "results/trial", "river.csv").stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_has_valid_commands_links_and_make_targets(page, monkeypatch):
    monkeypatch.setattr(api, "load_plugin", print)
    group, text = typer.main.get_command(app), page.read_text()
    for name, *arguments in extract_commands(page):
        assert name.startswith("--") or group.commands[name].make_context(name, arguments)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for target in re.findall(r"(?:`|^)make (\w+)", text, re.MULTILINE):
        assert f"\n{target}:" in (REPOSITORY / "Makefile").read_text()


def test_generated_references_are_up_to_date():
    def normalize_content(path, text):
        # The layout of a JSON Schema depends on pydantic's version, so only keys and descriptions are compared.
        return set(re.findall(r'"\w+": \{|"description": .*"', text)) if path.suffix == ".json" else text

    stale_files = [
        path.name
        for path, text in generate_files().items()
        if normalize_content(path, path.read_text()) != normalize_content(path, text)
    ]
    assert not stale_files, "run `make docs`"

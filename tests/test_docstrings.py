"""Ruff checks a docstring's sections if they are present. These tests require them of public functions."""

import ast

import pytest

from runoff_cli.cli.app import app
from tests.builders import REPOSITORY

PACKAGE = REPOSITORY / "runoff_cli"
COMMANDS = {command.callback.__name__ for command in app.registered_commands}


def iter_public_functions(body):
    for node in body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            yield from iter_public_functions(node.body)
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield node


def find_missing_sections(function):
    decorators = {ast.unparse(node) for node in function.decorator_list}
    if decorators & {"override", "property", "cached_property"}:
        return []
    nodes = list(ast.walk(function))
    is_required = {
        "Parameters": any(
            node.arg not in ("self", "cls") for node in ast.walk(function.args) if isinstance(node, ast.arg)
        ),
        "Returns|Yields": function.returns is not None and ast.unparse(function.returns) not in ("None", "NoReturn"),
        "Raises": any(isinstance(node, ast.Raise) and "NotImplementedError" not in ast.unparse(node) for node in nodes),
    }
    lines = (ast.get_docstring(function) or "").splitlines()
    return [name for name, required in is_required.items() if required and not set(name.split("|")) & set(lines)]


@pytest.mark.parametrize(
    "package", sorted(path.name for path in PACKAGE.glob("[!_]*") if path.suffix == ".py" or any(path.glob("*.py")))
)
def test_public_functions_document_parameters_results_and_errors(package):
    root = PACKAGE / package
    missing = {
        f"{path.relative_to(PACKAGE)}: {function.name}": sections
        for path in (root.rglob("*.py") if root.is_dir() else [root])
        for function in iter_public_functions(ast.parse(path.read_text()).body)
        # A command's docstring is its --help, and each of its options has a help text.
        if (sections := find_missing_sections(function)) and not (package == "cli" and function.name in COMMANDS)
    }
    assert not missing

"""Generate the config reference, the model reference and the JSON Schema from the code: `make docs`."""

import json
import re
from collections.abc import Iterator
from inspect import getdoc
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from benchmarks.publish import replace_block
from runoff_cli.config.scenario import Scenario
from runoff_cli.config.schema import generate_json_schema
from runoff_cli.config.validation_errors import find_section_type
from runoff_cli.models.registry import get_model_specs

DOCS_DIRECTORY = Path(__file__).parent


def _list_choices(annotation: Any) -> list[str]:
    """List the values of every `Literal` in `annotation`."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _list_choices(argument)]


def _iter_key_rows(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield a Markdown table row for each config key of `section` and of its subsections."""
    for name, field in section.model_fields.items():
        subsection, default = find_section_type(field.annotation), field.get_default(call_default_factory=True)
        is_blank = field.is_required() or subsection or default in (None, "", (), [], {})
        default_text = "" if is_blank else f"`{json.dumps(default)}`"
        choices = ", ".join(f"`{choice}`" for choice in _list_choices(field.annotation))
        description = f"{field.description} {f'One of {choices}.' if choices else ''}".strip().replace("|", r"\|")
        is_required = field.is_required() and name != "name"
        yield f"| `{prefix}{name}` | {'required' if is_required else default_text} | {description} |"
        if subsection:
            yield from _iter_key_rows(subsection, f"{prefix}{name}.{'NAME.' if name == 'protocols' else ''}")


def _iter_docstring_paragraphs(docstring: str) -> Iterator[str]:
    """Convert a NumPy-style class docstring to Markdown: `Parameters` becomes a list, and `Attributes` is omitted."""
    summary, *sections = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", docstring)
    yield summary
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Parameters":
            yield re.sub(r"^(\S.*)", r"- `\1`:", body, flags=re.MULTILINE).replace("`:\n    ", "`: ")
        elif title != "Attributes":
            yield body


def _iter_model_paragraphs() -> Iterator[str]:
    """Yield the Markdown paragraphs that describe each model."""
    documented_classes = set()
    for spec in (spec.import_estimator() for spec in get_model_specs().values()):
        yield f"### `{spec.name}`"
        yield f"{spec.summary}. Class `{spec.estimator.__name__}`; {', '.join(spec.steps)} steps."
        if spec.estimator not in documented_classes and spec.is_serializable:
            documented_classes.add(spec.estimator)
            yield from _iter_docstring_paragraphs(str(getdoc(spec.estimator)))
        if rows := [f"| `{name}` | {default} |" for name, default in spec.describe_defaults().items()]:
            yield "\n".join(["| Parameter | Default |", "|---|---|", *rows])
        if spec.max_tuning_rows:
            yield f"Tuning sees at most {spec.max_tuning_rows:,} rows, evenly spaced."


def generate_files() -> dict[Path, str]:
    """Return the up-to-date content of each generated file, by path."""
    config_page, models_page = DOCS_DIRECTORY / "config.md", DOCS_DIRECTORY / "models.md"
    key_table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *_iter_key_rows(Scenario)])
    return {
        config_page: replace_block(config_page.read_text(), "keys", key_table),
        models_page: replace_block(models_page.read_text(), "models", "\n\n".join(_iter_model_paragraphs())),
        DOCS_DIRECTORY / "scenario.schema.json": generate_json_schema(),
    }


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, newline="\n")

"""Conversion of pydantic's list of errors into one message about one config key."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from runoff_cli.config.fields import ConfigKeyError
from runoff_cli.config.scenario import Scenario
from runoff_cli.errors import suggest_name


def format_validation_error(error: ValidationError) -> tuple[list[str], str]:
    """Describe the most relevant of the errors in a scenario.

    Parameters
    ----------
    error
        The exception raised by validating a `Scenario`.

    Returns
    -------
    keys : list of str
        Path of the invalid key.
    message : str
        The cause and a hint for fixing it.
    """
    # A misspelt key is also reported as a missing key, and the misspelling is the cause.
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    keys = [part for part in map(str, detail["loc"]) if _is_config_key(part)]
    if (cause := detail.get("ctx", {}).get("error")) is not None:
        return [*keys, *cause.keys] if isinstance(cause, ConfigKeyError) else keys, str(cause)
    match detail["type"]:
        case "extra_forbidden":
            valid_keys = [*_get_section_type(keys[:-1]).model_fields, *(["extends"] if len(keys) == 1 else [])]
            return keys, f"unknown key. {suggest_name(keys[-1], valid_keys)}"
        case "missing":
            field = _get_section_type(keys[:-1]).model_fields.get(keys[-1])
            return keys, f"this required key is missing. Add it. {field.description if field else ''}".strip()
        case "model_type" if keys == ["split"] and detail["input"] == "random":
            return keys, "a random split is a protocol. Write `protocols: {shuffled: {split: random}}`."
        case "model_type":
            valid_keys = list(_get_section_type(keys).model_fields)
            return keys, f"expected a mapping, got {detail['input']!r}. Valid keys: {', '.join(valid_keys)}."
    return keys, f"invalid value {detail['input']!r}. {detail['msg']}."


def _is_config_key(part: str) -> bool:
    """Return False if `part` of an error's location is pydantic's label for a member of a union."""
    return bool(part.strip()) and "[" not in part and part not in ("str", "int", "float", "date", "datetime")


def _get_section_type(keys: Sequence[str]) -> type[BaseModel]:
    """Return the innermost section class on the key path `keys`."""
    section: type[BaseModel] = Scenario
    for key in keys:
        if key in section.model_fields:
            section = find_section_type(section.model_fields[key].annotation) or section
    return section


def find_section_type(annotation: Any) -> type[BaseModel] | None:
    """Find the section class in a field's annotation.

    Parameters
    ----------
    annotation
        A type annotation. Its arguments are searched too, so the section may be optional or a mapping's value.

    Returns
    -------
    type or None
        The first pydantic model in `annotation`, or None if there is none.
    """
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(find_section_type, get_args(annotation))), None)

"""Serialization of dataclasses as JSON and NumPy arrays, without pickle."""

import json
from collections.abc import Callable, Mapping
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

type ObjectFactory = Callable[[str, dict[str, Any], int], Any]


class StaleModelError(Exception):
    """A saved model that the current code would evaluate differently from the code that fitted it."""


class Serializable:
    """Base class of frozen dataclasses whose fields are scalars, strings, arrays, tuples, dicts or `Serializable`.

    A subclass declares its name in saved files: `class Linear(Serializable, saved_as="linear")`. A field is saved
    under its own name, unless it is declared with `field(metadata={"saved_as": ...})`. Classes and fields can
    therefore be renamed without changing the file format.

    Attributes
    ----------
    registry
        Every imported subclass, by its `saved_as`.
    saved_as
        Name of the class in saved files.
    revision
        Version of a fitted model's equations. Increment it when they change, so that older saved models are refitted.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    registry: ClassVar[dict[str, type[Serializable]]] = {}
    saved_as: ClassVar[str]
    revision: ClassVar[int]

    def __init_subclass__(cls, *, saved_as: str, revision: int = 1) -> None:
        cls.saved_as, cls.revision = saved_as, revision
        Serializable.registry[saved_as] = cls


def _get_saved_name(field: Field[Any]) -> str:
    return field.metadata.get("saved_as", field.name)


def encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Encode a value as JSON-compatible data.

    Parameters
    ----------
    value
        A `Serializable`, or any value that its fields may hold.
    arrays
        Dictionary to which the arrays in `value` are added, under generated names.

    Returns
    -------
    Any
        Nested lists, dicts and scalars, which refer to the arrays by name.
    """
    match value:
        case Serializable():
            content = {_get_saved_name(item): encode_value(getattr(value, item.name), arrays) for item in fields(value)}
            return {"kind": value.saved_as, "revision": value.revision, "fields": content}
        case np.ndarray():
            name = f"a{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        case Mapping():
            return {"items": [[key, encode_value(item, arrays)] for key, item in value.items()]}
        case tuple() | list():
            return [encode_value(item, arrays) for item in value]
        case np.generic():
            return value.item()
    return value


def build_object(kind: str, content: dict[str, Any], revision: int) -> Serializable:
    """Construct a `Serializable` from its saved fields.

    Parameters
    ----------
    kind
        The `saved_as` name of its class, which must already be imported.
    content
        Decoded field values, by saved name.
    revision
        Revision of the class when the object was saved.

    Returns
    -------
    Serializable
        The object.

    Raises
    ------
    StaleModelError
        If `revision` differs from the current revision of the class.
    """
    cls = Serializable.registry[kind]
    if revision != cls.revision:
        raise StaleModelError("its equations have changed since it was saved")
    field_names = {_get_saved_name(field): field.name for field in fields(cls)}  # type: ignore[arg-type]
    return cls(**{field_names[saved_name]: value for saved_name, value in content.items()})


def decode_value(encoded: Any, arrays: Mapping[str, np.ndarray], factory: ObjectFactory = build_object) -> Any:
    """Decode the result of `encode_value`.

    Parameters
    ----------
    encoded
        JSON-compatible data.
    arrays
        The arrays that `encoded` refers to, by name.
    factory
        Function that constructs each object, with the parameters of `build_object`.

    Returns
    -------
    Any
        The value, with every list as a tuple.
    """
    match encoded:
        case {"kind": kind, "fields": content}:
            decoded = {name: decode_value(item, arrays, factory) for name, item in content.items()}
            return factory(kind, decoded, encoded.get("revision", 1))
        case {"array": name}:
            return arrays[name]
        case {"items": items}:
            return {key: decode_value(item, arrays, factory) for key, item in items}
        case list():
            return tuple(decode_value(item, arrays, factory) for item in encoded)
    return encoded


def read_archive(path: Path, factory: ObjectFactory = build_object) -> Any:
    """Read a value from a NumPy archive.

    Parameters
    ----------
    path
        An `.npz` file of the value's arrays, with its encoded structure as JSON in the entry `form`.
    factory
        Function that constructs each object, with the parameters of `build_object`.

    Returns
    -------
    Any
        The decoded value.
    """
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return decode_value(json.loads(archive["form"].tobytes()), archive, factory)

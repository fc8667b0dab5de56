"""YAML parsing and serialisation without the implicit conversions of YAML 1.1.

`1:3`, `NO` and `01022500` remain strings, and `1e-3` is a float.
"""

import re
from typing import Any, ClassVar, override

import yaml

from runoff_cli.errors import UserError

MAX_CONFIG_BYTES = 1_000_000
MAX_NESTING_DEPTH = 20
MAX_NODES = 100_000

_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,17})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """A safe loader that limits depth and size, and rejects recursive aliases and duplicate keys."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self.depth = 0
        self.node_counts: dict[int, int] = {}  # size of each composed subtree, by the `id` of its root

    @override
    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING_DEPTH:
            raise _make_error(f"nested more than {MAX_NESTING_DEPTH} levels deep", "Flatten it", self.get_mark())
        is_alias = self.check_event(yaml.AliasEvent)
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if not is_alias:
            self._count_nodes(node)
        elif id(node) not in self.node_counts:
            raise _make_error("recursive alias", "Replace the alias with a value", node.start_mark)
        return node

    @override
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except AttributeError, LookupError, TypeError, ValueError:  # PyYAML does not validate explicitly tagged values
            cause = f"the value does not match its tag !!{node.tag.rpartition(':')[2]}"
            raise _make_error(cause, "Correct the value, or remove the tag", node.start_mark) from None

    def _count_nodes(self, node: yaml.Node) -> None:
        """Record the size of `node` with aliases expanded, since a few lines of aliases can expand to billions."""
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            _validate_keys(node)
            children = [value for _, value in node.value]
        self.node_counts[id(node)] = 1 + sum(self.node_counts[id(child)] for child in children)
        if self.node_counts[id(node)] > MAX_NODES:
            raise _make_error(f"more than {MAX_NODES:,} values", "Use ranges such as 0..24", node.start_mark)


for _tag, _pattern in _SCALAR_PATTERNS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _validate_keys(mapping: yaml.MappingNode) -> None:
    """Reject non-scalar and duplicate keys in `mapping`, and tag the others as strings."""
    previous_keys = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _make_error("a key is not a scalar", "Write `name: value`", key.start_mark)
        if key.value in previous_keys:
            raise _make_error(f'duplicate key "{key.value}"', "Remove one of the two", key.start_mark)
        previous_keys.add(key.value)
        if key.value != "<<":
            key.tag = "tag:yaml.org,2002:str"  # a column may be named 1, null or true


def _make_error(cause: str, hint: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=mark, note=hint)


def parse_yaml(text: bytes | str, location: str) -> Any:
    """Parse one YAML document.

    Parameters
    ----------
    text
        The document.
    location
        The file or option that `text` came from, used as the prefix of error messages.

    Returns
    -------
    Any
        The parsed value.

    Raises
    ------
    UserError
        If `text` is malformed or exceeds a size limit.
    """
    if len(text) > MAX_CONFIG_BYTES:
        raise UserError(f"{location}: over {MAX_CONFIG_BYTES:,} bytes, too large for a config. Is it a data file?")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = error.note or "Check indentation (spaces, no tabs) and brackets; put text with : or \\ in 'quotes'"
        raise UserError(f"{location}{line}: {error.problem}. {hint}.") from None
    except yaml.YAMLError, ValueError:
        raise UserError(f"{location}: cannot be decoded as YAML. Save the config as UTF-8 text.") from None


class _Dumper(yaml.SafeDumper):
    """A dumper that quotes every string that `_Loader` or a YAML 1.1 parser would read as another type."""

    @override
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"(?:{_SCALAR_PATTERNS['float']})$"), None)


def dump_yaml(content: Any) -> str:
    """Serialise `content` as YAML, with keys in insertion order and without aliases.

    Parameters
    ----------
    content
        Scalars, lists and dicts.

    Returns
    -------
    str
        A document that `parse_yaml` reads back as `content`.
    """
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)

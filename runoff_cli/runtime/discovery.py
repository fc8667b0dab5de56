"""Discovery of components, so that a new model, optimiser, decomposition or splitter is one new file."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


@cache
def discover_components(package: str, attribute: str) -> dict[str, Any]:
    """Import the modules of `package` that assign `attribute`, and collect its items.

    The other modules are not imported, since those with compiled kernels are slow to load.

    Parameters
    ----------
    package
        The package's dotted name. Its subpackages are searched too.
    attribute
        The name of a module-level tuple, such as `SPECS`.

    Returns
    -------
    dict
        The components, by their `name`.
    """
    components: dict[str, Any] = {}
    for root in map(Path, import_module(package).__path__):
        for path in sorted(root.rglob("*.py")):
            if re.search(rf"^{attribute}\b", path.read_text(), re.MULTILINE):
                module = ".".join([package, *path.relative_to(root).with_suffix("").parts]).removesuffix(".__init__")
                components |= {component.name: component for component in getattr(import_module(module), attribute)}
    return components

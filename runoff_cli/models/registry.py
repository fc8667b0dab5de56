"""Discovery of the models that the modules of this package define."""

from runoff_cli.models.spec import ModelSpec
from runoff_cli.runtime.discovery import discover_components


def get_model_specs() -> dict[str, ModelSpec]:
    """Return the specification of every built-in model.

    Returns
    -------
    dict
        Specifications by model name, sorted by name with the baselines last.
    """
    specs = discover_components(str(__package__), "SPECS").values()
    return {spec.name: spec for spec in sorted(specs, key=lambda spec: (spec.is_baseline, spec.name))}

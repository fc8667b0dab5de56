"""The read-only commands: `plan`, `models` and `schema`."""

from runoff_cli import api
from runoff_cli.cli import options
lazy from runoff_cli.cli.console import show_blocks, show_line
lazy from runoff_cli.cli.printing import show_heading
lazy from runoff_cli.report.plan import format_plan


def plan(
    config: options.Config,
    settings: options.ConfigOverrides = None,
    data: options.Data = None,
    target: options.Target = None,
    site: options.Site = None,
    output_directory: options.OutputDirectory = options.DEFAULT_OUTPUT_DIRECTORY,
    plugin: options.Plugin = None,
    quiet: options.Quiet = False,
) -> None:
    """Validate a config and show its tasks, without fitting."""
    scenario = api.load_config(config, overrides=api.Overrides(settings, data, target, site))
    run_plan = api.plan(scenario, out=output_directory)
    show_heading(run_plan.scenario.name, run_plan.scenario.description, run_plan.scenario.data.note)
    show_blocks(format_plan(run_plan, output_directory))


def models() -> None:
    """List the models and their default hyperparameter grids."""
    for spec in api.get_model_specs().values():
        show_line(f"{spec.name}: {spec.summary}", "bold")
        for name, values in spec.import_estimator().describe_defaults().items():
            show_line(f"    {name}: {values}")


def schema() -> None:
    """Print the config's JSON Schema, for use in an editor."""
    print(api.generate_json_schema(), end="")

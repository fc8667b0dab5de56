"""The Python API. The command line calls nothing else, apart from the formatting of results in `report`.

Invalid input raises `runoff_cli.errors.UserError`. Messages and data warnings go to the logger `runoff_cli`.
"""

lazy from runoff_cli.api.data import check, init
lazy from runoff_cli.api.experiments import audit, compare, gamma_test, load_config, paper_tables, plan, run
lazy from runoff_cli.api.forecasts import predict, water_balance
lazy from runoff_cli.api.outputs import OutputWriter
lazy from runoff_cli.api.results import open_run, write_report
lazy from runoff_cli.api.simulations import fill, simulate
lazy from runoff_cli.config.load import Overrides
lazy from runoff_cli.config.schema import generate_json_schema
lazy from runoff_cli.config.yaml_text import dump_yaml
lazy from runoff_cli.data.record import Record
lazy from runoff_cli.models.registry import get_model_specs
lazy from runoff_cli.runtime.plugins import load_plugin
lazy from runoff_cli.store.results import Results

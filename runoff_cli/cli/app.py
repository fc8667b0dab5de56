"""The `runoff` command. Heavy imports are lazy, so that `--help` loads neither NumPy nor pandas."""

import io
import logging
import re
import sys
from typing import Annotated, Any, override

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from runoff_cli.cli import check, experiments, forecasts, init, reference, simulations
from runoff_cli.errors import InterruptedRunError, UserError, is_interrupt
from runoff_cli.runtime.messages import CallbackHandler
from runoff_cli.runtime.process import configure_gc
from runoff_cli.runtime.version import __version__
lazy from runoff_cli.cli.console import show_message

EXIT_FAILURE, EXIT_INVALID_INPUT, EXIT_INTERRUPTED = 1, 2, 130


class _Command(TyperCommand):
    """A command whose help shows an argument as `FILE...`, without typer's braces and Python type."""

    @override
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub(r"[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    @override
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                parameter.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
        super().format_options(ctx, formatter)


class _CommandGroup(TyperGroup):
    """The root command. It prints log records on stderr, and maps exceptions to a message and an exit status."""

    @override
    def invoke(self, ctx: Any) -> Any:
        printed_messages = set()

        def print_record(record: logging.LogRecord) -> None:
            # Deduplicate, since several configs that use the same data log the same warnings.
            message, is_warning = record.getMessage(), record.levelno >= logging.WARNING
            if message not in printed_messages and (is_warning or not ctx.meta.get("quiet")):
                printed_messages.add(message)
                show_message(message, "yellow" if is_warning else None)

        try:
            with CallbackHandler(print_record).attach_to_logger():
                return super().invoke(ctx)
        except UserError as error:
            message, status = str(error), EXIT_INVALID_INPUT
        except InterruptedRunError as error:
            message, status = str(error), EXIT_FAILURE
        except BrokenPipeError:
            raise
        except OSError as error:
            hint = "Free some space, or close the file or make it writable, then repeat the command to resume."
            message, status = f"{error.filename or 'output'}: {error.strerror or error}. {hint}", EXIT_FAILURE
        except (KeyboardInterrupt, SystemError) as error:
            if not is_interrupt(error):
                raise
            message, status = "Stopped. The same command resumes where it left off.", EXIT_INTERRUPTED
        show_message(message, "red")
        raise typer.Exit(status)


app = typer.Typer(
    cls=_CommandGroup,
    help="Rainfall-runoff experiments from a YAML file, scored without data leakage. Start with `runoff init FILE`.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"runoff {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]


@app.callback()
def _parse_global_options(version: Version = False) -> None:
    """Declare the options that precede a command's name."""


for _command in (
    init.init,
    check.check,
    reference.plan,
    experiments.run,
    experiments.audit,
    experiments.gamma_test,
    experiments.compare,
    experiments.report,
    experiments.paper_tables,
    forecasts.predict,
    simulations.fill,
    simulations.simulate,
    reference.models,
    reference.schema,
):
    app.command(cls=_Command)(_command)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    configure_gc()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a legacy code page cannot encode most of Unicode
    # A quoted glob selects one catchment per file. Expanded, it would be a list of files to join on date.
    app(prog_name="runoff", windows_expand_args=False)

"""The headings, scores and status messages that several commands print."""

from runoff_cli.api import Results
from runoff_cli.cli.console import show_blocks, show_line, show_message
from runoff_cli.runtime.messages import logger
lazy from runoff_cli.report.context import ReportContext
lazy from runoff_cli.report.summary import format_run_summary
lazy from runoff_cli.report.tables import build_score_tables, format_gap_summary

MAX_PRINTED_FAILURES = 30


def show_heading(name: str, description: str, note: str | None) -> None:
    """Print a scenario's heading.

    Parameters
    ----------
    name, description
        The scenario's name and description.
    note
        The config's `data.note`, which is highlighted on a separate line.
    """
    show_line()
    show_line(f"{name}: {description}" if description else name, "bold")
    if note:
        show_line(note, "yellow")


def show_results_heading(results: Results) -> None:
    """Print the heading of a result directory.

    Parameters
    ----------
    results
        Its manifest has the name, description and note.
    """
    show_heading(*(results.manifest[key] for key in ("name", "description", "note")))


def show_scores(results: Results) -> None:
    """Print the heading, score tables and summary of a run or comparison.

    Parameters
    ----------
    results
        The results. If no fit succeeded, only the heading is printed.
    """
    show_results_heading(results)
    if results.metrics.empty:
        return
    context = ReportContext(results)
    if not context.is_study and results.manifest["kind"] == "run":
        info = context.catchment_info
        show_line(f"{context.catchment}: {info['step']}, {info['start']} to {info['end']}. {format_gap_summary(info)}")
    show_blocks([*build_score_tables(context), ""])
    for index, sentence in enumerate(format_run_summary(context)):
        show_line(sentence, None if index else "bold")


def report_run_status(results: Results) -> bool:
    """Log the path of a result directory, and print its failed tasks.

    Parameters
    ----------
    results
        The results. At most `MAX_PRINTED_FAILURES` failures are printed.

    Returns
    -------
    bool
        True if no task failed.
    """
    if reused_count := results.manifest.get("tasks_reused"):
        logger.info(f"Reused {reused_count:,} finished tasks.")
    report_path = results.report_path
    logger.info(f"Results are in {results.path}" + (f"; open {report_path}" if report_path.exists() else ""))
    failures = results.manifest.get("failures", [])
    for failure in failures[:MAX_PRINTED_FAILURES]:
        show_message(f"Failed: {failure['catchment']} ({failure['task']}): {failure['error']}", "red")
    if failures:
        hint = "The other results are saved. Fix the cause, then repeat the command to retry only the failures."
        show_message(f"{len(failures):,} failed, all listed in manifest.json. {hint}", "red")
    return not failures

"""Export of a paper's tables to a result directory."""

from pathlib import Path

import pandas as pd

from runoff_cli.execution.options import RunOptions
from runoff_cli.papers import gola, ouahrane
from runoff_cli.papers.sources import check_sources
from runoff_cli.report.leak_notes import add_leak_note
from runoff_cli.report.tables import export_table
from runoff_cli.report.text_table import TextTable
from runoff_cli.store.files import compute_digest
from runoff_cli.store.leak_labels import add_leak_column, parse_protocol_switches
from runoff_cli.store.results import Results
from runoff_cli.store.tables import write_table

PAPERS = {"ouahrane": ouahrane, "gola": gola}


def write_paper_tables(paper_name: str, options: RunOptions) -> tuple[Path, list[TextTable]]:
    """Write a paper's tables as CSV, Markdown and LaTeX.

    Parameters
    ----------
    paper_name
        A key of `PAPERS`.
    options
        Its `output_directory` contains the paper's runs, and receives the directory `<paper_name>-tables`.

    Returns
    -------
    tuple
        The directory of the tables, and the tables in the paper's `PRINTED_TABLES`.

    Raises
    ------
    UserError
        If one of the paper's runs is missing or unfinished, or the runs are of different records.
    """
    paper = PAPERS[paper_name]
    sources = {name: Results(Path(options.output_directory, name), kind) for name, kind in paper.SOURCE_RUNS.items()}
    results = list(sources.values())
    check_sources(results)
    runs = [run for run in results if run.manifest["kind"] == "run"]
    switches, note = parse_protocol_switches(pd.concat(run.metrics for run in runs)), runs[0].manifest["note"]
    unverified = dict.fromkeys(series for source in results for series in source.get_unverified())
    tables = [add_leak_note(table, switches, unverified) for table in paper.build_tables(sources)]
    fingerprint = compute_digest([source.manifest["fingerprint"] for source in results])
    with options.acquire_directory(f"{paper_name}-tables", "paper-tables", fingerprint) as directory:
        for table in tables:
            export_table(table, directory.path, note)
            frame = pd.DataFrame(table.rows, columns=table.header, dtype=object).assign(data_note=note)
            write_table(directory.path / f"{table.name}.csv", add_leak_column(frame, switches, unverified))
        directory.update_manifest(status="complete", note=note)
    return directory.path, [table for table in tables if table.name in paper.PRINTED_TABLES]

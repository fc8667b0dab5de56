"""The table and the summary of a Gamma test."""

from runoff_cli.report.leak_notes import add_leak_note, format_unverified_summary
from runoff_cli.report.text_table import TextTable, format_cell
from runoff_cli.store.results import Results

MAX_MASK_LENGTH = 16
GAMMA_NOTE = "The standard error is the regression's, and no sampling error."


def build_gamma_table(results: Results, max_rows: int | None = None) -> TextTable:
    """Tabulate the input combinations with the lowest Gamma statistic.

    Parameters
    ----------
    results
        The results of `runoff gamma-test`.
    max_rows
        The number of combinations to list. None lists all.

    Returns
    -------
    TextTable
        One row per combination. Masks longer than `MAX_MASK_LENGTH` are omitted.
    """
    gamma = results.table("gamma")
    headers = {"gamma": "Gamma", "std_error": "standard error", "v_ratio": "V-ratio"}
    rows = gamma.head(max_rows or len(gamma)).drop(columns=["n", "leaks"], errors="ignore").rename(columns=headers)
    rows = rows.drop(columns=["mask"] if len(gamma["mask"].iloc[0]) > MAX_MASK_LENGTH else [])
    title = f"Gamma test on {gamma['n'].iloc[0]:,} training rows: the best {len(rows)} of {len(gamma):,} combinations"
    table = TextTable.from_frame("gamma", title, rows, GAMMA_NOTE)
    return add_leak_note(table, {}, results.get_unverified())


def format_gamma_summary(results: Results) -> list[str]:
    """Summarise a Gamma test.

    Parameters
    ----------
    results
        The results of `runoff gamma-test`.

    Returns
    -------
    list[str]
        Sentences on the best combination, the search method and any nearly as good combination of fewer inputs.
    """
    gamma, manifest = results.table("gamma"), results.manifest

    def format_combination(index: int) -> str:
        return f"{gamma['inputs'].iloc[index]} (V-ratio {format_cell(gamma['v_ratio'].iloc[index])})"

    is_exhaustive = manifest["search"] == "exhaustive"
    method = "Exhaustive search: all" if is_exhaustive else "Too many inputs to try every mask, so a greedy search:"
    sentences = [f"Lowest Gamma: {format_combination(0)}."]
    sentences.append(f"{method} {len(gamma):,} combinations were tried, on the training rows only.")
    if manifest["smaller"] is not None:
        sentences.append(f"Nearly as good with fewer inputs: {format_combination(manifest['smaller'])}.")
    return sentences + format_unverified_summary(results.get_unverified())

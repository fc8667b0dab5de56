import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from runoff_cli.report.figures.downsampling import select_extrema_indices
from runoff_cli.report.text_table import TextTable
from tests.builders import SMALL_GRIDS, make_river

SPECIAL_STRINGS = ["<script>alert(1)</script>", "=1+1", "$x_1$", "[red]"]


def read_svg_text(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


def test_report_has_every_figure_and_escapes_user_text(runoff, write_config, tmp_path):
    script, formula, mathtext, markup = SPECIAL_STRINGS
    frame = make_river().assign(site=formula, noise=np.random.default_rng(0).random(240).round(3))
    frame = frame.rename(columns={"rain_mm": mathtext, "tmean_c": formula, "noise": markup})
    data = {"precipitation": mathtext, "site_column": "site", "note": script}
    keys = {"emd": {"max_num_imf": 2}, "leads": [0, 1], "target_lags": 1, "description": " ".join(SPECIAL_STRINGS)}
    keys["inputs"] = [mathtext, formula, markup]
    protocols = {"strict": {}, "published": {"split": "random"}}
    models = {"mlr": {}, "knn_gto": SMALL_GRIDS["knn_gto"]}
    path = write_config(frame, data=data, protocols=protocols, split={"train": 0.6}, models=models, **keys)
    assert " ".join(SPECIAL_STRINGS) in runoff("run", path, "--jobs", 1).stdout
    run_directory = tmp_path / "results" / "trial"

    page = (run_directory / "report.html").read_text()
    assert page.index("Recommended model") < page.index("<table")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    expected = """hydrograph hydrograph_by_model hydrograph_training scatter violin relative_error
        taylor protocols cumulative_distribution flow_duration correlations correlations_by_lag
        knn_gto_weights gto_convergence emd_modes skill_by_lead critical_difference largest_floods
        reliability importance"""
    assert {file.stem for file in run_directory.glob("figures/*.svg")} == set(expected.split())
    assert all(text in read_svg_text(run_directory / "figures/correlations.svg") for text in SPECIAL_STRINGS)
    for table in run_directory.glob("*.csv"):
        with table.open(newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert "<script" not in "".join(file.read_text() for file in run_directory.glob("tables/*"))

    (tmp_path / "river.csv").unlink()
    (run_directory / "report.html").unlink()
    runoff("report", run_directory, "--catchment", "=1+1")
    assert (run_directory / "report.html").read_text() == page


def test_study_and_audit_reports_have_expected_figures(runoff, write_config, tmp_path):
    for seed in range(4):
        make_river(seed=seed).to_csv(tmp_path / f"r{seed}.csv")
    runoff("run", write_config(path="r?.csv", models=["mlr", "knn", "mnlr"]), "--jobs", 1)
    figure_names = {file.stem for file in tmp_path.glob("results/trial/figures/*")}
    assert figure_names == {"critical_difference", "score_distribution"}
    assert "Friedman" in (tmp_path / "results/trial/report.html").read_text()
    runoff("audit", write_config(), "--jobs", 1, "--repeats", 2)
    assert "No leak" in read_svg_text(tmp_path / "results/trial-audit/figures/audit.svg")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_report_handles_zero_flow_throughout_test_period(runoff, write_config):
    frame = make_river()
    frame.iloc[192:, 2] = 0.0
    assert "NSE -" in runoff("run", write_config(frame, target_lags=1), "--jobs", 1).stdout


def test_table_exports_escape_latex_and_markdown_syntax():
    table = TextTable("t", "50% & more", ["a_b", "n"], [["[red] $x_1$ | \\input{x}", 1.5]])
    assert r"{[}red{]} \$x\_1\$ \textbar{} \textbackslash{}input\{x\} & 1.500 \\" in table.to_latex()
    assert r"\caption{50\% \& more.}" in table.to_latex()
    assert r"| \[red\] \$x_1\$ \| \\input{x} | 1.500 |" in table.to_markdown()


def test_downsampling_preserves_extrema_and_gaps():
    flow = np.random.default_rng(0).gamma(0.3, 1, 100_001)
    flow[5000:9000] = np.nan
    indices = select_extrema_indices(flow)
    assert len(indices) <= 1500
    assert {np.nanargmax(flow), np.nanargmin(flow)} <= set(indices)
    assert np.isnan(flow[indices]).any()


@pytest.mark.parametrize("is_noise", [True, False])
def test_summary_starts_with_warning_if_model_does_not_outperform_baseline(runoff, write_config, is_noise):
    frame = make_river()
    if is_noise:  # shuffling makes the test flow independent of the rain
        frame.iloc[192:, 2] = frame["q_mm"][192:].sample(frac=1, random_state=0).to_numpy()
    stdout = runoff("run", write_config(frame), "--no-report").stdout
    preamble = stdout.partition("Recommended model: ")[0]
    assert ("no better than" in preamble) == is_noise
    assert ("add `hybrid`" in preamble) == is_noise

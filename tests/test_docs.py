"""The manual's commands run, and its generated parts are current."""

import os
import re
import runpy
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import ipod_cli

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs" / "generate_commands.py"))["reference"]()
    written = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert written == reference, "run: python docs/generate_commands.py"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Run a page's code, as a reader would in a clone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("sample_data").symlink_to(ROOT / "sample_data")

    def follow(page):
        variables = {}
        for language, code in CODE.findall((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")):
            if language == "python":
                exec(code, variables)
            else:
                outcome = subprocess.run(
                    ["bash", "-eo", "pipefail", "-c", code], capture_output=True, check=False
                )
                assert outcome.returncode == 0, outcome.stderr.decode()
        return variables

    return follow


def true_and_false(folder, truth):
    """A result's edges, split by whether they are among the pairs of `truth`."""
    edges = ipod_cli.load(folder).edges.set_index(["source", "target"])
    is_true = edges.index.isin(truth)
    return edges[is_true], edges[~is_true]


def true_pairs(name):
    return pd.read_csv(f"sample_data/{name}_true_edges.csv", index_col=["source", "target"]).index


@pytest.mark.parametrize("page", ["cron", "python", "report", "compare", "inference", "kinds", "subjects"])
def test_a_pages_code_runs(page, follow):
    follow(page)
    assert list(Path("out").rglob("edges.csv"))


def test_the_genes_page_gives_what_it_says(follow):
    follow("genes")
    for folder, count in ("out/published", 56), ("out/paired", 21):
        true, false = true_and_false(folder, true_pairs("genes"))
        assert len(true) == count and len(false) <= 0.05 * count
    assert ipod_cli.load("out/paired").details["effective_rows"] == 79
    unpaired = ipod_cli.ipod("sample_data/biopsies.csv", transform="log", exclude="patient,time", fdr=0.05)
    assert pd.MultiIndex.from_frame(unpaired.edges.iloc[:, :2]).isin(true_pairs("genes")).sum() < 21 / 2
    assert pd.read_csv("out/batches/differences.csv")["q_value"].min() > 0.05


def test_the_lags_page_finds_the_diarys_links(follow):
    follow("lags")
    result = ipod_cli.load("out/lags")
    links = result.lagged_edges.query("source != target")
    found = {*zip(links["source"], links["target"], strict=True)}
    assert found >= {("Stressed", "Worried"), ("Worried", "Tired"), ("Tired", "Cheerful")} and len(found) <= 4
    assert result.details["subjects"] == 40 and 4 <= len(result.edges) <= 5


def test_the_survey_page_gives_what_it_says(follow):
    follow("survey")
    scales = pd.read_csv("sample_data/scales.csv").groupby("scale")["item"]
    chains = [pair for _, items in scales for pair in pairwise(items)]
    true, false = true_and_false("out/survey", [*chains, ("Worried", "Sleepless")])
    assert ipod_cli.load("out/survey").k == 1
    assert len(true) == 17 and len(false) <= 2
    [difference] = pd.read_csv("out/shifts/differences.csv").query("q_value <= 0.05").itertuples()
    assert (difference.source, difference.target) == ("Worried", "Sleepless") and difference.q_value < 0.001
    values = difference.partial_correlation_night, difference.partial_correlation_day
    assert values == pytest.approx((0.44, -0.03), abs=0.02)


def test_the_microbiome_page_gives_what_it_says(follow):
    follow("microbiome")
    result = ipod_cli.load("out/taxa")
    assert (len(result.names), result.k) == (45, 1)
    true, false = true_and_false("out/taxa", true_pairs("otu"))
    assert len(true) == 36 and len(false) <= 3
    true, false = true_and_false("out/clr", true_pairs("otu"))
    assert len(true) == 36 and len(false) <= 3


def test_the_returns_page_quotes_the_risks_of_its_storm(follow):
    page = follow("returns")
    storm = ipod_cli.load("out/storm").risk("sample_data/portfolios.csv")["volatility"]
    average = ipod_cli.ipod("sample_data/market.csv", transform="return", until="2024-05-24")
    figures = [
        storm["equal"],
        storm["food_less_computing"],
        average.risk("sample_data/portfolios.csv").iloc[0, 0],
    ]
    assert figures == pytest.approx([0.0124, 0.0062, 0.0085], abs=1e-4)
    assert page["moves"]["OilWells"] == pytest.approx(-0.1) and page["profits"].idxmin() == "energy"
    assert abs(page["covariance"].loc[page["instruments"]] @ page["hedged"]).max() < 1e-15
    assert page["long_only"].sum() == pytest.approx(1) and page["long_only"].min() > -1e-6


def test_the_generator_writes_the_sample_data(tmp_path):
    runpy.run_path(str(ROOT / "sample_data" / "generate.py"))["write"](tmp_path)
    for path in tmp_path.iterdir():
        read = pd.read_parquet if path.suffix == ".parquet" else pd.read_csv
        pd.testing.assert_frame_equal(read(path), read(ROOT / "sample_data" / path.name))

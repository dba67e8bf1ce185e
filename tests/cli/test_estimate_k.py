import json
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from ipod_cli import FactorResult
from ipod_cli.options.estimation import Criterion


def test_json_has_every_criterion_and_the_spectrum(run, samples):
    answer = json.loads(run("estimate-k --json", samples / "returns.csv").stdout)
    eigenvalues = np.linalg.eigvalsh(pd.read_csv(samples / "returns.csv", index_col=0).corr())[::-1]
    assert answer["k"] == answer["criteria"]["fit"] == 2
    assert set(answer["criteria"]) == set(get_args(Criterion))
    np.testing.assert_allclose(answer["eigenvalues"], eigenvalues)
    np.testing.assert_allclose(answer["explained"], eigenvalues.cumsum() / 30)


def test_the_folder_holds_the_spectrum_the_loadings_and_the_report(run, samples):
    outcome = run("estimate-k -o out --report --criterion ratio", samples / "returns.csv")
    assert outcome.stdout.startswith("K = 2, by the ratio criterion")
    assert list(pd.read_csv("out/eigenvalues.csv")) == ["component", "eigenvalue", "ratio", "explained"]
    assert list(pd.read_csv("out/loadings.csv")) == ["variable", "loading_1", "loading_2"]
    assert "report.html" in json.loads(Path("out/summary.json").read_text())["files"]


def test_it_says_when_the_criteria_disagree(run, frame, monkeypatch):
    def printed(**criteria):
        result = FactorResult(
            k=1,
            criteria=criteria,
            eigenvalues=np.array([6, 1.5, 0.5]),
            loadings=np.ones((8, 1)),
            max_k=5,
            names=list(frame),
        )
        monkeypatch.setattr("ipod_cli.api.analyses.estimate_k", lambda *_: result)
        return run("estimate-k data.csv").stdout

    assert "disagree, from 1 to 3" in printed(fit=1, ratio=3)
    assert "disagree, from 1 to 5+" in printed(fit=1, ratio=5)
    assert "give ipod or tilt --k N" in printed(fit=1, ratio=3)
    agreed = printed(fit=1, ratio=1)
    assert "disagree" not in agreed
    assert ["1", "6.000", "4.00", "75.0%"] in [line.split() for line in agreed.splitlines()]


def test_groups_get_a_row_each(run, frame):
    frame.assign(site=["north", "south"] * 60).to_csv("data.csv", index=False)
    lines = run("estimate-k data.csv --group-by site").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["input", "north", "south"]


def test_a_limit_is_not_shown_as_an_answer(run):
    run("simulate independent --n 300 --p 40 --k 4 -o sim")
    assert run("estimate-k sim/data.csv").stdout.startswith("K = 4, by")
    assert run("estimate-k sim/data.csv --max-k 2 -o out --report").stdout.startswith("K = 2+, by")
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["k"], summary["max_k"]) == (2, 2)
    assert {"fit", "ic1", "parallel"} <= set(summary["at_limit"])
    assert ">2+<" in Path("out/report.html").read_text(encoding="utf-8")

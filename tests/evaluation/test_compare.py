import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ipod_cli
from ipod_cli.cli.main import cli
from ipod_cli.errors import InputError
from ipod_cli.evaluation.graphs import GRAPHS
from ipod_cli.evaluation.methods import DEFAULT, DENSE, METHODS, SLOW, Method

QUICK = "sample,diagonal,ledoit-wolf"


def run(*arguments, status=0, **settings):
    outcome = CliRunner().invoke(cli, list(map(str, arguments)), **settings)
    assert outcome.exit_code == status, outcome.output
    return outcome


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def simulated():
    return ipod_cli.simulate("chain", n=200, p=20, k=1, seed=1)


@pytest.fixture
def folder(simulated, tmp_path):
    simulated.save(tmp_path / "sim")
    return tmp_path / "sim"


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_simulate_writes_data_and_truth_that_read_back_exactly(simulated, tmp_path, format):
    run("simulate", "chain", "--n", 200, "--p", 20, "--k", 1, "--seed", 1, "--format", format, "-o", tmp_path)
    comparison = ipod_cli.compare(tmp_path / f"data.{format}", truth=tmp_path, methods="diagonal")
    assert np.array_equal(comparison.data.observations.values, simulated.values)
    assert comparison.notes == ()
    truth = ipod_cli.load(tmp_path)
    assert truth.to_frame().equals(simulated.truth.to_frame())
    assert (truth.summary["n"], truth.k, len(truth.edges)) == (200, 1, 19)


def test_simulate_pipes_into_compare():
    data = run("simulate", "hub", "--n", 50, "--p", 12).stdout
    assert data.startswith("x01,x02,")
    table = pd.read_csv(io.StringIO(run("compare", "-", "--methods", QUICK, input=data).stdout))
    assert sorted(table["method"]) == sorted(QUICK.split(","))
    assert table["held_out_nll"].is_monotonic_increasing
    assert "entropy_loss" not in table


def test_help_and_listing_name_every_graph_and_method():
    words = run("simulate", "--help").stdout.replace("-\n  ", "-").replace(",", " ").replace(".", " ").split()
    assert set(GRAPHS) <= set(words)
    assert [line.split()[0] for line in run("compare", "--list-methods").stdout.splitlines()[1:]] == [
        *METHODS
    ]


def test_every_method_gets_a_row_and_a_result_folder(folder, tmp_path):
    arguments = (
        "--truth",
        folder,
        "--methods",
        "all",
        "--folds",
        2,
        "--json",
        "-o",
        tmp_path / "out",
        "--walk-forward",
    )
    rows = strict_json(run("compare", folder / "data.csv", *arguments).stdout)["methods"]
    assert sorted(row["method"] for row in rows) == sorted(METHODS)
    assert all(row["frobenius_loss"] is not None for row in rows)
    entropies = [row["entropy_loss"] or np.inf for row in rows]
    assert entropies == sorted(entropies)
    table = pd.read_csv(tmp_path / "out" / "comparison.csv")
    assert table["frobenius_loss"].tolist() == pytest.approx([row["frobenius_loss"] for row in rows])
    for row in rows:
        assert ipod_cli.load(tmp_path / "out" / row["method"]).k == row["k"]


def test_the_truth_scores_its_own_entropy_and_risk():
    simulated = ipod_cli.simulate("chain", n=20_000, p=5, k=1)
    truth = simulated.truth
    table = ipod_cli.compare(simulated.data, methods="diagonal", estimates=truth, unseen=True).table
    entropy = (1 + np.log(2 * np.pi) - truth.precision.scaled(truth.scale).log_det() / 5) / 2
    assert table.index.tolist() == ["truth", "diagonal"]
    assert table.at["truth", "held_out_nll"] == pytest.approx(entropy, abs=0.01)
    assert table.at["truth", "min_variance_risk"] == pytest.approx(truth.to_dense().sum() ** -0.5, rel=0.02)
    assert table.at["truth", "difference_se"] == 0
    assert table.at["diagonal", "held_out_nll"] == pytest.approx((1 + np.log(2 * np.pi)) / 2, abs=0.002)


def test_truth_and_estimates_are_matched_by_name(simulated, folder):
    shuffled = simulated.data.sample(frac=1, axis=1, random_state=0)
    estimates = [folder / "precision.csv", folder]
    ordered, mixed = (
        ipod_cli.compare(data, truth=folder, estimates=estimates, methods=QUICK).table
        for data in (simulated.data, shuffled)
    )
    np.testing.assert_allclose(mixed["entropy_loss"], ordered["entropy_loss"], atol=1e-9)
    np.testing.assert_allclose(mixed["frobenius_loss"][:2], 0, atol=1e-12)
    assert mixed.at[str(folder), "f1"] == 1
    with pytest.raises(InputError, match="the data lacks: x20"):
        ipod_cli.compare(simulated.data.iloc[:, :-1], truth=folder)
    with pytest.raises(InputError, match="lacks these variables of the data: other"):
        ipod_cli.compare(simulated.data.rename(columns={"x01": "other"}), truth=folder)


def test_an_outside_estimate_is_not_scored_on_rows_it_may_have_seen(folder):
    arguments = "--methods", "diagonal", "--estimate", folder / "precision.csv", "--json"
    outside = strict_json(run("compare", folder / "data.csv", *arguments).stdout)["methods"][-1]
    assert outside["held_out_nll"] is outside["min_variance_risk"] is None
    assert "--unseen" in outside["note"]


@pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")
def test_an_unseen_estimate_is_scored_on_each_fold_s_cells_and_in_its_units():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(20, (4000, 12)))
    options = {"transform": "log-entropy", "top": 6, "methods": "diagonal", "walk_forward": True}
    alone = ipod_cli.compare(counts, **options)
    both = ipod_cli.compare(counts, estimates=alone.results["diagonal"], unseen=True, **options)
    for figure in ("held_out_nll", "min_variance_risk"):
        assert both.table.at["diagonal (given)", figure] == pytest.approx(
            both.table.at["diagonal", figure], rel=0.005
        )
    assert "constant_in_fold" not in [note.kind for note in both.notes]


def test_failures_are_last_rows_that_say_why(monkeypatch):
    monkeypatch.setitem(METHODS, "broken", Method(lambda *_: 1 / 0, "", DEFAULT))
    data = ipod_cli.simulate("chain", n=30, p=27).data
    table = ipod_cli.compare(data, methods="broken,sample,diagonal").table
    assert table["note"].to_dict() == {
        "diagonal": "",
        "sample": "in 5 of 5 folds: needs more rows than variables, and has 24 for 27",
        "broken": "failed with ZeroDivisionError: division by zero",
    }
    assert table.index.tolist() == ["diagonal", "sample", "broken"]


def test_slow_and_dense_methods_refuse_large_data(simulated, monkeypatch):
    monkeypatch.setattr("ipod_cli.evaluation.methods.UNNAMED_LIMITS", {SLOW: 10, DENSE: 10})
    monkeypatch.setattr("ipod_cli.evaluation.methods._DENSE_MATRICES", 10**15)
    notes = ipod_cli.compare(simulated.data, methods="default,tapering", folds=2).table["note"]
    assert "name it in --methods" in notes["poet"]
    assert notes["clime"] == notes["poet"]
    assert "of memory" in notes["tapering"]


@pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")
def test_gaps_and_a_column_that_starts_late_are_scored(simulated):
    data = simulated.data.mask(np.random.default_rng(0).random((200, 20)) < 0.1)
    data.iloc[:110, 3] = 0
    comparison = ipod_cli.compare(data, methods=QUICK, walk_forward=True, keep_flat=True)
    assert comparison.table[["held_out_nll", "min_variance_risk"]].notna().all(axis=None)
    assert (comparison.notes[-1].kind, comparison.notes[-1].items) == ("constant_in_fold", ("x04",))


def test_jobs_do_not_change_the_scores(simulated):
    one, two = (ipod_cli.compare(simulated.data, methods="ipod,poet", jobs=jobs).table for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.drop(columns="seconds"), two.drop(columns="seconds"))


def test_the_aligned_table_explains_its_blanks(tmp_path):
    run("simulate", "chain", "--n", 20, "--p", 30, "-o", tmp_path)
    lines = run("compare", tmp_path / "data.csv", "--methods", QUICK, "--print", "table").stdout.splitlines()
    assert lines[0].split()[:2] == ["method", "NLL"]
    assert lines[3:] == ["sample", "", "sample: needs more rows than variables, and has 20 for 30"]
    run("compare", tmp_path / "data.csv", "--methods", "sample", status=1)


def test_the_truth_is_never_overwritten(folder):
    run("compare", folder / "data.csv", "--truth", folder, "-o", folder, "--force", status=2)
    assert ipod_cli.load(folder).method == "truth"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods", "peot"], "Did you mean poet?"),
        (["--folds", 1], "--folds"),
        (["--window", 50], "--walk-forward"),
        (["--walk-forward", "--window", 199], "too few"),
        (["--unseen"], "--estimate"),
        (["--report"], "-o DIR"),
    ],
)
def test_bad_usage_names_the_option(folder, arguments, message):
    assert message in run("compare", folder / "data.csv", *arguments, status=2).stderr


def test_no_numerical_warning_escapes_from_a_method_that_breaks_down():
    values = np.random.default_rng(0).normal(size=(30, 6))
    values[:, 1], values[:, 3] = values[:, 0], values[:, 0] + values[:, 2]
    with warnings.catch_warnings(record=True, action="always") as caught:
        ipod_cli.compare(values, methods="all", k=4, folds=2, jobs=1)
    assert {warning.category for warning in caught} == {ipod_cli.DataWarning}

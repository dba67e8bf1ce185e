import io
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ipod_cli
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import IpodOptions, TiltOptions


def pairs(edges):
    return set(map(frozenset, zip(edges["source"], edges["target"], strict=True)))


def f1(edges, truth):
    found, true = pairs(edges), pairs(pd.read_csv(truth))
    return 2 * len(found & true) / (len(found) + len(true))


@pytest.mark.parametrize(("command", "options"), [("ipod", IpodOptions), ("tilt", TiltOptions)])
def test_the_commands_defaults_are_the_declared_ones(run, frame, command, options):
    recorded = json.loads(run(command, "data.csv --print summary").stdout)["options"]
    assert recorded == json.loads(json.dumps(asdict(options()) | asdict(InputOptions())))


@pytest.mark.parametrize(("command", "file"), [("ipod", "returns.csv"), ("tilt", "returns.parquet")])
def test_the_sample_returns_give_the_known_answer(run, samples, command, file):
    outcome = run(command, samples / file, "-o out")
    result = ipod_cli.load("out")
    assert (result.method, result.k, result.positive_definite, result.summary["warnings"]) == (
        command,
        2,
        True,
        [],
    )
    assert f1(result.edges, samples / "returns_true_edges.csv") >= 0.9
    assert outcome.stdout == ""
    assert "Read 500 observations of 30 variables" in outcome.stderr.partition("Note")[0]
    for answer in ("Factors  2", result.edges["source"][0], "Blend", "out: edges.csv"):
        assert answer in outcome.stderr


def test_the_sample_genes_give_the_known_answer(run, samples):
    run(
        "ipod",
        samples / "genes.csv",
        "--transpose --transform log -o out --covariates",
        samples / "batches.csv",
    )
    result = ipod_cli.load("out")
    assert result.k == 1
    assert f1(result.edges, samples / "genes_true_edges.csv") >= 0.9


def test_the_nightly_job_is_one_command(run, samples):
    run("ipod", samples / "prices.csv", "--transform log-return,winsorize --last 252 -o out --quiet")
    summary = json.loads(Path("out/summary.json").read_text())
    dates = pd.read_csv(samples / "prices.csv")["date"]
    assert (summary["n"], summary["p"]) == (252, 30)
    assert (summary["first_row"], summary["last_row"]) == (dates.iloc[-252], dates.iloc[-1])
    assert any("fill" in note["kind"] + note["message"] for note in summary["notes"])
    sums = pd.read_csv("out/precision.csv", index_col=0).sum()
    np.testing.assert_allclose(pd.read_csv("out/variables.csv")["min_variance_weight"], sums / sums.sum())


def test_standard_input_to_the_edge_list_on_standard_output(run, frame):
    piped = run("ipod - --quiet", stdin=Path("data.csv").read_bytes())
    run("ipod data.csv -o out")
    assert piped.stdout_bytes == Path("out/edges.csv").read_bytes()
    assert piped.stdout.startswith("source,target,partial_correlation,residual_precision,lower,upper,")
    assert piped.stderr == ""


@pytest.mark.parametrize("file", ["edges.csv", "precision.csv", "summary.json"])
def test_print_gives_the_same_as_the_file(run, frame, file):
    assert run("ipod data.csv -o out --print", Path(file).stem).stdout_bytes == Path("out", file).read_bytes()


def test_stability_is_a_column_of_the_edge_list(run, frame):
    edges = pd.read_csv(io.StringIO(run("ipod data.csv --stability 5").stdout))
    assert edges["stability"].between(0, 1).all()
    assert edges["stability"][0] == 1


def test_covariance_input_has_no_factor_scores(run, frame):
    frame.cov().to_csv("covariance.csv")
    run("ipod covariance.csv --covariance 120 --k 1 -o out")
    assert ipod_cli.load("out").factors is None
    assert not Path("out/factors.csv").exists()


def test_a_rerun_drops_the_files_it_no_longer_writes(run, frame):
    run("ipod data.csv -o out --graphml --report")
    assert {"network.graphml", "report.html"} < {path.name for path in Path("out").iterdir()}
    run("ipod data.csv -o out --format parquet")
    tables = {f"{name}.parquet" for name in ("edges", "factors", "precision", "variables")}
    assert {path.name for path in Path("out").iterdir()} == tables | {"model.npz", "summary.json"}


def test_above_the_limit_the_matrix_takes_dense(run, frame, monkeypatch):
    monkeypatch.setattr("ipod_cli.results.result.DENSE_LIMIT", 7)
    assert "--dense" in run("ipod data.csv -o out").stderr
    assert not Path("out/precision.csv").exists()
    assert "--dense" not in run("ipod data.csv -o out --dense").stderr
    assert Path("out/precision.csv").exists()


def test_the_input_is_never_overwritten(run, frame):
    Path("data.csv").rename("factors.csv")
    assert "is an input" in run("ipod factors.csv -o . --force", status=2).stderr
    pd.testing.assert_frame_equal(pd.read_csv("factors.csv"), frame)


def test_a_users_file_is_refused_before_any_work(run, frame):
    Path("edges.csv").write_text("mine")
    assert run("ipod data.csv -o .", status=2).stderr.startswith("Error: edges.csv is not from an earlier")
    run("ipod data.csv -o . --force")
    assert Path("edges.csv").read_text().startswith("source,")


def test_warnings_pass_quiet_and_are_errors_under_strict(run, frame):
    frame.assign(flat=1.0).to_csv("data.csv", index=False)
    (warning,) = run("ipod data.csv --quiet").stderr.splitlines()
    assert warning.startswith("Warning: data.csv:") and "flat" in warning
    assert "flat" in run("ipod data.csv --strict -o out", status=2).stderr
    assert not Path("out").exists()


def test_a_lambda_below_a_columns_floor_names_the_column(run, frame):
    error = run("ipod data.csv --plain --k 2 --lambda 0.001 --quiet", status=2).stderr
    assert error.startswith("Error: data.csv: column '")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("ipod absent.csv", "absent.csv"),
        ("ipod data.csv --k many", "auto or a whole number"),
        ("ipod data.csv --k 8", "--k"),
        ("ipod data.csv --lambda 2", "--lambda"),
        ("ipod data.csv --jobs 0", "--jobs"),
        ("ipod data.csv --transform square", "--transform"),
        ("ipod data.csv --graphml", "-o DIR"),
        ("ipod data.csv --format parquet", "-o DIR"),
        ("ipod data.csv --batch", "-o DIR"),
        ("ipod data.csv --batch -o out --print edges", "--print summary"),
        ("ipod data.csv -o out --groups data.csv", "--report"),
        ("ipod data.csv -o data.csv/out", "a file is in the way"),
        ("tilt data.csv --threshold 7", "--threshold"),
        ("estimate-k data.csv --report", "-o DIR"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(run, frame, arguments, named):
    outcome = run(arguments, status=2)
    assert named in outcome.stderr
    assert outcome.stdout == ""


@pytest.mark.parametrize(("error", "words"), [(MemoryError(), "--top"), (KeyError("x"), "IPOD_TRACEBACK")])
def test_other_failures_exit_with_1_in_one_line(run, frame, monkeypatch, error, words):
    def fail(*_):
        raise error

    monkeypatch.setattr("ipod_cli.api.analyses.estimate", fail)
    (line,) = run("ipod data.csv --quiet", status=1).stderr.splitlines()
    assert words in line


def test_the_negative_flags_switch_things_off(run, frame):
    summary = json.loads(run("ipod data.csv --no-blend --no-standardize --print summary").stdout)
    assert (summary["blend_weight"], summary["options"]["standardize"]) == (None, False)


def test_the_adjacency_matrix_holds_the_edges_and_sums_to_the_centralities(run, frame):
    frame.assign(c=-frame["c"]).to_csv("data.csv", index=False)
    printed = run("ipod data.csv -o out --print partial-correlation").stdout
    matrix, edges = pd.read_csv(io.StringIO(printed), index_col=0), pd.read_csv("out/edges.csv")
    assert matrix.equals(matrix.T.rename_axis("variable")) and np.count_nonzero(matrix) == 2 * len(edges)
    assert all(matrix.loc[e.source, e.target] == e.partial_correlation for e in edges.itertuples())
    variables = pd.read_csv("out/variables.csv")
    np.testing.assert_allclose(variables["strength"], matrix.abs().sum())
    np.testing.assert_allclose(variables["expected_influence"], matrix.sum())


def test_pairs_go_to_standard_output_without_a_folder(run, frame):
    pairs = pd.read_csv(io.StringIO(run("tilt data.csv --pairs c").stdout))
    assert len(pairs) == 7 and set(pairs["source"][:2] + pairs["target"][:2]) == {"bc", "cd"}
    assert "give --pairs" in run("ipod data.csv --print pairs", status=2).stderr


def test_the_methods_paragraph_describes_this_run(run, frame):
    command = "ipod data.csv --transform rank --covariates h --k 0 --fdr 0.01 --print summary"
    summary = json.loads(run(command).stdout)
    for fact in (
        "7 variables from 120",
        "by rank",
        "regressed out h",
        "fixed before",
        "6 edges with q ≤ 0.01",
    ):
        assert fact in summary["methods"]
    assert len(summary["references"]) == 4
    plain = json.loads(run("tilt data.csv --plain --print summary").stdout)
    assert "P-values" not in plain["methods"] and [work[:5] for work in plain["references"]] == ["Huang"]


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ("", ["stepwise regression", "empirical Bayes", "estimated from the same data"], ["as published"]),
        ("--exclude a,b --top 5", ["2 variables that we did not select", "left out 1 other."], []),
        ("--tune cv", ["one λ chosen by five-fold"], ["stepwise", "as published"]),
        ("--plain", ["one λ chosen by BIC", "standardised first"], ["as published"]),
        ("--plain --no-standardize --k 1", [], ["as published"]),
        ("--plain --no-standardize", ["as published"], ["standardised"]),
    ],
)
def test_the_methods_paragraph_says_what_ran(run, frame, options, said, unsaid):
    summary = json.loads(run(f"ipod data.csv {options} --print summary").stdout)
    assert [fact for fact in said + unsaid if fact in summary["methods"]] == said
    assert any("Research 36(1), 68–92" in work for work in summary["references"])

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ipod_cli


@pytest.fixture
def groups(frame):
    """Two halves, between which the link of a and b changes its sign. They are written to sites.csv."""
    groups = frame.assign(site=np.repeat(["north", "summary.json"], 60))
    groups.loc[60:, "a"] *= -1
    groups.to_csv("sites.csv", index=False)
    return groups


def test_the_folder_has_the_differences_and_each_groups_result(run, groups):
    printed = run("diff sites.csv --group-by site").stdout
    summary = json.loads(run("diff sites.csv --group-by site -o out --print summary").stdout)
    assert printed == Path("out/differences.csv").read_text()
    table = pd.read_csv(io.StringIO(printed))
    assert list(table)[2:] == [
        "partial_correlation_north",
        "partial_correlation_summary.json",
        "p_value",
        "q_value",
    ]
    assert list(table.iloc[0, :2]) == ["a", "b"] and table["q_value"].is_monotonic_increasing
    assert (
        summary["p_value"] < 0.01 and summary["discoveries"] == 1 and "north (n = 60)" in summary["methods"]
    )
    for group in summary["groups"].values():
        assert len(ipod_cli.load(Path("out", group["folder"])).edges) == group["edges"]
    assert "holds a result of diff" in run("ipod data.csv -o out", status=2).stderr


def test_files_and_frames_give_what_a_column_does(run, groups):
    parts = {name: rows.drop(columns="site") for name, rows in groups.groupby("site")}
    for name, rows in zip("xy", parts.values(), strict=True):
        rows.to_csv(f"{name}.csv", index=False)
    from_files = pd.read_csv(io.StringIO(run("diff x.csv y.csv").stdout))
    assert "partial_correlation_y" in from_files
    for result in ipod_cli.diff(parts), ipod_cli.diff(groups, group_by="site"):
        np.testing.assert_allclose(result.differences["q_value"], from_files["q_value"])


def test_files_of_one_name_are_told_apart_by_their_paths(run, frame):
    for folder, rows in ("before", frame[:60]), ("after", frame[60:]):
        Path(folder).mkdir()
        rows.to_csv(Path(folder, "data.csv"), index=False)
    summary = json.loads(run("diff before/data.csv after/data.csv -o out --print summary").stdout)
    assert summary["groups"]["after/data.csv"]["folder"] == "after_data.csv"


def test_the_report_joins_the_folder_and_leaves_with_the_option(run, groups):
    groups.replace("north", "report.html").to_csv("sites.csv", index=False)
    run("diff sites.csv --group-by site -o out --report")
    assert "How the networks differ in sites.csv" in Path("out/report.html").read_text("utf-8")
    run("diff sites.csv --group-by site -o out")
    assert not Path("out/report.html").exists()


@pytest.mark.parametrize("command", ["diff", "ipod"])
def test_groups_share_their_variables(command, run, groups):
    groups.loc[:59, "a"] *= 10
    groups.loc[60:, "b"] *= 10
    groups.loc[:59, "h"] = 1
    groups.assign(h=groups["h"] * 100, c=groups["c"] * 5).to_csv("sites.csv", index=False)
    for option, kept in ("--top 3", "abc"), ("", "abcdefg"):
        stderr = run(f"{command} sites.csv --group-by site -o out {option}").stderr
        assert ["".join(pd.read_csv(file)["variable"]) for file in Path("out").glob("*/variables.csv")] == [
            kept
        ] * 2
        assert "some group can't use: h" in stderr and ("ipod-cli diff" in stderr) == (command == "ipod")


def test_a_batch_keeps_a_variable_that_another_group_lacks(run, groups):
    groups.loc[:59, "h"] = np.nan
    groups.to_csv("sites.csv", index=False)
    summaries = json.loads(run("ipod sites.csv --group-by site -o out --print summary").stdout)
    assert [summary["p"] for summary in summaries.values()] == [7, 8]


def test_a_small_group_is_left_out_with_a_warning(run, groups):
    groups.loc[:4, "site"] = "isle"
    groups.to_csv("sites.csv", index=False)
    assert run("diff sites.csv --group-by site -q").stderr.count("fewer than 10 rows: isle") == 1
    run("diff sites.csv --group-by site --strict", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sites.csv", "one input with --group-by"),
        ("sites.csv data.csv --group-by site", "one input with --group-by"),
        ("data.csv data.csv", "same input twice"),
        ("data.csv ./data.csv", "same input twice"),
        ("data.csv other.csv", "fewer than two usable variables in common"),
        ("sites.csv --group-by site --last 8", "diff needs 10"),
        ("sites.csv --group-by site --last 12 --k 6", "too many for the smallest group"),
    ],
)
def test_refusals(arguments, message, run, groups, frame):
    frame.add_prefix("other_").to_csv("other.csv", index=False)
    assert message in run("diff", arguments, status=2).stderr

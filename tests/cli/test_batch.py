import json
from pathlib import Path

import numpy as np
import pytest

import ipod_cli
from ipod_cli.results.store.folder import OutputFolder


def subfolders(folder):
    return sorted(path.parent.relative_to(folder).as_posix() for path in Path(folder).rglob("summary.json"))


def test_one_failure_does_not_stop_the_rest(run, frame):
    Path("empty.csv").touch()
    frame.iloc[:, :5].to_parquet("last.parquet")
    outcome = run("ipod data.csv empty.csv absent.csv last.parquet -o out --quiet --print summary", status=2)
    assert sorted(path.name for path in Path("out").iterdir()) == subfolders("out") == ["data", "last"]
    assert outcome.stderr.splitlines()[-1] == "Error: 2 of 4 succeeded; these failed: empty, absent"
    summaries = json.loads(outcome.stdout)
    assert (summaries["last"]["p"], list(summaries["empty"])) == (5, ["error"])


def test_a_member_that_fails_keeps_its_earlier_result(run, frame):
    assert "1 of 1 succeeded" in run("ipod data.csv --batch -o out").stderr
    run("ipod data.csv --batch -o out --k 20", status=2)
    np.testing.assert_allclose(ipod_cli.load("out/data").to_dense(), ipod_cli.ipod("data.csv").to_dense())


def test_a_failure_that_is_not_the_inputs_exits_with_1(run, frame):
    with OutputFolder("out/data"):
        assert "in use" in run("ipod data.csv absent.csv -o out", status=1).stderr


def test_groups_get_a_subfolder_each_that_stays_inside(run, frame):
    frame.assign(site=["north"] * 70 + ["../south"] * 50).to_csv("data.csv", index=False)
    run("ipod data.csv --group-by site -o out")
    assert subfolders(".") == ["out/__south", "out/north"]
    north = ipod_cli.load("out/north")
    np.testing.assert_allclose(north.to_dense(), ipod_cli.ipod(frame[:70]).to_dense())


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("keys", [["x", "y"], ["1.1", "1.10"]])
def test_groups_from_a_file(keys, labelled, run, frame):
    frame = frame.set_axis([f"s{row}" for row in range(120)]).rename_axis("sample")
    frame.to_csv("data.csv", index=labelled)
    sites = frame.assign(site=keys * 60)[["site"]]
    (sites[::-1] if labelled else sites).to_csv("sites.csv", index=labelled)
    run("ipod data.csv --group-by sites.csv -o out")
    assert subfolders("out") == keys
    np.testing.assert_allclose(
        ipod_cli.load(f"out/{keys[1]}").to_dense(), ipod_cli.ipod(frame[1::2]).to_dense()
    )
    assert "one column of groups" in run("ipod data.csv --group-by data.csv -o out", status=2).stderr


def test_the_groups_of_several_files_are_nested(run, frame):
    for name in ("one", "two"):
        frame.assign(site=["x", "y"] * 60).to_csv(f"{name}.csv", index=False)
    run("ipod one.csv two.csv --group-by site -o out")
    assert subfolders("out") == ["one/x", "one/y", "two/x", "two/y"]


def test_a_clash_is_refused_before_any_work(run, frame):
    frame.to_parquet("data.parquet")
    assert "would share the subfolder data" in run("ipod data.csv data.parquet -o out", status=2).stderr
    assert not Path("out").exists()


def test_a_cluster_gives_the_same_results_and_survives_a_bad_input(run, frame):
    distributed = pytest.importorskip("distributed")
    frame[::-1].to_csv("other.csv", index=False)
    frame[["a", "b"]].to_csv("narrow.csv", index=False)
    command = "ipod data.csv narrow.csv other.csv --k 2 -o"
    run(command, "local", status=2)
    settings = {"n_workers": 1, "host": "127.0.0.1", "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(**settings, dashboard_address="127.0.0.1:0") as cluster:
        run(command, "remote --scheduler", cluster.scheduler_address, status=2)
    assert subfolders("remote") == ["data", "other"]
    for name in subfolders("remote"):
        remote, local = (ipod_cli.load(Path(folder, name)).to_dense() for folder in ("remote", "local"))
        np.testing.assert_allclose(remote, local, atol=1e-10)

"""Local threads, and a real Dask cluster on loopback."""

import os
import signal
import threading

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import ipod_cli
from ipod_cli.cli.main import cli
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.runtime.cluster import Cluster
from ipod_cli.runtime.workers import Workers


def test_tasks_within_tasks_finish_on_no_more_threads_than_jobs():
    threads = set()

    def inner(number):
        threads.add(threading.get_ident())
        return number

    with Workers(2) as workers:
        assert workers.map(lambda size: sum(workers.map(inner, range(size))), [10, 20, 30]) == [45, 190, 435]
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
    assert len(threads) <= 2


def test_progress_counts_the_outer_tasks_and_stages_are_timed():
    heard = []
    with Workers(2, lambda *event: heard.append(event)) as workers, workers.stage("adding"):
        workers.map(lambda _: workers.map(abs, range(5)), range(2))
    assert heard == [("adding", 0, 0), ("adding", 1, 2), ("adding", 2, 2)]
    assert list(workers.seconds) == ["adding"]


def test_a_tasks_error_reaches_the_caller():
    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        workers.map(lambda number: 1 / number, range(9))


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
    }
    with LocalCluster(n_workers=2, **settings) as running:
        yield running


@pytest.fixture(scope="module")
def values():
    return draw("neighbours", 120, 700, 2).values


def assert_same(remote, local):
    assert remote.edges[["source", "target"]].equals(local.edges[["source", "target"]])
    np.testing.assert_allclose(remote.precision.to_dense(), local.precision.to_dense(), atol=1e-9)


@pytest.mark.parametrize("estimate", [ipod_cli.ipod, ipod_cli.tilt])
def test_a_cluster_gives_the_local_result(cluster, values, estimate):
    remote, local = (
        estimate(values, stability=2, scheduler=cluster.scheduler_address),
        estimate(values, stability=2),
    )
    assert_same(remote, local)
    np.testing.assert_array_equal(remote.edges["stability"], local.edges["stability"])


def test_a_batch_runs_on_the_cluster(cluster, values, tmp_path):
    parts = {"first": values[:, :40], "second": values[:, 40:70]}
    for name, part in parts.items():
        np.save(tmp_path / name, part)
    arguments = [*map(str, tmp_path.glob("*.npy")), "-o", str(tmp_path / "out")]
    assert (
        CliRunner().invoke(cli, ["ipod", *arguments, "--scheduler", cluster.scheduler_address]).exit_code == 0
    )
    for name, part in parts.items():
        assert_same(ipod_cli.load(tmp_path / "out" / name), ipod_cli.ipod(part))


def test_an_input_error_on_a_worker_names_its_column(cluster, values):
    with pytest.raises(ipod_cli.InputError, match=r"column 'V\d+' cannot meet --lambda 0.01"):
        ipod_cli.ipod(values[:20, :60], plain=True, lam=0.01, scheduler=cluster.scheduler_address)


def test_the_data_is_sent_once(cluster, values, monkeypatch):
    roots, send = [], Cluster._send

    def recording(self, data):
        if isinstance(data, np.ndarray) and data.shape == (700, 119):
            roots.append(data.dtype.name)
        return send(self, data)

    monkeypatch.setattr(Cluster, "_send", recording)
    ipod_cli.ipod(values, scheduler=cluster.scheduler_address)
    assert sorted(roots) == ["float32", "float64"]


@pytest.mark.parametrize("stage", ["choosing the number of factors", "holding out rows"])
def test_a_killed_worker_changes_nothing(cluster, values, stage):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

    def kill_one(current, done, total):
        if current == stage and 0 < done < total and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    assert_same(
        ipod_cli.ipod(values, scheduler=cluster.scheduler_address, progress=kill_one), ipod_cli.ipod(values)
    )
    assert not victims

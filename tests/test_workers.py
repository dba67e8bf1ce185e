"""Local threads, and a real Dask cluster on loopback."""

import operator
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

import ipod_cli
from ipod_cli.cli.main import cli
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.runtime.cluster import EDITION, Cluster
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


def test_a_finished_task_lets_go_of_its_subtasks_arrays_while_others_wait():
    alive = weakref.WeakValueDictionary()

    def outer(number):
        alive[number] = array = np.zeros(3)
        workers.map(lambda i: array[i], range(3))
        return len(alive)

    with Workers(2) as workers:
        assert max(workers.map(outer, range(200))) <= 4


def test_overlapping_runs_restore_the_libraries_threads():
    def counts():
        return {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        }, pa.cpu_count()

    import scipy.linalg  # noqa: F401

    with threadpool_limits(2, user_api="blas"):
        before, first, second = counts(), Workers().__enter__(), Workers().__enter__()
        first.__exit__()
        assert counts() == ({1}, 1)
        second.__exit__()
        assert counts() == before


BESIDE_HIGHS = """
import highspy, numpy as np, psutil
from ipod_cli.solvers.clime.highs import least_lambda

def run_own(threads):
    own = highspy.Highs()
    own.silent()
    own.setOptionValue("threads", threads)
    own.addVar(0, 1)
    assert own.run() == highspy.HighsStatus.kOk

alone = psutil.Process().num_threads()
run_own(4)
assert psutil.Process().num_threads() == alone + 3

run = highspy.Highs.run
def counting(highs):
    status = run(highs)
    print(highs.getOptions().threads, psutil.Process().num_threads() - alone)
    return status

highspy.Highs.run = counting
assert np.isclose(least_lambda(np.ones((2, 2)))[0], 0.5)
highspy.Highs.run = run
run_own(3)
"""


def test_highs_starts_no_threads_and_shares_a_thread_with_its_other_users():
    assert subprocess.check_output([sys.executable, "-c", BESIDE_HIGHS], text=True) == "1 0\n"


def test_progress_counts_the_outer_tasks_and_stages_are_timed():
    heard = []
    with Workers(2, lambda *event: heard.append(event)) as workers, workers.stage("adding"):
        workers.map(lambda _: workers.map(abs, range(5)), range(2))
    assert heard == [("adding", 0, 0), ("adding", 1, 2), ("adding", 2, 2)]
    assert list(workers.seconds) == ["adding"]


def test_a_tasks_error_reaches_the_caller():
    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        workers.map(lambda number: 1 / number, range(9))


LOOPBACK = {
    "host": "127.0.0.1",
    "scheduler_port": 0,
    "dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, **LOOPBACK) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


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
    sent, send = [], Cluster._send

    def recording(self, data):
        if isinstance(data, np.ndarray) and len(data) == 700 and data.size >= values.size:
            sent.append((data.shape, data.tobytes()))
        return send(self, data)

    monkeypatch.setattr(Cluster, "_send", recording)
    ipod_cli.ipod(values, scheduler=cluster.scheduler_address)
    assert len(set(sent)) == len(sent) and {shape for shape, _ in sent} == {(700, 120), (700, 700)}


def test_every_worker_gets_tasks(cluster, client):
    with Cluster(cluster.scheduler_address) as workers:
        pids = workers.distribute(operator.call, [os.getpid] * 4)
    assert set(pids) == set(client.run(os.getpid).values())


@pytest.mark.parametrize("victims", [[0], [1], [0, 1]], ids=["the holder", "the other", "both"])
@pytest.mark.filterwarnings("ignore:.*has no workers")
def test_lost_workers_change_nothing_after_the_memory_managers_cycle(cluster, client, values, victims):
    pids, killed = client.run(os.getpid), []

    def kill(stage, done, total):
        if stage != "choosing edges" or not 0 < done < total or killed:
            return
        while True:  # Until Dask has dropped every spare copy of the data.
            holders = [held for key, held in client.who_has().items() if key.startswith("ipod-")]
            if all(len(held) == 1 for held in holders):
                break
            time.sleep(0.1)
        in_order = sorted(pids, key=lambda worker: -sum(worker in held for held in holders))
        for victim in victims:
            os.kill(pids[in_order[victim]], signal.SIGKILL)
            killed.append(victim)

    remote = ipod_cli.ipod(values, scheduler=cluster.scheduler_address, progress=kill)
    assert killed == victims
    assert_same(remote, ipod_cli.ipod(values))


@pytest.mark.filterwarnings("ignore:.*has no workers")
def test_a_task_that_kills_its_workers_is_given_up(monkeypatch):
    """On a cluster of its own, since Dask does not replace a worker that dies as it starts."""
    monkeypatch.setattr("ipod_cli.runtime.cluster._ATTEMPTS", 2)
    with (
        LocalCluster(n_workers=2, **LOOPBACK) as doomed,
        Cluster(doomed.scheduler_address) as workers,
        pytest.raises(ipod_cli.IpodError, match="keep dying"),
    ):
        workers.distribute(os._exit, [1])


def test_a_cluster_with_no_workers_is_waited_for():
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as empty:
        with Cluster(empty.scheduler_address) as workers, warnings.catch_warnings():
            said = []
            warnings.showwarning = lambda message, *_: (said.append(str(message)), empty.scale(1))
            assert workers.distribute(abs, [-1, -2]) == [1, 2]
        assert "no workers: waiting" in said[0]


@pytest.mark.parametrize("change", ["cluster.EDITION = 'another'", "del cluster.EDITION"])
def test_a_worker_with_another_version_is_refused(cluster, client, change):
    worker = min(client.nthreads())
    client.run(exec, f"from ipod_cli.runtime import cluster; {change}", {}, workers=[worker])
    try:
        with Cluster(cluster.scheduler_address) as workers, pytest.raises(ipod_cli.IpodError) as refusal:
            workers.distribute(abs, [-1])
    finally:
        client.run(exec, f"from ipod_cli.runtime import cluster; cluster.EDITION = {EDITION!r}", {})
    assert f"{worker} lacks ipod-cli, or has another version" in str(refusal.value)


def test_a_lost_scheduler_is_named():
    with (
        LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as brief,
        Cluster(brief.scheduler_address) as workers,
    ):
        brief.close()
        while workers._client.status == "running":
            time.sleep(0.05)
        with pytest.raises(ipod_cli.IpodError, match="lost the Dask scheduler"):
            workers.distribute(abs, [-1])


def test_runs_that_overlap_in_threads_give_blas_its_threads_back():
    def threads():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        before, runs = threads(), [(one, Workers(2)), (other, Workers(2))]
        for step in "__enter__", "__exit__":
            for thread, workers in runs:
                thread.submit(getattr(workers, step)).result()
    assert threads() == before

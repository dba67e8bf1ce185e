import os

import pytest

from ipod_cli.errors import InputError
from ipod_cli.runtime import machine

GB = 10**9


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lay out a cgroup tree, on a machine of 64 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)

    def lay_out(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return lay_out


def test_without_limits_the_affinity_decides(cgroups):
    assert machine.usable_cores() == 64
    cgroups("0::/job\n", {"job/cpu.max": "max 100000\n", "job/memory.max": "max\n"})
    assert machine.usable_cores() == 64
    assert machine.usable_memory() > 0


def test_a_limit_on_an_ancestor_group_counts(cgroups):
    files = {
        "job/cpu.max": "250000 100000\n",
        "job/memory.max": f"{GB}\n",
        "job/step/cpu.max": "max 100000\n",
    }
    cgroups("0::/job/step\n", files)
    assert machine.usable_cores() == 3
    assert machine.usable_memory() < GB


def test_version_1_limits_count(cgroups):
    files = {
        "cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "memory/memory.limit_in_bytes": f"{GB}\n",
    }
    cgroups("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n", files)
    assert machine.usable_cores() == 2
    assert machine.usable_memory() < GB


def test_a_job_too_large_is_refused_with_its_need_and_a_remedy(monkeypatch):
    monkeypatch.setattr(machine, "usable_memory", lambda: 2 * GB)
    machine.require_memory(GB, "the fit", "give --top")
    with pytest.raises(InputError, match=r"the fit needs about 3\.0 GB .* 2\.0 GB is available: give --top"):
        machine.require_memory(3 * GB, "the fit", "give --top")

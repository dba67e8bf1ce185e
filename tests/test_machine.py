import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ipod_cli.errors import InputError
from ipod_cli.runtime import machine

GB = 10**9


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lay out a cgroup tree."""
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)

    def lay_out(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return lay_out


def test_the_affinity_limits_the_cores(monkeypatch):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: [0], raising=False)
    assert machine.usable_cores() == 1


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slice/unit\n", {"slice/cpu.max": "250000 100000\n", "slice/unit/cpu.max": "max 100000\n"}),
        (
            "2:cpu,cpuacct:/job\n",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "250000\n",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_quota_on_a_nested_group_limits_the_cores(cgroups, monkeypatch, membership, files):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
    cgroups(membership, files)
    assert machine.usable_cores() == 3


@pytest.mark.parametrize(
    ("membership", "limit", "usage", "prefix"),
    [
        ("0::/\n", "memory.max", "memory.current", ""),
        ("4:memory:/\n", "memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_"),
    ],
    ids=["version 2", "version 1"],
)
def test_other_processes_memory_counts_and_cached_files_do_not(cgroups, membership, limit, usage, prefix):
    cached = f"{prefix}active_file 300\n{prefix}inactive_file 200\nshmem 70\n"
    statistics = Path(limit).with_name("memory.stat")
    cgroups(membership, {limit: f"{99 * GB}\n", usage: f"{99 * GB - 1000}\n", statistics: cached})
    assert machine.usable_memory() == 1500


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step\n", {"job/memory.max": "1\n", "job/step/memory.max": "max\n"}),
        ("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n", {"memory/memory.limit_in_bytes": "1\n"}),
    ],
    ids=["version 2", "version 1"],
)
def test_a_memory_limit_on_an_ancestor_group_counts(cgroups, membership, files):
    assert machine.usable_memory() > 0
    cgroups(membership, files)
    assert machine.usable_memory() == 0


def test_a_job_too_large_is_refused_with_its_need_and_a_remedy(monkeypatch):
    monkeypatch.setattr(machine, "usable_memory", lambda: 2 * GB)
    machine.require_memory(GB, "the fit", "give --top")
    with pytest.raises(InputError, match=r"the fit needs about 3\.0 GB .* 2\.0 GB is available: give --top"):
        machine.require_memory(3 * GB, "the fit", "give --top")


KERNEL = """
import resource
from numba.core import event
from ipod_cli.runtime.kernels import kernel

@kernel
def multiply(x):
    return {factor} * x

resource.setrlimit(resource.RLIMIT_FSIZE, [int(input())] * 2)
with event.install_recorder("numba:compile") as compilations:
    print(multiply(21), "compiled" if compilations.buffer else "loaded")
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Runs a kernel in a new process, with `room` bytes for each file."""

    def run(factor=2, room=GB, **variables):
        script, source = tmp_path / "script.py", KERNEL.format(factor=factor)
        if not script.exists() or script.read_text() != source:
            script.write_text(source)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        command = [sys.executable, "-B", script]
        return subprocess.check_output(command, env=environment, input=str(room), text=True).strip()

    return run


def test_a_kernel_runs_with_no_writable_folder(run_kernel, tmp_path):
    (tmp_path / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{os.devnull}/home")
    assert run_kernel(**nowhere) == "42 compiled"


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda content: b""),
        ("*.nbc", lambda content: content[:100]),
        ("*.nbc", lambda content: content[:500] + bytes(500) + content[1000:]),
    ],
    ids=["an empty index", "cut-off code", "a hole in the code"],
)
def test_a_damaged_cache_is_written_again(run_kernel, tmp_path, pattern, damage):
    run_kernel()
    (cached,) = tmp_path.rglob(pattern)
    cached.write_bytes(damage(cached.read_bytes()))
    assert [run_kernel(), run_kernel()] == ["42 compiled", "42 loaded"]


def test_an_upgrade_on_a_full_disk_never_leaves_the_old_kernel(run_kernel, tmp_path):
    assert run_kernel(factor=2) == "42 compiled"
    (index,) = tmp_path.rglob("*.nbi")
    assert run_kernel(factor=3, room=index.stat().st_size + 100) == "63 compiled"
    assert [len(list(tmp_path.rglob(pattern))) for pattern in ("*.nbi", "*.nbc")] == [2, 1]
    assert run_kernel(factor=3) == "63 compiled"

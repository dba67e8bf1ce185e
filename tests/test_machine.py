import os
import subprocess
import sys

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
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    assert machine.usable_cores() == 1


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
from ipod_cli.runtime.kernels import kernel

@kernel
def double(x):
    return 2 * x

print(double(21))
"""


@pytest.mark.parametrize("trouble", ["full disk", "no writable folder", "cut-off cache"])
def test_a_kernel_runs_whatever_happens_to_its_cache(tmp_path, trouble):
    def run(**variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        return subprocess.check_output([sys.executable, "-B", script], env=environment, text=True)

    script = tmp_path / "script.py"
    script.write_text(KERNEL)
    if trouble == "full disk":
        script.write_text("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))" + KERNEL)
        assert run() == "42\n"
    elif trouble == "no writable folder":
        (tmp_path / "__pycache__").touch()
        nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{os.devnull}/home")
        assert run(**nowhere) == "42\n"
    else:
        run()
        (cached,) = tmp_path.rglob("*.nbc")
        cached.write_bytes(cached.read_bytes()[:100])
        assert run() == "42\n"

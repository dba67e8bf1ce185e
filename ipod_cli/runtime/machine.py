"""The cores and the memory that this process may use."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ipod_cli.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")

# What each version of cgroups calls them.
_CPU_FILES = {1: ["cpu.cfs_quota_us", "cpu.cfs_period_us"], 2: ["cpu.max"]}
_MEMORY_LIMIT = {1: "memory.limit_in_bytes", 2: "memory.max"}
_MEMORY_USAGE = {1: "memory.usage_in_bytes", 2: "memory.current"}
_RECLAIMABLE = {
    1: ["total_active_file", "total_inactive_file"],
    2: ["active_file", "inactive_file", "slab_reclaimable"],
}


def usable_cores() -> int:
    """The cores that the CPU affinity and any quota allow. joblib's count misses a nested cgroup's quota."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    for group, version in _control_groups("cpu"):
        with suppress(OSError, ValueError):  # No such file, or no quota.
            quota, period = _numbers(group, _CPU_FILES[version])
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """The bytes that this process can still take, within `ulimit -v` and what any cgroup has left."""
    process = psutil.Process()
    held = process.memory_info()
    room = [psutil.virtual_memory().available]
    for group, version in _control_groups("memory"):
        with suppress(OSError, ValueError):  # No such file, or no limit.
            (limit,) = _numbers(group, [_MEMORY_LIMIT[version]])
            room.append(limit - held.rss)  # Some sandboxes give nothing but the limit.
            room.append(limit - _memory_in_use(group, version))
    if hasattr(psutil, "RLIMIT_AS") and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(address_space - held.vms)
    return max(0, min(room))


def require_memory(bytes_needed: float, what: str, remedy: str) -> None:
    """Raise InputError "{what} needs about 3.2 GB of memory, and 1.1 GB is available: {remedy}"."""
    if bytes_needed > (available := usable_memory()):
        raise InputError(
            f"{what} needs about {format_bytes(bytes_needed)} of memory, "
            f"and {format_bytes(available)} is available: {remedy}"
        )


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _control_groups(controller: str) -> Iterator[tuple[Path, int]]:
    """This process's cgroups and their ancestors, any of which may set a limit, each with its version."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    yield _CGROUPS / controllers / folder, 1 if controllers else 2


def _memory_in_use(group: Path, version: int) -> int:
    """By all the group's processes. Cached files don't count, since they give way."""
    (usage,) = _numbers(group, [_MEMORY_USAGE[version]])
    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return usage - sum(int(counts.get(name, 0)) for name in _RECLAIMABLE[version])


def _numbers(group: Path, files: list[str]) -> list[int]:
    return [int(word) for name in files for word in (group / name).read_text().split()]

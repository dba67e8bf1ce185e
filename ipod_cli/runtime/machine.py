"""The cores and the memory that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ipod_cli.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that the CPU affinity and any container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        with suppress(OSError, ValueError):  # No such file, or no quota.
            quota, period = _numbers(group, ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """The bytes that this process can still take, within any container's limit and `ulimit -v`."""
    process = psutil.Process()
    held = process.memory_info()
    room = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        with suppress(OSError, ValueError):  # No such file, or no limit.
            (limit,) = _numbers(group, ["memory.max"], ["memory.limit_in_bytes"])
            room.append(limit - held.rss)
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


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's cgroup folders and their ancestors: a batch scheduler sets its limit on one of them."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (_CGROUPS / controllers / folder for folder in (group, *group.parents))


def _numbers(group: Path, version_2: list[str], version_1: list[str]) -> list[int]:
    files = version_2 if (group / version_2[0]).exists() else version_1
    return [int(word) for name in files for word in (group / name).read_text().split()]

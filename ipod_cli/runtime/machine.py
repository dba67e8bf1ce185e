"""The cores and the memory that this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ipod_cli.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that the CPU affinity and any container's quota allow."""
    from joblib import cpu_count

    return cpu_count()


def usable_memory() -> int:
    """The bytes that this process can still take, within any container's limit and `ulimit -v`."""
    process = psutil.Process()
    held = process.memory_info()
    room = [psutil.virtual_memory().available]
    for limit in _memory_limits():
        with suppress(OSError, ValueError):  # No such file, or no limit.
            room.append(int(limit.read_text()) - held.rss)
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


def _memory_limits() -> Iterator[Path]:
    """The files of this process's cgroups and their ancestors: a batch scheduler sets its limit in one."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                group = Path(path.lstrip("/"))
                name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1, or 2.
                yield from (_CGROUPS / controllers / folder / name for folder in (group, *group.parents))

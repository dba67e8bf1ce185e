"""Keep two runs out of one folder, with a lock that the system drops when its process dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ipod_cli.errors import IpodError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder`, or fail at once. No lock file outlives the run, so none can go stale."""
    try:
        descriptor = _acquire(folder)
    except (BlockingIOError, FileExistsError):
        raise IpodError(f"{folder} is in use by another run: wait for it, or give another -o") from None
    try:
        yield
    finally:
        os.close(descriptor)


if sys.platform == "win32":

    def _acquire(folder: Path) -> int:
        return os.open(folder / ".ipod-lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)

else:
    import fcntl

    def _acquire(folder: Path) -> int:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

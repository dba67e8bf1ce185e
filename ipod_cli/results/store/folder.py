"""Replace the result in a folder, so that no failure leaves a mixture that passes for a result.

Files are written to a hidden folder first. Then a journal names the old files and the new, the old summary
is removed, the files are renamed into place, and the new summary comes last. So a folder with a summary is
whole, and one without still knows which files are ours. Each step is flushed to the device before the next,
so this holds after a power cut too.
"""

import errno
import os
import shutil
import socket
import sys
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

from xxhash import xxh3_64_hexdigest

from ipod_cli.errors import InputError, IpodError
from ipod_cli.options.running import Format
from ipod_cli.results.store.summary import (
    JOURNAL,
    SUMMARY,
    earlier_method,
    journal,
    owned_files,
    write_summary,
)
from ipod_cli.runtime.workers import Workers

STAGING = ".ipod-staging"

type Writer = Callable[[Path], None]
"""Writes one file at the path it is given."""

_HOST = xxh3_64_hexdigest(socket.gethostname().encode())
_LONGEST_RUN_SECONDS = 7 * 24 * 3600
_CANNOT_FLUSH = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EBADF}
_open_folders: list[OutputFolder] = []
_renaming = threading.Lock()


@dataclass(frozen=True)
class Contents:
    """What to put in a folder. The summary gains the list of the files, and the time spent on them."""

    summary: Mapping[str, Any]
    files: Mapping[str, Writer]
    subfolders: Mapping[str, Contents] = field(default_factory=dict)

    def names(self) -> list[str]:
        """Every file, relative to the folder. Each summary comes after the files that it lists."""
        nested = [f"{folder}/{name}" for folder, inner in self.subfolders.items() for name in inner.names()]
        return [*self.files, *nested, SUMMARY]

    def write(self, folder: Path) -> None:
        start = time.perf_counter()
        folder.mkdir(exist_ok=True)
        for name, write in self.files.items():
            write(folder / name)
            _flush(folder / name)
        for name, inner in self.subfolders.items():
            inner.write(folder / name)
        seconds = {**self.summary.get("seconds", {}), "writing": round(time.perf_counter() - start, 4)}
        write_summary(folder / SUMMARY, {**self.summary, "seconds": seconds}, self.names()[:-1])
        _flush(folder / SUMMARY)


class OutputFolder:
    """A folder that is this run's alone inside a `with` block. Open it before computing, to fail early.

    `inputs` are the files that the run reads, as paths or descriptors. They are never replaced or removed.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, force: bool = False, inputs: Iterable[str | Path | int] = ()
    ) -> None:
        self.path = named_folder(path)
        self._force = force
        self._inputs = {_identity(source) for source in inputs} - {None}
        self._staging = (
            self.path / STAGING / f"{_HOST}-{uuid.uuid4().hex}"
        )  # Its own, in case there is no lock.
        self._created: list[Path] = []
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        self._created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except FileExistsError, NotADirectoryError:
            raise InputError(f"-o needs a folder, and a file is in the way of {self.path}") from None
        with ExitStack() as resources:
            if self._lock(resources):
                self._remove_leftovers()
            _open_folders.append(self)
            resources.callback(_open_folders.remove, self)
            resources.callback(self._tidy)
            self._staging.mkdir(parents=True)  # Also proves, before any work, that we may write here.
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def require_free(self, names: Iterable[str], method: str | None) -> None:
        """Refuse if these files would replace an input, a file of the user's, or another method's result."""
        owned = owned_files(self.path)
        for name in [*names, SUMMARY]:
            target = self.path / name
            if self._is_input(target):
                raise InputError(
                    f"{target} is an input of this run, and would be overwritten: give another -o"
                )
            if target.is_dir() or target.parent.is_file():
                raise InputError(f"something of another kind is in the way of {target}: give another -o")
            if os.path.lexists(target) and name not in owned and not self._force:
                raise InputError(f"{target} is not from an earlier result: give another -o, or --force")
        if (earlier := earlier_method(self.path)) not in (None, method) and not self._force:
            command = "simulate" if earlier == "truth" else earlier
            raise InputError(f"{self.path} holds a result of {command}: give another -o, or --force")

    def publish(self, contents: Contents) -> None:
        """Replace the earlier result's files, all of them and no others."""
        names, method = contents.names(), contents.summary.get("method")
        self.require_free(names, method)
        try:
            contents.write(self._staging)
            self.require_free(names, method)  # Writing can take minutes.
            with _renaming:
                self._rename_into_place(names, method)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise IpodError(f"cannot write to {self.path}: {reason}") from error

    def _lock(self, resources: ExitStack) -> bool:
        """Hold the folder, or fail at once; False where the file system has no locks.

        The lock dies with its process, and leaves no file.
        """
        from filelock import lock_descriptor

        if sys.platform == "win32":  # Which cannot open a folder, but can delete a file on closing it.
            descriptor = os.open(self.path / ".ipod-lock", os.O_RDWR | os.O_CREAT | os.O_TEMPORARY)
        else:
            descriptor = os.open(self.path, os.O_RDONLY)
        resources.callback(os.close, descriptor)
        try:
            if lock_descriptor(descriptor, blocking=False):
                return True
        except OSError:
            return False
        raise IpodError(f"{self.path} is in use by another run: wait for it, or give another -o")

    def _remove_leftovers(self) -> None:
        """What killed runs staged. A lock may not reach other hosts, so theirs get time to finish."""
        for staged in (self.path / STAGING).glob("*"):
            with suppress(OSError):
                if (
                    staged.name.startswith(_HOST)
                    or time.time() - staged.stat().st_mtime > _LONGEST_RUN_SECONDS
                ):
                    shutil.rmtree(staged)

    def _rename_into_place(self, names: list[str], method: str | None) -> None:
        earlier = {name for name in owned_files(self.path) if not self._is_input(self.path / name)}
        ours = earlier.union(names)
        (self._staging / JOURNAL).write_bytes(journal(ours, method))
        _flush(self._staging / JOURNAL)
        self._move([JOURNAL])
        summaries = [name for name in ours if PurePosixPath(name).name == SUMMARY]
        for name in sorted(summaries, key=len):
            if (self.path / name).is_file():
                (self.path / name).unlink()
                _flush((self.path / name).parent)
        for name in earlier.difference(names):
            self._remove(name)
        self._move([name for name in names if name not in summaries])
        self._move([name for name in names if name in summaries and name != SUMMARY])
        self._move([SUMMARY])
        (self.path / JOURNAL).unlink()
        with suppress(PermissionError):  # We may write to a folder that we may not list.
            _flush(*(folder.parent for folder in self._created))

    def _move(self, names: list[str]) -> None:
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._staging / name).replace(self.path / name)
        _flush(*{self.path / folder for name in names for folder in PurePosixPath(name).parents})

    def _remove(self, name: str) -> None:
        if not (self.path / name).is_dir():
            (self.path / name).unlink(missing_ok=True)
        _remove_if_empty(self.path / folder for folder in PurePosixPath(name).parents[:-1])

    def _is_input(self, path: Path) -> bool:
        return _identity(path) in self._inputs

    def _tidy(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        _remove_if_empty([self.path / STAGING, *self._created])


class Storable(ABC):
    """An outcome that makes a result folder."""

    @abstractmethod
    def contents(self, *, format: Format, dense: bool, workers: Workers) -> Contents:
        """The files of its folder, yet to be written."""

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        format: Format = "csv",
        dense: bool = False,
        force: bool = False,
    ) -> None:
        """Write a result folder, as `-o` does."""
        contents = self.contents(format=format, dense=dense, workers=Workers())
        with OutputFolder(folder, force=force, inputs=[contents.summary.get("input", "")]) as output:
            output.publish(contents)


def abandon_open_folders() -> None:
    """For a process about to exit: let renames under way finish, allow no more, and drop what is staged."""
    _renaming.acquire()
    for folder in _open_folders[::-1]:
        folder._tidy()


def named_folder(path: str | os.PathLike[str]) -> Path:
    """An empty name, as an unset variable gives, would otherwise mean the current folder."""
    if not os.fspath(path).strip():
        raise InputError("the result folder's name is empty: for the current folder, give a dot")
    return Path(path)


def _flush(*paths: Path) -> None:
    """Wait until these files, or these folders' lists of names, are on the device."""
    windows = sys.platform == "win32"  # Which opens no folder, and flushes only what is open for writing.
    for path in filter(Path.is_file, paths) if windows else paths:
        descriptor = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin":  # Where fsync stops at the device's cache.
                import fcntl

                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _CANNOT_FLUSH:
                raise
        finally:
            os.close(descriptor)


def _identity(source: str | Path | int) -> tuple[int, int] | None:
    """The same for every path and link to one file."""
    try:
        status = os.stat(source)  # noqa: PTH116  (it may be a descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()

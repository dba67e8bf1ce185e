"""Run tasks on a Dask cluster."""

import io
import itertools
import pickle
import pkgutil
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from xxhash import xxh3_64_hexdigest

from ipod_cli.errors import IpodError, MissingExtraError
from ipod_cli.runtime.workers import Progress, Workers

_LARGE_BYTES = 2**16
_CONNECT_SECONDS = 20
_ATTEMPTS = 4
"""At one task. More would only kill more workers."""

EDITION = xxh3_64_hexdigest(
    "".join(sorted(file.read_text("utf-8") for file in Path(__file__).parents[1].rglob("*.py"))).encode()
)
"""A digest of the package's source. Two commits can share a version number."""


class Cluster(Workers):
    """Workers whose `distribute` sends tasks to the Dask scheduler at `address`.

    Each large array among the tasks' shared arguments is sent once, and stays for as long as it lives here,
    so later rounds send only what changed. Dask may keep a single copy of it. If that is lost, it goes again.
    """

    def __init__(self, address: str, jobs: int = 1, progress: Progress | None = None) -> None:
        super().__init__(jobs, progress)
        self._address = address
        self._sent: dict[int, Any] = {}
        self._checked: set[str] = set()

    def __enter__(self) -> Self:
        try:
            from distributed import Client
        except ImportError:
            raise MissingExtraError("--scheduler", "cluster") from None
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise IpodError(f"cannot reach a Dask scheduler at {self._address}: {error}") from None
        super().__enter__()
        self._resources.callback(self._client.close)
        self._resources.callback(self._sent.clear)
        return self

    def distribute[Output](
        self, task: Callable[..., Output], items: Sequence[Any], *shared: Any
    ) -> list[Output]:
        return self._collect(self._on_cluster(task, items, shared), len(items))

    def _on_cluster[Output](
        self, task: Callable[..., Output], items: Sequence[Any], shared: tuple[Any, ...]
    ) -> Iterator[Output]:
        from distributed import KilledWorker

        packer = _Packer()
        packer.dump((task, shared))
        done, failures = 0, 0
        while done < len(items):
            if self._client.status != "running":
                raise IpodError(f"lost the Dask scheduler at {self._address}")
            try:
                for output, error in self._attempt(packer, items[done:]):
                    if error:
                        raise error
                    done, failures = done + 1, 0
                    yield output
            except (CancelledError, KilledWorker, OSError) as error:
                # Dask cancels the tasks whose data was lost with a worker.
                self._sent.clear()
                failures += 1
                if failures == _ATTEMPTS or isinstance(error, KilledWorker):
                    raise IpodError(
                        f"the cluster's workers keep dying, perhaps for lack of memory: {error}"
                    ) from None

    def _attempt(self, packer: _Packer, items: Sequence[Any]) -> Iterator[tuple[Any, IpodError | None]]:
        places = itertools.cycle(self._places())
        shared = [self._send(packer.stream.getvalue()), *map(self._send_once, packer.arrays)]
        # Items go as bytes, or Dask would look inside them for tasks and keys. They are dealt out, or they
        # would crowd on the worker that has the data.
        submit = partial(self._client.submit, _execute, EDITION, pure=False, allow_other_workers=True)
        futures = [submit(pickle.dumps(item), *shared, workers=[next(places)]) for item in items]
        try:
            for future in futures:
                yield pickle.loads(future.result())
        finally:
            if self._client.status == "running":
                self._client.cancel([future for future in futures if not future.done()])

    def _places(self) -> list[str]:
        """A worker's address for each of its threads. Waits for a first worker, and checks each new one."""
        while not (threads := self._client.nthreads()):
            warnings.warn(f"the cluster at {self._address} has no workers: waiting for one", stacklevel=1)
            self._client.wait_for_workers(1)
        if new := list(threads.keys() - self._checked):
            # The standard library asks, since a worker may not have this package at all.
            answers = self._client.run(
                pkgutil.resolve_name, f"{__name__}:EDITION", workers=new, on_error="return"
            )
            for worker, answer in answers.items():
                if answer == EDITION:
                    self._checked.add(worker)
                elif not isinstance(answer, OSError):  # Which means that the worker has gone.
                    raise _mismatch(worker)
        most = max(threads.values())
        return [worker for turn in range(most) for worker, count in threads.items() if turn < count]

    def _send(self, data: object) -> Any:
        key = f"ipod-{uuid.uuid4().hex}"
        return self._client.scatter({key: data}, timeout=_CONNECT_SECONDS)[key]

    def _send_once(self, array: np.ndarray) -> Any:
        if id(array) not in self._sent:
            self._sent[id(array)] = self._send(array)
            weakref.finalize(array, self._sent.pop, id(array), None)
        return self._sent[id(array)]


class _Packer(pickle.Pickler):
    """Pickles everything but large arrays, which it lists."""

    def __init__(self) -> None:
        self.stream = io.BytesIO()
        self.arrays: list[np.ndarray] = []
        super().__init__(self.stream)

    def persistent_id(self, thing: Any) -> int | None:
        if type(thing) is not np.ndarray or thing.nbytes < _LARGE_BYTES or thing.dtype.hasobject:
            return None
        self.arrays.append(thing)
        return len(self.arrays) - 1


class _Unpacker(pickle.Unpickler):
    def __init__(self, call: bytes, arrays: Sequence[np.ndarray]) -> None:
        super().__init__(io.BytesIO(call))
        self._arrays = arrays

    def persistent_load(self, place: int) -> np.ndarray:
        return self._arrays[place]


def _execute(edition: str, item: bytes, call: bytes, *arrays: np.ndarray) -> bytes:
    """On a worker. Errors come back as values, so that Dask doesn't log the expected ones as crashes."""
    if edition != EDITION:  # It joined after the check.
        from distributed import get_worker

        return pickle.dumps((None, _mismatch(get_worker().address)))
    task, shared = _Unpacker(call, arrays).load()
    try:
        # An unpickled array may rest on immutable bytes, and scipy refuses such a one as an index.
        return pickle.dumps((task(deepcopy(pickle.loads(item)), *shared), None))
    except IpodError as error:
        return pickle.dumps((None, error))


def _mismatch(worker: str) -> IpodError:
    return IpodError(
        f"the worker at {worker} lacks ipod-cli, or has another version of it: "
        "install this one there, and restart the worker"
    )

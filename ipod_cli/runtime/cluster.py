"""Run tasks on a Dask cluster."""

import io
import pickle
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ipod_cli.errors import IpodError, MissingExtraError
from ipod_cli.runtime.workers import Output, Progress, Workers

_LARGE_BYTES = 2**16
_CONNECT_SECONDS = 20


class Cluster(Workers):
    """Workers whose `distribute` sends tasks to the Dask scheduler at `address`.

    Each large array among the tasks' shared arguments goes to every worker once, and stays for as long as it
    lives here. So later rounds send only what changed, and a lost worker loses nothing.
    """

    def __init__(self, address: str, jobs: int = 1, progress: Progress | None = None) -> None:
        super().__init__(jobs, progress)
        self._address = address
        self._sent: dict[int, Any] = {}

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

    def distribute(self, task: Callable[..., Output], items: Sequence[Any], *shared: Any) -> list[Output]:
        return self._collect(self._on_cluster(task, items, shared), len(items))

    def _on_cluster(
        self, task: Callable[..., Output], items: Sequence[Any], shared: tuple[Any, ...]
    ) -> Iterator[Output]:
        from distributed import KilledWorker

        packer = _Packer()
        packer.dump((task, shared))
        call, arrays = (
            self._send(packer.stream.getvalue()),
            [self._send_once(array) for array in packer.arrays],
        )
        # Items go as bytes, or Dask would look inside them for tasks and keys.
        futures = [self._client.submit(_run, pickle.dumps(item), call, *arrays, pure=False) for item in items]
        try:
            for future in futures:
                output, error = pickle.loads(future.result())
                if error:
                    raise error
                yield output
        except KilledWorker as error:
            raise IpodError(
                f"the cluster's workers keep dying, perhaps for lack of memory: {error}"
            ) from None
        finally:
            self._client.cancel([future for future in futures if not future.done()])

    def _send(self, data: object) -> Any:
        key = f"ipod-{uuid.uuid4().hex}"
        return self._client.scatter({key: data}, broadcast=True, timeout=_CONNECT_SECONDS)[key]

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


def _run(item: bytes, call: bytes, *arrays: np.ndarray) -> bytes:
    """On a worker. Errors come back as values, so that Dask doesn't log the expected ones as crashes."""
    task, shared = _Unpacker(call, arrays).load()
    try:
        return pickle.dumps((task(pickle.loads(item), *shared), None))
    except IpodError as error:
        return pickle.dumps((None, error))

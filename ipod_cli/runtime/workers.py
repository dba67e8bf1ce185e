"""Run tasks on local threads, report their progress and time the stages."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from threadpoolctl import ThreadpoolController

type Progress = Callable[[str, int, int], None]
"""Told what is being done, how many of its pieces are finished, and how many there are."""


def blocks(count: int, size: int) -> list[slice]:
    """Cut range(count) into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _LibraryThreads:
    """A BLAS has one limit for the whole process, as OpenBLAS does, or one for each thread, as MKL does.

    So the first run of the process sets one, as does the first of each thread, and the last restores it. Only
    the thread that set the process's limit may restore it, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs: Counter[int] = Counter()
        self._restore: defaultdict[int | None, ExitStack] = defaultdict(ExitStack)
        """By thread, and under None for the process."""

    @contextmanager
    def limited(self, jobs: int) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            if not self._runs.total():
                self._limit_process(jobs, self._restore[None])
            if not self._runs[thread]:
                self._restore[thread].enter_context(self._blas.limit(limits=1))
            self._runs[thread] += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs[thread] -= 1
                if not self._runs[thread]:
                    self._restore.pop(thread).close()
                if not self._runs.total():
                    self._restore.pop(None).close()

    def _limit_process(self, jobs: int, restore: ExitStack) -> None:
        import pyarrow as pa
        import scipy.linalg  # noqa: F401  (scipy brings its own BLAS, which must be loaded to be limited)

        self._blas = ThreadpoolController().select(user_api="blas")
        owner, limit = restore.enter_context(ThreadPoolExecutor(1)), ExitStack()
        owner.submit(lambda: limit.enter_context(self._blas.limit(limits=1))).result()
        restore.callback(lambda: owner.submit(limit.close).result())
        restore.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(min(jobs, pa.cpu_count()))

    def limit_this_thread(self) -> None:
        """For a pool's thread, which ends with its run."""
        with self._lock:
            if self._runs.total():
                self._blas.limit(limits=1)


_library_threads = _LibraryThreads()


class Workers:
    """A pool of `jobs` threads, open inside a `with` block. `Workers()` runs everything in the caller.

    While the pool is open BLAS is held to one thread, so that threads never multiply, and Arrow to `jobs`.
    """

    def __init__(self, jobs: int = 1, progress: Progress | None = None) -> None:
        self.jobs = jobs
        self.seconds: dict[str, float] = {}
        self._progress = progress
        self._stage = ""
        self._pool: ThreadPoolExecutor | None = None
        self._thread = threading.local()
        self._closed = threading.Event()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        self._closed.clear()
        self._resources.enter_context(_library_threads.limited(self.jobs))
        if self.jobs > 1:
            self._pool = ThreadPoolExecutor(self.jobs, initializer=_library_threads.limit_this_thread)
            self._resources.callback(self._pool.shutdown, wait=False, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._resources.close()

    def __reduce__(self) -> tuple[type[Workers], tuple[()]]:
        # A task sent to a cluster runs its own subtasks where it lands.
        return Workers, ()

    @property
    def _in_task(self) -> bool:
        return getattr(self._thread, "depth", 0) > 0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Name the work inside for the progress display, and add its time to `seconds`.

        Stages within a task or within another stage count as part of it.
        """
        if self._in_task or self._stage:
            yield
            return
        self._stage, start = name, time.perf_counter()
        self._report(0, 0)
        try:
            yield
        finally:
            self._stage = ""
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    def map[Output](self, task: Callable[..., Output], items: Sequence[Any], *shared: Any) -> list[Output]:
        """Return [task(item, *shared) for item in items], computed on this machine. Tasks may call `map`."""
        return self._collect(self._on_threads(task, items, shared), len(items))

    def distribute[Output](
        self, task: Callable[..., Output], items: Sequence[Any], *shared: Any
    ) -> list[Output]:
        """Like `map`, for tasks that may run on a cluster: picklable, and writing to no shared array."""
        return self.map(task, items, *shared)

    def _on_threads[Output](
        self, task: Callable[..., Output], items: Sequence[Any], shared: tuple[Any, ...]
    ) -> Iterator[Output]:
        def run(item: Any) -> Output:
            if self._closed.is_set():
                raise CancelledError
            depth = getattr(self._thread, "depth", 0)
            self._thread.depth = depth + 1
            try:
                return task(item, *shared)
            finally:
                self._thread.depth = depth

        if self._pool is None or len(items) == 1:
            yield from map(run, items)
            return
        # A cancelled task stays in the pool's queue, behind all outer ones. It must hold no arrays there.
        calls = [partial(run, item) for item in items]
        futures = [self._pool.submit(lambda i: calls[i](), i) for i in range(len(items))]
        try:
            # A task that only waited for its subtasks could starve the pool, so it takes back unstarted ones.
            taken = {i: run(items[i]) for i, f in enumerate(futures) if self._in_task and f.cancel()}
            for i, future in enumerate(futures):
                yield taken[i] if i in taken else future.result()
        finally:
            for future in futures:
                future.cancel()
            calls.clear()

    def _collect[Output](self, outputs: Iterator[Output], total: int) -> list[Output]:
        collected = []
        for output in outputs:
            collected.append(output)
            self._report(len(collected), total)
        return collected

    def _report(self, done: int, total: int) -> None:
        if self._progress and not self._in_task:
            self._progress(self._stage, done, total)

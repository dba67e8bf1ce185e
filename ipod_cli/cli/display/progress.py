"""Two displays of a stage's progress and the time it has left."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Pace:
    """Estimates what is left of a run of equal pieces. A stage may hold several runs, one after another."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._start = self._latest = clock()

    def describe(self, done: int, total: int) -> str:
        if done <= 1:
            self._start = self._latest
        self._latest = self._clock()
        if not 0 < done < total:
            return ""
        left = (self._latest - self._start) * (total - done) / done
        return f"{done:,} of {total:,}, about {duration(left)} left"


class ProgressLines:
    """For a log: nothing in a short run, then lines that grow further apart, even within one long piece."""

    FIRST_SECONDS = 5.0
    LONGEST_SECONDS = 300.0

    def __init__(self, write: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._write = write
        self._clock = clock
        self._pace = Pace(clock)
        self._start = clock()
        self._due = self._start + self.FIRST_SECONDS
        self._state = ""
        self._ended: threading.Event | None = None

    def update(self, stage: str, done: int, total: int) -> None:
        pace = self._pace.describe(done, total)
        self._state = f"{stage}: {pace}" if pace else stage
        if self._ended is None:
            self._ended = threading.Event()
            threading.Thread(target=self._keep_logging, args=[self._ended], daemon=True).start()

    def clear(self) -> None:
        if self._ended is not None:
            self._ended.set()
            self._ended = None

    def log_if_due(self) -> None:
        if (now := self._clock()) >= self._due:
            elapsed = now - self._start
            self._due = now + min(max(self.FIRST_SECONDS, elapsed / 4), self.LONGEST_SECONDS)
            self._write(f"[{duration(elapsed)}] {self._state}")

    def _keep_logging(self, ended: threading.Event) -> None:
        while not ended.wait(1):
            self.log_if_due()


class ProgressBar:
    """For a terminal: one line that redraws itself, and leaves no trace."""

    def __init__(self, console: Console) -> None:
        from rich import progress

        self._pace = Pace(time.monotonic)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[pace]}", style="dim"),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.add_task("", total=None, pace="")
        (self._task,) = self._bar.tasks

    def update(self, stage: str, done: int, total: int) -> None:
        pace = self._pace.describe(done, total)
        self._task.total = total if pace else None  # Between runs of pieces the bar pulses.
        self._bar.update(self._task.id, description=stage, completed=done, pace=pace)
        self._bar.start()

    def clear(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

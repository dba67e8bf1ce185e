"""What a command runs in: a terminal, workers, and its input. Import it once the command runs."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipod_cli.api import steps
from ipod_cli.cli.terminal import Terminal
from ipod_cli.data.notes import Note, counted, first_few
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.table.labelled import Table
from ipod_cli.options.data import InputOptions
from ipod_cli.options.keywords import pick
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Session:
    terminal: Terminal
    workers: Workers
    reading: InputOptions
    strict: bool

    def read(self, source: str) -> Table:
        return steps.read(source, self.reading, self.workers)

    def prepare(self, table: Table) -> Prepared:
        """Also tells the user what was read, dropped and filled."""
        prepared = steps.prepare(table, self.reading, self.workers)
        size = (
            f"{counted(prepared.observations.n, 'observation')} of {counted(len(prepared.names), 'variable')}"
        )
        self.terminal.say(f"{size} from {prepared.source}: {first_few(prepared.names, 3)}", "Read ")
        self.announce(prepared.notes, prepared.source)
        return prepared

    def announce(self, notes: Iterable[Note], source: str) -> None:
        """Show notes and warnings. Under `--strict`, a warning is an error."""
        if self.strict:
            steps.refuse_warnings(notes, source)
        for note in notes:
            if note.warning:
                self.terminal.warn(f"{source}: {note.message}")
            else:
                self.terminal.say(note.message, "Note: ")

    def inputs(self, *files: str | Path | None) -> list[str | Path | int]:
        """All that the run reads, for `OutputFolder` to protect: these files, and those that options name."""
        named = [part for item in self.reading.covariates for part in (item, *item.split(","))]
        return [0 if file == "-" else file for file in (*files, *named) if file is not None]


@contextmanager
def open_session(values: Mapping[str, Any]) -> Iterator[Session]:
    """From the values of `input_options`. Those that a command lacks take their defaults."""
    reading = pick(InputOptions, values)
    with (
        Terminal(values.get("quiet", False)) as terminal,
        _library_warnings_shown(terminal),
        _compilation_announced(terminal),
        steps.make_workers(values.get("jobs"), values.get("scheduler"), terminal.progress) as workers,
    ):
        yield Session(terminal, workers, reading, values.get("strict", False))


@contextmanager
def _library_warnings_shown(terminal: Terminal) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: terminal.warn(str(message))
        yield


@contextmanager
def _compilation_announced(terminal: Terminal) -> Iterator[None]:
    """Explain the first run's pause. numba sends no event for a kernel that it finds in its cache."""
    if not terminal.interactive:
        yield
        return
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: event.Event) -> None:
            if not self.announced:
                self.announced = True
                terminal.say("Compiling the numerical kernels. Later runs reuse them and start sooner.")

        def on_end(self, _: event.Event) -> None:
            """Only the start is of interest."""

    with event.install_listener("numba:compile", Announcer()):
        yield

"""Standard error: progress, notes, warnings and errors. It uses rich on a terminal, plain lines elsewhere."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self

from ipod_cli.cli.display.progress import ProgressBar, ProgressLines
from ipod_cli.data.notes import UNPRINTABLE, Note, counted, first_few

if TYPE_CHECKING:
    from rich.console import Console

    from ipod_cli.data.preparation.learning import Prepared


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, so that a name stays text."""
    return UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def rich_console(*, stderr: bool) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class Terminal:
    """Where a run talks to its user. `quiet` leaves only warnings and errors."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.interactive = sys.stderr is not None and sys.stderr.isatty()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        """Inside the block, libraries' warnings come here too."""
        self._resources.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: self.warn(str(message))
        if self.interactive:
            self._resources.enter_context(_compilation_announced(self))
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        self.end_progress()

    def say(self, text: str, label: str = "") -> None:
        """One line, opening with a bold label."""
        if not self.quiet:
            self._write(label, "bold", text)

    def warn(self, text: str) -> None:
        self._write("Warning: ", "bold yellow", text)

    def error(self, text: str) -> None:
        self._write("Error: ", "bold red", text)

    def show_input(self, prepared: Prepared) -> None:
        rows, names = counted(prepared.observations.n, "observation"), prepared.names
        size = f"{rows} of {counted(len(names), 'variable')}"
        self.say(f"{size} from {prepared.source}: {first_few(names, 3)}", "Read ")

    def show_notes(self, notes: Sequence[Note], source: str) -> None:
        for note in notes:
            if note.warning:
                self.warn(f"{source}: {note.message}")
            else:
                self.say(note.message, "Note: ")

    def progress(self, stage: str, done: int, total: int) -> None:
        if stage and not self.quiet:
            self._progress.update(printable(stage), done, total)

    def end_progress(self) -> None:
        """Take the bar off the screen. Call it before writing to standard output."""
        self._progress.clear()

    @cached_property
    def _console(self) -> Console:
        return rich_console(stderr=True)

    @cached_property
    def _progress(self) -> ProgressBar | ProgressLines:
        animated = self.interactive and not self.quiet and self._console.is_interactive
        return ProgressBar(self._console) if animated else ProgressLines(self.say)

    def _write(self, label: str, style: str, text: str) -> None:
        with suppress(OSError):  # A log that is closed or full must not cost the result.
            if self.interactive:
                from rich.table import Column, Table

                # A grid wraps a long line between words, and under its own start.
                line = Table.grid(Column(style=style, no_wrap=True), Column(overflow="fold"))
                line.add_row(printable(label), printable(text))
                self._console.print(line)
            elif sys.stderr is not None:
                sys.stderr.write(printable(label + text) + "\n")
                sys.stderr.flush()


def _compilation_announced(terminal: Terminal) -> AbstractContextManager[object]:
    """Explain the first run's pause. numba sends no event for a kernel that it finds in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: event.Event) -> None:
            if not self.announced:
                self.announced = True
                terminal.say("Compiling the numerical kernels. Later runs reuse them and start sooner.")

        def on_end(self, _: event.Event) -> None:
            """Only the start is of interest."""

    return event.install_listener("numba:compile", Announcer())

"""Take one input from its file to its folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from ipod_cli.cli.session import Session
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.table.labelled import Table
from ipod_cli.options.data import InputOptions
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.folder import Contents, OutputFolder
from ipod_cli.results.result import Result
from ipod_cli.runtime.workers import Workers

Outcome = TypeVar("Outcome", Result, FactorResult)


@dataclass(frozen=True, kw_only=True)
class Job(Generic[Outcome]):
    """What a command does with each input."""

    session: Session
    values: Mapping[str, Any]
    """Those of `batch_options` and `folder_options`, among others."""
    analyse: Callable[[Prepared, InputOptions, Any, Workers], Outcome]
    settings: object
    """The third argument of `analyse`."""
    files: Sequence[str]
    """Those that `contents` may name. A clash is refused before the work starts."""
    contents: Callable[[Outcome], Contents]
    check: Callable[[Prepared], object] = lambda prepared: None
    """Raises now what `contents` would raise after the work."""

    def lock(self, subfolder: str = "") -> AbstractContextManager[OutputFolder | None]:
        """The `-o` folder, or one within it. None without `-o`."""
        if self.values["output"] is None:
            return nullcontext()
        inputs = self.session.inputs(*self.values["sources"], self.values.get("groups"))
        return OutputFolder(self.values["output"] / subfolder, force=self.values["force"], inputs=inputs)

    def run_alone(self) -> Outcome:
        session = self.session
        with self.lock() as folder:
            prepared = self.start(partial(session.read, self.values["sources"][0]), folder)
            outcome = self.analyse(prepared, session.reading, self.settings, session.workers)
            self.finish(prepared, outcome, folder)
        session.terminal.end_progress()
        return outcome

    def start(self, read: Callable[[], Table], folder: OutputFolder | None) -> Prepared:
        if folder is not None:
            folder.require_free(self.files)
        prepared = self.session.prepare(read())
        self.check(prepared)
        return prepared

    def finish(self, prepared: Prepared, outcome: Outcome, folder: OutputFolder | None) -> None:
        self.session.announce(outcome.notes[len(prepared.notes) :], prepared.source)
        if folder is not None:
            with self.session.workers.stage("writing"):
                folder.publish(self.contents(outcome))

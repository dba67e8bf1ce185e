"""The way from an input to its outcome and its folder, which the functions and the commands all take."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from ipod_cli.data.notes import Note
from ipod_cli.data.preparation import learning
from ipod_cli.data.preparation.covariates import gather_groups
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.preparation.sharing import Shared
from ipod_cli.data.reading import Source, read_table
from ipod_cli.data.side_files import read_groups
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import split_groups
from ipod_cli.errors import InputError
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.options.running import OutputOptions, RunOptions
from ipod_cli.results.export.graphml import write_graphml
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.result import Result
from ipod_cli.results.store.folder import OutputFolder, Storable, Writer
from ipod_cli.runtime.machine import usable_cores
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    from ipod_cli.results.comparison import Comparison

GRAPHML = "network.graphml"
REPORT = "report.html"

type Outcome = Result | FactorResult | Comparison
type Analysis[Kind: Outcome] = Callable[[Prepared, InputOptions, Any, Workers], Kind]
"""Its third argument is the analysis's own options."""


class Listener(Protocol):
    """Told of a run as it goes."""

    def progress(self, stage: str, done: int, total: int) -> None: ...
    def end_progress(self) -> None: ...
    def show_input(self, prepared: Prepared) -> None: ...
    def show_notes(self, notes: Sequence[Note], source: str) -> None: ...


def has_latent_variables(options: object) -> bool:
    """Whether an analysis with these options reads cells by their kinds."""
    return not (isinstance(options, CompareOptions) or getattr(options, "plain", False))


class Runner:
    """Its workers are open inside a `with` block.

    `inputs` are the files that the run reads, which it must not overwrite. `files` are those that it may
    write, and `method` is what its summary will call it: a clash is refused before the work starts.
    """

    def __init__(
        self,
        reading: InputOptions,
        running: RunOptions,
        output: OutputOptions | None = None,
        *,
        inputs: Iterable[str | Path] = (),
        files: Iterable[str] = (),
        method: str | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.reading, self.running, self.output = reading, running, output or OutputOptions()
        self.files = [*files, *[GRAPHML] * self.output.graphml, *[REPORT] * self.output.report]
        self._method, self._listener = method, listener
        covariates = [part for item in reading.covariates for part in (item, *item.split(","))]
        named = filter(None, [*inputs, *covariates, reading.group_by, self.output.groups])
        self._inputs: list[str | Path | int] = [0 if file == "-" else file for file in named]
        if self.output.report:
            from ipod_cli.results.report.pages import require_report_extra

            require_report_extra()
        jobs, progress = running.jobs or usable_cores(), listener.progress if listener else running.progress
        if running.scheduler is None:
            self.workers = Workers(jobs, progress)
        else:
            from ipod_cli.runtime.cluster import Cluster

            self.workers = Cluster(running.scheduler, jobs, progress)

    def __enter__(self) -> Self:
        self.workers.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.workers.__exit__(*error)

    def run[Kind: Outcome](self, analyse: Analysis[Kind], options: object, source: Source) -> Kind:
        """All the steps, for one input."""
        with self.open_folder() as folder:
            prepared = self.start(partial(self.read, source), folder, options)
            outcome = analyse(prepared, self.reading, options, self.workers)
            self.finish(prepared, outcome, folder)
        if self._listener:
            self._listener.end_progress()
        return outcome

    def open_folder(self, subfolder: str = "") -> AbstractContextManager[OutputFolder | None]:
        """The `-o` folder, or one within it. None without `-o`."""
        if self.output.folder is None:
            return nullcontext()
        return OutputFolder(self.output.folder / subfolder, force=self.output.force, inputs=self._inputs)

    def read(self, source: Source, **changes: Any) -> Table:
        with self.workers.stage("reading"):
            return read_table(source, replace(self.reading, **changes), self.workers)

    def read_groups(self, source: Source) -> dict[str, Table]:
        """The rows of each group of --group-by."""
        assert self.reading.group_by is not None
        table, column = gather_groups(self.read(source), self.reading.group_by, self.reading)
        groups = split_groups(table, column)
        return {
            name: replace(rows, source=f"{rows.source} ({column} {name})") for name, rows in groups.items()
        }

    def start(
        self,
        read: Callable[[], Table],
        folder: OutputFolder | None,
        options: object,
        shared: Shared | None = None,
    ) -> Prepared:
        """Read and prepare an input, and raise now whatever would stop its outcome from being written.

        `options` are the analysis's. The input as read is let go, unless that will learn from it again.
        """
        if folder is not None:
            folder.require_free(self.files, self._method)
        table = read()
        with self.workers.stage("preparing"):
            shared = shared or Shared(None)
            kinds = shared.kinds if has_latent_variables(options) else None
            prepared = learning.prepare(
                table.noted(*shared.notes), self.reading, self.workers, shared.names, kinds
            )
        if self._listener:
            self._listener.show_input(prepared)
        self._announce(prepared.notes, prepared.source)
        if self.output.groups:
            read_groups(self.output.groups, prepared.names)
        return prepared if isinstance(options, CompareOptions) else replace(prepared, unprepared=None)

    def finish(self, prepared: Prepared, outcome: Outcome, folder: OutputFolder | None) -> None:
        self._announce(outcome.notes[len(prepared.notes) :], prepared.source)
        if folder is not None:
            self.publish(outcome, folder)

    def publish(self, outcome: Storable, folder: OutputFolder) -> list[str]:
        """Returns the names of the files."""
        output = self.output
        with self.workers.stage("writing"):
            contents = outcome.contents(format=output.format, dense=output.dense, workers=self.workers)
            contents = replace(contents, files={**contents.files, **self._extra_files(outcome)})
            folder.publish(contents)
        return contents.names()

    def _extra_files(self, outcome: Any) -> dict[str, Writer]:
        files: dict[str, Callable[..., None]] = {}
        if self.output.graphml:
            files[GRAPHML] = partial(write_graphml, outcome)
        if self.output.report:
            from ipod_cli.results.report.pages import WRITERS

            files[REPORT] = partial(WRITERS[type(outcome)], outcome)
            if self.output.groups:
                files[REPORT] = partial(files[REPORT], groups=read_groups(self.output.groups, outcome.names))
        return files

    def _announce(self, notes: Sequence[Note], source: str) -> None:
        if self.running.strict and (messages := [note.message for note in notes if note.warning]):
            raise InputError(f"{source}: {'; '.join(messages)} (an error under --strict)")
        if self._listener:
            self._listener.show_notes(notes, source)

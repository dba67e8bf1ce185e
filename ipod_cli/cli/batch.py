"""Run a job on several inputs or groups. One that fails doesn't stop the rest."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Generic

import click

from ipod_cli.cli.failures import exit_status, explain
from ipod_cli.cli.job import Job, Outcome
from ipod_cli.data.notes import first_few
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import split_groups
from ipod_cli.options.data import InputOptions
from ipod_cli.results.subfolders import named_after_files, named_after_groups
from ipod_cli.runtime.workers import Workers

# A cluster gets many inputs at once, within what the client can hold. Local threads share one at a time.
_WAVE_INPUTS = 64
_WAVE_BYTES = 1 << 30


def is_batch(values: Mapping[str, Any]) -> bool:
    return values["batch"] or values["group_by"] is not None or len(values["sources"]) > 1


class Batch(Generic[Outcome]):
    """`show` is told each member's name and outcome, once that is written."""

    def __init__(self, job: Job[Outcome], show: Callable[[str, Outcome], None]) -> None:
        self._job: Job[Outcome] = job
        self._show: Callable[[str, Outcome], None] = show
        self._session = job.session
        self._statuses: dict[str, int] = {}
        self.summaries: dict[str, Mapping[str, Any]] = {}
        """Each member's summary, or its `error`, under its subfolder's name."""

    def run(self) -> None:
        sources = named_after_files(self._job.values["sources"])
        wave: dict[str, Prepared] = {}
        with self._job.lock():
            for name, read in self._members(sources):
                with self._recording_failure(name), self._job.lock(name) as folder:
                    wave[name] = self._job.start(read, folder)
                if self._is_full(wave):
                    self._analyse(wave)
                    wave = {}
            self._analyse(wave)
        self._session.terminal.end_progress()

    def conclude(self) -> None:
        """Say what succeeded. After failures, exit with 2 if only inputs were at fault, else with 1."""
        tally = f"{len(self.summaries) - len(self._statuses):,} of {len(self.summaries):,} succeeded"
        if not self._statuses:
            self._session.terminal.say(tally, "Batch: ")
            return
        self._session.terminal.error(f"{tally}; these failed: {first_few(list(self._statuses), 20)}")
        raise click.exceptions.Exit(min(self._statuses.values()))

    def _members(self, sources: Mapping[str, str]) -> Iterator[tuple[str, Callable[[], Table]]]:
        column = self._session.reading.group_by
        for name, source in sources.items():
            if column is None:
                yield name, partial(self._session.read, source)
                continue
            groups: dict[str, Table] = {}
            subfolders: dict[str, str] = {}
            with self._recording_failure(name):
                groups = split_groups(self._session.read(source), column)
                subfolders = named_after_groups(groups)
            parent = f"{name}/" if len(sources) > 1 or self._job.values["batch"] else ""
            for subfolder, group in subfolders.items():
                table = groups.pop(group)
                yield parent + subfolder, partial(replace, table, source=f"{table.source} ({column} {group})")

    def _is_full(self, wave: Mapping[str, Prepared]) -> bool:
        held = sum(prepared.observations.values.nbytes for prepared in wave.values())
        return self._job.values["scheduler"] is None or len(wave) >= _WAVE_INPUTS or held >= _WAVE_BYTES

    def _analyse(self, wave: Mapping[str, Prepared]) -> None:
        workers = self._session.workers
        task = partial(_attempt, self._job.analyse, self._session.reading, self._job.settings)
        if len(wave) > 1:
            with workers.stage("running the batch"):
                outcomes = workers.distribute(task, list(wave.values()), workers)
        else:  # Alone, it shows its own progress and spreads its own tasks.
            outcomes = [task(prepared, workers) for prepared in wave.values()]
        for (name, prepared), outcome in zip(wave.items(), outcomes, strict=True):
            with self._recording_failure(name), self._job.lock(name) as folder:
                if isinstance(outcome, Exception):
                    raise outcome
                self._job.finish(prepared, outcome, folder)
            if name not in self._statuses:
                self.summaries[name] = outcome.summary
                self._show(name, outcome)
        workers.seconds.clear()

    @contextmanager
    def _recording_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._statuses[name] = exit_status(error)
            self.summaries[name] = {"error": explain(error)}
            self._session.terminal.error(f"{name} failed: {explain(error)}")


def _attempt(
    analyse: Callable[..., Any], reading: InputOptions, settings: object, prepared: Prepared, workers: Workers
) -> Any:
    """Return the error of a failure, since raising it would cancel the rest of the wave."""
    try:
        return analyse(prepared, reading, settings, workers)
    except Exception as error:
        return error

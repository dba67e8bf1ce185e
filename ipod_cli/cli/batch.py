"""Run an analysis on several inputs or groups. One that fails doesn't stop the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import click

from ipod_cli.api.runner import Analysis, Outcome, Runner, has_latent_variables
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.data.notes import first_few
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.preparation.sharing import Offer, Shared, batch_variables
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import exit_status, explain
from ipod_cli.options.data import InputOptions
from ipod_cli.results.store.subfolders import named_after_files, named_after_groups
from ipod_cli.runtime.workers import Workers

# A cluster gets many inputs at once, within what the client can hold. Local threads share one at a time.
_WAVE_INPUTS = 64
_WAVE_BYTES = 1 << 30


def is_batch(runner: Runner, sources: Sequence[str]) -> bool:
    return runner.output.batch or runner.reading.group_by is not None or len(sources) > 1


class Batch[Kind: Outcome]:
    def __init__(self, runner: Runner, terminal: Terminal, analyse: Analysis[Kind], options: object) -> None:
        self._runner = runner
        self._terminal = terminal
        self._options = options
        self._task = partial(_attempt, analyse, runner.reading, options)
        self._statuses: dict[str, int] = {}
        self.summaries: dict[str, Mapping[str, Any]] = {}
        """Each member's summary, or its `error`, under its subfolder's name."""

    def run(self, sources: Sequence[str]) -> Iterator[tuple[str, Kind]]:
        """Yields each member's name and outcome, once that is written."""
        runner, named = self._runner, named_after_files(sources)
        wave: dict[str, Prepared] = {}
        with self._terminal, runner, runner.open_folder():
            for name, read, shared in self._members(named):
                with self._recording_failure(name), runner.open_folder(name) as folder:
                    wave[name] = runner.start(read, folder, self._options, shared)
                if self._is_full(wave):
                    yield from self._analyse(wave)
                    wave = {}
            yield from self._analyse(wave)

    def conclude(self) -> None:
        """Say what succeeded. After failures, exit with 2 if only inputs were at fault, else with 1."""
        tally = f"{len(self.summaries) - len(self._statuses):,} of {len(self.summaries):,} succeeded"
        if not self._statuses:
            self._terminal.say(tally, "Batch: ")
            return
        self._terminal.error(f"{tally}; these failed: {first_few(list(self._statuses), 20)}")
        raise click.exceptions.Exit(min(self._statuses.values()))

    def _members(
        self, sources: Mapping[str, str]
    ) -> Iterator[tuple[str, Callable[[], Table], Shared | None]]:
        """Each one's name, how to read it, and the variables that it shares with others."""
        for name, source in sources.items():
            if self._runner.reading.group_by is None:
                yield name, partial(self._runner.read, source), None
                continue
            groups: dict[str, Table] = {}
            subfolders: dict[str, str] = {}
            with self._recording_failure(name):
                groups = self._runner.read_groups(source)
                subfolders = named_after_groups(groups)
            shared = self._shared(groups.values())
            parent = f"{name}/" if len(sources) > 1 or self._runner.output.batch else ""
            for subfolder, group in subfolders.items():
                yield parent + subfolder, partial(groups.pop, group), shared

    def _shared(self, groups: Iterable[Table]) -> Shared:
        runner, offers = self._runner, []
        with runner.workers.stage("preparing"):
            for table in groups:
                with suppress(Exception):  # It fails again in its turn, and is recorded then.
                    offers.append(
                        Offer.of(table, runner.reading, has_latent_variables(self._options), runner.workers)
                    )
        return batch_variables(offers, runner.reading.top) if len(offers) > 1 else Shared(None)

    def _is_full(self, wave: Mapping[str, Prepared]) -> bool:
        held = sum(prepared.observations.values.nbytes for prepared in wave.values())
        return self._runner.running.scheduler is None or len(wave) >= _WAVE_INPUTS or held >= _WAVE_BYTES

    def _analyse(self, wave: Mapping[str, Prepared]) -> Iterator[tuple[str, Kind]]:
        workers = self._runner.workers
        if len(wave) > 1:
            with workers.stage("running the batch"):
                outcomes = workers.distribute(self._task, list(wave.values()), workers)
        else:  # Alone, it shows its own progress and spreads its own tasks.
            outcomes = [self._task(prepared, workers) for prepared in wave.values()]
        for (name, prepared), outcome in zip(wave.items(), outcomes, strict=True):
            with self._recording_failure(name), self._runner.open_folder(name) as folder:
                if isinstance(outcome, Exception):
                    raise outcome
                self._runner.finish(prepared, outcome, folder)
            if name not in self._statuses:
                self.summaries[name] = outcome.summary
                yield name, outcome
        workers.seconds.clear()

    @contextmanager
    def _recording_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._statuses[name] = exit_status(error)
            self.summaries[name] = {"error": explain(error)}
            self._terminal.error(f"{name} failed: {explain(error)}")


def _attempt(
    analyse: Callable[..., Any], reading: InputOptions, settings: object, prepared: Prepared, workers: Workers
) -> Any:
    """Return the error of a failure, since raising it would cancel the rest of the wave."""
    try:
        return analyse(prepared, reading, settings, workers)
    except Exception as error:
        return error

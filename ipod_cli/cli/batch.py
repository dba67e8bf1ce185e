"""Run an analysis on several inputs or groups. One that fails doesn't stop the rest."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any, Generic

import click

from ipod_cli.api.runner import Analysis, Outcome, Runner
from ipod_cli.cli.display.terminal import UNPRINTABLE, Terminal
from ipod_cli.data.notes import first_few
from ipod_cli.data.preparation.covariates import gather_groups
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import split_groups
from ipod_cli.errors import InputError, exit_status, explain
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

# A cluster gets many inputs at once, within what the client can hold. Local threads share one at a time.
_WAVE_INPUTS = 64
_WAVE_BYTES = 1 << 30

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
# Separators, what file systems refuse or terminals obey, and dots that would hide a folder or leave one.
_UNSAFE = re.compile(rf'[/\\<>:"|?*]|{UNPRINTABLE.pattern}|^\.+|^$')
_LONGEST_BYTES = 200


def is_batch(runner: Runner, sources: Sequence[str]) -> bool:
    return runner.output.batch or runner.reading.group_by is not None or len(sources) > 1


class Batch(Generic[Outcome]):
    def __init__(
        self, runner: Runner, terminal: Terminal, analyse: Analysis[Outcome], options: object
    ) -> None:
        self._runner = runner
        self._terminal = terminal
        self._task = partial(_attempt, analyse, runner.reading, options)
        self._statuses: dict[str, int] = {}
        self.summaries: dict[str, Mapping[str, Any]] = {}
        """Each member's summary, or its `error`, under its subfolder's name."""

    def run(self, sources: Sequence[str]) -> Iterator[tuple[str, Outcome]]:
        """Yields each member's name and outcome, once that is written."""
        runner, named = self._runner, named_after_files(sources)
        wave: dict[str, Prepared] = {}
        with self._terminal, runner, runner.open_folder():
            for name, read in self._members(named):
                with self._recording_failure(name), runner.open_folder(name) as folder:
                    wave[name] = runner.start(read, folder)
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

    def _members(self, sources: Mapping[str, str]) -> Iterator[tuple[str, Callable[[], Table]]]:
        reading = self._runner.reading
        for name, source in sources.items():
            if reading.group_by is None:
                yield name, partial(self._runner.read, source)
                continue
            groups: dict[str, Table] = {}
            subfolders: dict[str, str] = {}
            with self._recording_failure(name):
                table, column = gather_groups(self._runner.read(source), reading.group_by, reading)
                groups = split_groups(table, column)
                subfolders = named_after_groups(groups)
            parent = f"{name}/" if len(sources) > 1 or self._runner.output.batch else ""
            for subfolder, group in subfolders.items():
                table = groups.pop(group)
                yield parent + subfolder, partial(replace, table, source=f"{table.source} ({column} {group})")

    def _is_full(self, wave: Mapping[str, Prepared]) -> bool:
        held = sum(prepared.observations.values.nbytes for prepared in wave.values())
        return self._runner.running.scheduler is None or len(wave) >= _WAVE_INPUTS or held >= _WAVE_BYTES

    def _analyse(self, wave: Mapping[str, Prepared]) -> Iterator[tuple[str, Outcome]]:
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


def named_after_files(sources: Iterable[str]) -> dict[str, str]:
    """Each subfolder's name, with the input that goes there."""
    return _assign(sources, _stem)


def named_after_groups(groups: Iterable[str]) -> dict[str, str]:
    return _assign(groups, str)


def _stem(source: str) -> str:
    path = PurePath("stdin" if source == "-" else source)
    return PurePath(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def _assign(members: Iterable[str], title: Callable[[str], str]) -> dict[str, str]:
    titles = [(member, title(member)) for member in members]
    uses = Counter(_folded(_safe(text, "_")) for _, text in titles)
    assigned: dict[str, tuple[str, str]] = {}
    for member, text in titles:
        name = _safe(text, "_")
        if uses[_folded(name)] > 1:  # Such as <5 and >5.
            name = _safe(text, lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()) or "_")
        if (key := _folded(name)) in assigned:
            raise InputError(
                f"{assigned[key][1]!r} and {member!r} would share the subfolder {name}: rename one"
            )
        assigned[key] = name, member
    return dict(assigned.values())


def _safe(text: str, replacement: str | Callable[[re.Match[str]], str]) -> str:
    return _UNSAFE.sub(replacement, text).encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")


def _folded(name: str) -> str:
    """As macOS and Windows compare names."""
    return unicodedata.normalize("NFC", name).casefold()

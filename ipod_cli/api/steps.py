"""The steps from an input to a named result, which the Python API and the commands both take."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from ipod_cli.data.notes import Note, warn
from ipod_cli.data.preparation import learning
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.reading import Source, read_table
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError, VariableError
from ipod_cli.estimators.fit import Fit
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import IpodOptions, Options, TiltOptions
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.provenance import describe_input, describe_run
from ipod_cli.results.result import Result
from ipod_cli.runtime.machine import usable_cores
from ipod_cli.runtime.workers import Progress, Workers


def make_workers(jobs: int | None, scheduler: str | None = None, progress: Progress | None = None) -> Workers:
    """Threads on every usable core unless `jobs` is given, and a Dask cluster if `scheduler` is."""
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be at least 1")
    if scheduler is None:
        return Workers(jobs or usable_cores(), progress)
    from ipod_cli.runtime.cluster import Cluster

    return Cluster(scheduler, jobs or usable_cores(), progress)


def read(source: Source, reading: InputOptions, workers: Workers) -> Table:
    with workers.stage("reading"):
        return read_table(source, reading, workers)


def prepare(table: Table, reading: InputOptions, workers: Workers) -> Prepared:
    with workers.stage("preparing"):
        return learning.prepare(table, reading, workers)


def estimate(
    prepared: Prepared, reading: InputOptions, options: IpodOptions | TiltOptions, workers: Workers
) -> Result:
    """Run the estimator that `options` belong to. `reading` is only recorded."""
    # Each estimator brings its own kernels, which the other's users should not wait for.
    with naming_errors(prepared):
        if isinstance(options, IpodOptions):
            from ipod_cli.estimators.ipod import fit_ipod

            fit = fit_ipod(prepared.observations, options, workers)
        else:
            from ipod_cli.estimators.tilt import fit_tilt

            fit = fit_tilt(prepared.observations, options, workers)
    return name_fit(fit, prepared, describe_run([options, reading], workers.seconds))


def estimate_k(prepared: Prepared, reading: InputOptions, options: Options, workers: Workers) -> FactorResult:
    from ipod_cli.estimators.pipeline import count_factors

    with naming_errors(prepared):
        count = count_factors(prepared.observations, options, workers)
    provenance = describe_input(prepared) | describe_run([options, reading], workers.seconds)
    return FactorResult.of(count, names=prepared.names, notes=prepared.notes, provenance=provenance)


def name_fit(fit: Fit, prepared: Prepared, run: Mapping[str, Any]) -> Result:
    """Put the input's labels and notes on a fit. `run` comes from `describe_run`."""
    labels, notes = prepared.row_labels, prepared.notes
    if labels is not None:
        labels = np.asarray(labels) if pa.types.is_integer(labels.type) else labels.to_pylist()
    if not fit.positive_definite:
        notes += (warn("indefinite", "the estimate is not positive definite; without --plain it always is"),)
    return Result.of(
        fit,
        names=prepared.names,
        row_labels=labels,
        row_label_name=prepared.row_label_name,
        annotations=prepared.annotations,
        notes=notes,
        provenance=describe_input(prepared) | dict(run),
    )


@contextmanager
def naming_errors(prepared: Prepared) -> Iterator[None]:
    """Give the numerical code's input errors the name of the file, and of the variable."""
    try:
        yield
    except VariableError as error:
        raise InputError(
            f"{prepared.source}: column {prepared.names[error.index]!r} {error.problem}"
        ) from None
    except InputError as error:
        raise InputError(f"{prepared.source}: {error}") from None


def refuse_warnings(notes: Iterable[Note], source: str) -> None:
    """What `--strict` does."""
    if messages := [note.message for note in notes if note.warning]:
        raise InputError(f"{source}: {'; '.join(messages)} (an error under --strict)")

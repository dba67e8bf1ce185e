"""The way from groups of rows to their differences, which `diff` takes as a function and as a command."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ipod_cli.api import analyses
from ipod_cli.api.runner import Runner
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import counted, first_few, warn
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.data.preparation.matrix_input import is_symmetric_matrix
from ipod_cli.data.preparation.sharing import Offer, common_variables
from ipod_cli.data.reading import Source
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.estimators.differences.pooling import LEAST_ROWS, Pool
from ipod_cli.estimators.differences.subjects import Subjects, count_subjects
from ipod_cli.estimators.differences.tests import find_differences
from ipod_cli.estimators.fit import MIN_VARIABLES
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.results.differences import DiffResult, group_subfolders
from ipod_cli.results.report.paths import file_names
from ipod_cli.results.store.subfolders import stem
from ipod_cli.results.store.summary import describe_run

MOST_GROUPS = 50


def named_inputs(sources: Sequence[Source]) -> dict[str, Source]:
    """Files by their names, with the folders that differ if these clash. Anything else by its position."""
    paths = [str(source) for source in sources if isinstance(source, str | Path)]
    if len(paths) < len(sources):
        return {str(number): source for number, source in enumerate(sources, 1)}
    if len(set(map(Path, paths))) < len(paths):
        raise InputError("diff was given the same input twice")
    names = [*map(stem, paths)]
    return dict(zip(names if len(set(names)) == len(names) else file_names(paths), paths, strict=True))


def run_diff(runner: Runner, sources: Mapping[str, Source], options: IpodOptions) -> DiffResult:
    if (len(sources) == 1) != (runner.reading.group_by is not None):
        raise InputError("diff takes one input with --group-by, or one input for each of two or more groups")
    with runner.open_folder() as folder:
        if folder is not None:
            folder.require_free(runner.files, "diff")
        tables = _tables(runner, sources)
        group_subfolders(list(tables))  # Names that clash are refused before the work.
        result = _compared(runner, _prepared(runner, tables, options), options)
        inputs = [
            str(source) if isinstance(source, str | Path) else Table.source for source in sources.values()
        ]
        result = replace(result, inputs=tuple(inputs))
        if folder is not None:
            runner.publish(result, folder)
    return result


def _tables(runner: Runner, sources: Mapping[str, Source]) -> dict[str, Table]:
    if runner.reading.group_by is None:
        # The groups choose their --top together, so a sparse input may not be narrowed by its own.
        tables = {name: runner.read(source, top=None) for name, source in sources.items()}
    else:
        tables = runner.read_groups(*sources.values())
    for table in filter(is_symmetric_matrix, tables.values()):
        raise InputError(
            f"{table.source} is a symmetric matrix, but diff needs the observations, to permute them"
        )
    small = [name for name, table in tables.items() if len(table.values) < LEAST_ROWS]
    if not 2 <= (count := len(tables) - len(small)) <= MOST_GROUPS:
        cause = f"; too small: {first_few(small)}" if small else ""
        raise InputError(
            f"diff needs 2 to {MOST_GROUPS} groups of {LEAST_ROWS} rows or more, not {count}{cause}"
        )
    message = f"left out {counted(len(small), 'group')} of fewer than {LEAST_ROWS} rows"
    notes = [warn("small_groups", message, small)] if small else []
    first, *others = (name for name in tables if name not in small)
    return {first: tables[first].noted(*notes)} | {name: tables[name] for name in others}


def _prepared(runner: Runner, tables: Mapping[str, Table], options: IpodOptions) -> dict[str, Prepared]:
    """With the same variables, in the same order."""
    with runner.workers.stage("preparing"):
        offers = [Offer.of(table, runner.reading, True, runner.workers) for table in tables.values()]
    shared = common_variables(offers, runner.reading.top)
    if len(shared.names or []) < MIN_VARIABLES:
        raise InputError(
            "the groups have fewer than two usable variables in common: check the columns' names"
        )
    groups = {name: runner.start(partial(tables.__getitem__, name), None, options, shared) for name in tables}
    names = next(iter(groups.values())).names
    if len(subjects := {prepared.rows.subject for prepared in groups.values()}) > 1 and None in subjects:
        raise InputError(
            "only some of the groups seem to have subjects: give --subject COLUMN, or --subject none"
        )
    for prepared in groups.values():
        if lost := sorted(set(shared.names or []).difference(prepared.names)):
            raise InputError(
                f"{prepared.source} can't use {first_few(lost)} in its complete rows: give --exclude"
            )
        design = prepared.observations.design
        if (rows := len(prepared.values) - (design.rank if design else 0)) < LEAST_ROWS:
            raise InputError(
                f"{prepared.source} has {counted(rows, 'row')} left, and diff needs {LEAST_ROWS}"
            )
    return {name: _in_order(prepared, names) for name, prepared in groups.items()}


def _in_order(prepared: Prepared, names: list[str]) -> Prepared:
    if prepared.names == names:
        return prepared
    ordered = prepared.select(names)
    assert isinstance(ordered, Prepared)
    observations = replace(prepared.observations, values=ordered.values)
    places = positions_of(names, prepared.names)
    if covariates := observations.covariates:
        observations = replace(
            observations, covariates=replace(covariates, loadings=covariates.loadings[places])
        )
    if cells := observations.cells:
        observations = replace(observations, cells=cells.of_variables(places))
    return replace(ordered, observations=observations)


def _compared(runner: Runner, groups: Mapping[str, Prepared], options: IpodOptions) -> DiffResult:
    workers, first = runner.workers, next(iter(groups.values()))
    with analyses.naming_errors(replace(first, source="the pooled groups")):
        paired = analyses.paired_variables(first.names, options.pairs)
        pool = Pool.of([prepared.observations for prepared in groups.values()], options, workers)
    with workers.stage("testing differences"):
        tests = find_differences(pool, paired, workers)
    if options.fdr:
        asked = False if paired is None else paired[tests.source] | paired[tests.target]
        tests = tests[np.flatnonzero((tests.q_value <= options.fdr) | asked)]
    own, details = replace(options, k=pool.k, criterion=None, max_k=None), pool.problem.details()
    if Subjects.of(pool.panels):
        details |= count_subjects([panel for each in groups.values() if (panel := each.observations.panel)])
    del pool
    seconds, fits = dict(workers.seconds), {}
    for name, prepared in groups.items():
        workers.seconds.clear()
        fits[name] = analyses.estimate(prepared, runner.reading, own, workers)
        runner.finish(prepared, fits[name], None)
    seconds["fitting the groups"] = sum(sum(fit.summary["seconds"].values()) for fit in fits.values())
    return DiffResult(
        groups=fits,
        tests=tests,
        notes=tuple(dict.fromkeys(note for fit in fits.values() for note in fit.notes)),
        provenance={"details": details, **describe_run([options, runner.reading], seconds)},
    )

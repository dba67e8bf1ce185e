"""Learn a `Preparation` from a table, and make the finite matrix that an estimator takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ipod_cli.arrays import Indices
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import counted, inform
from ipod_cli.data.preparation.applying import Preparation, checksums
from ipod_cli.data.preparation.calendars import Calendar, ended_before, excusing, in_window, is_one_series
from ipod_cli.data.preparation.codes import refuse_codes
from ipod_cli.data.preparation.covariates import gather_covariates
from ipod_cli.data.preparation.diagnostics import diagnose, refuse_levels
from ipod_cli.data.preparation.flat import blank_flat_runs, even_trends
from ipod_cli.data.preparation.kinds import check_kind_options, measure, note_coarse
from ipod_cli.data.preparation.matrix_input import prepare_covariance, refuse_covariance
from ipod_cli.data.preparation.missing import drop_gaps, drop_stopped, note_gaps
from ipod_cli.data.preparation.panel import drop_unanswered, note_panel, subject_means, with_panel
from ipod_cli.data.preparation.regression import drop_uncovered_rows, learn_coding, regress
from ipod_cli.data.preparation.statistics import Ranges, by_columns, mean, variance
from ipod_cli.data.preparation.transforms import (
    ACROSS_COLUMNS,
    Step,
    divisors,
    learn_transforms,
)
from ipod_cli.data.preparation.units import in_common_units
from ipod_cli.data.preparation.variables import keep_top, screen_columns, select_columns
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES, Observations
from ipod_cli.estimators.latent.cells import CONTINUOUS
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared(Table):
    """The table that a fit sees."""

    observations: Observations
    preparation: Preparation | None = None
    """None for a covariance matrix."""
    stopped: tuple[str, ...] = ()
    """The variables whose values stop before the end, like a delisted stock's."""
    unprepared: tuple[Table, Table | None] | None = None
    """The input and its covariates, to learn from again."""
    covariates: Table | None = None
    """Where their effects on latent variables are still to be found."""

    @property
    def row_labels(self) -> pa.Array | None:
        return None if self.observations.sample_size else super().row_labels


def prepare(
    table: Table,
    options: InputOptions | None = None,
    workers: Workers | None = None,
    among: list[str] | None = None,
    kinds: Mapping[str, str] | None = None,
) -> Prepared:
    """Select, transform, fill and adjust. An InputError's message starts with the file's name.

    Without `kinds`, values are taken as they are. Empty, it leaves the kinds to the options and the values.
    """
    options, workers = options or InputOptions(), workers or Workers()
    kinds = None if options.looks_ahead or options.between else kinds
    with errors_about(table.source):
        check_kind_options(table, options, kinds is not None and not options.lags)
        if options.covariance:
            table = prepare_covariance(table, options)
            _require_size(table, least_rows=0)
            observations = Observations(table.values, sample_size=options.covariance)
            return Prepared(**vars(table), observations=observations)
        refuse_covariance(table)
        covariates = gather_covariates(table, options, workers) if options.covariates else None
        whole = table
        if (options.is_series or options.last) and is_one_series(table, covariates):
            variables = select_columns(table.without(covariates.names if covariates else ()), options)
            table = in_window(table, variables.names, options)
            covariates = covariates and covariates.at(table.rows.positions)
        margin = options.rows_needed(len(table.values)) + options.differences
        ended = ended_before(table, whole, margin) if options.last else set()
        prepared = learn(*with_panel(table, covariates, options), options, workers, among=among, kinds=kinds)
        return replace(prepared, notes=excusing(prepared.notes, ended))


def learn(
    given: Table,
    covariates: Table | None,
    options: InputOptions,
    workers: Workers,
    training: Indices | None = None,
    among: list[str] | None = None,
    kinds: Mapping[str, str] | None = None,
) -> Prepared:
    """Prepare all rows, or those at the positions `training` alone. `among` takes the place of --top."""
    table, coding, unprepared = given, None, (given, covariates)
    if covariates:
        covariates = subject_means(covariates) if options.between else covariates
        coding = learn_coding(covariates, table.names, options, training, workers)
        table = table.without({*covariates.names, *covariates.text}).noted(*covariates.notes)
    table = select_columns(table, options)
    screened, ranges = _screened(table.at(training), workers, options)
    if training is None:
        table = screened
        refuse_codes(screened, ranges, options.keep_values, workers)
    else:
        # The rows between stay through the transforms, so that differences are between true neighbours.
        end = np.flatnonzero(np.isin(table.rows.positions, training))[-1] + 1
        table = table.select(screened.names).take_rows(slice(end))
    calendar = Calendar.of(table, options)
    levels = table if options.keep_flat else blank_flat_runs(table, options.transform, calendar)
    table, steps = learn_transforms(levels, options.transform, training, workers)
    table = table.at(training)
    if options.between:
        table = subject_means(replace(table, text={}))
    elif table.rows.panel and options.missing != "error":
        table = drop_unanswered(table)
    table = _cut(table, steps, options, among, workers)
    if even := even_trends(levels, table.rows.positions, options.transform).intersection(table.names):
        reason = "with a constant rate of change, but for rounding"
        table = table.drop_columns(np.isin(table.names, list(even)), "constant_columns", reason)
    if covariates and coding:
        unknown = coding.code(covariates, table.rows.positions, workers).unknown
        table = drop_uncovered_rows(table, unknown, options.missing)
    # Fewer or other values can leave a column constant, so each change is followed by a new screening.
    if table.values is not screened.values:
        table, ranges = _screened(table, workers)
    if ranges.has_gaps.any():
        before, table = table, drop_gaps(table, options)
        if table.values is not before.values:
            table, ranges = _screened(table, workers)
    table, subject_variances = in_common_units(note_panel(table))
    ranges = ranges if subject_variances is None else Ranges.of(table.values, workers)
    transformed, regression, design, explained = table, None, None, None
    if covariates and coding:
        table, regression, design, explained = regress(table, coding, covariates, workers)
        _require_size(table)
    measurement, cells, as_values = None, None, np.ones(len(transformed.names), bool)
    if kinds is not None and options.lags:
        table = table.noted(*note_coarse(levels, transformed.select(table.names), options, workers))
    elif kinds is not None:
        measurement, cells = measure(levels, transformed.select(table.names), kinds, options, workers)
    if measurement:
        as_values[positions_of(table.names, transformed.names)] = np.isin(
            measurement.kinds, [CONTINUOUS, "censored"]
        )
    if training is None:
        # The subjects' means would pass for slow moves.
        refuse_levels((transformed if table.rows.subject is None else table).values, options.transform)
        table = table.noted(*diagnose(transformed, ranges, options.transform, as_values, workers))
    table, stopped = note_gaps(table, options) if ranges.has_gaps.any() else (table, ())

    inputs = screened.names if ACROSS_COLUMNS.intersection(options.transform) else table.names
    columns = positions_of(inputs, screened.names)
    if subject_variances is not None:
        subject_variances = subject_variances[positions_of(table.names, transformed.names)]
    preparation = Preparation(
        inputs=inputs,
        keep_flat=options.keep_flat,
        transforms=[Step(step.transform, step.parameters[:, columns]) for step in steps],
        names=table.names,
        regression=regression,
        measurement=measurement,
        subject=table.rows.subject,
        times=[*table.rows.times],
        between=options.between,
        subject_variances=subject_variances,
        checksums=checksums(given, inputs)[np.isin(given.rows.positions, table.rows.positions)],
        means=by_columns(mean, table.values, workers) if ranges.has_gaps.any() else table.values.mean(axis=0),
    )
    values = table.values if table.values.flags.forc else table.values.copy(order="K")
    return Prepared(
        **vars(replace(table, values=values)),
        observations=Observations(
            values,
            design=design,
            covariates=explained,
            cells=cells,
            panel=table.rows.panel,
            is_series=calendar.is_series,
        ),
        preparation=preparation,
        stopped=stopped,
        unprepared=unprepared,
        covariates=covariates if measurement else None,
    )


def _cut(
    table: Table, steps: list[Step], options: InputOptions, among: list[str] | None, workers: Workers
) -> Table:
    """After --top; and after --last, where subjects or times had to be put in order first."""
    if options.last and options.last < (n := len(table.values)):
        note = inform("last_rows", f"kept the last {options.last:,} of {n:,} rows")
        table = table.take_rows(slice(-options.last, None)).noted(note)
    _require_size(table)
    spreads = dict(zip(table.names, divisors(steps, len(table.names)), strict=True))
    if options.forecast and options.missing != "error":
        table = drop_stopped(table, options)
    if among is not None:
        return table.without(set(table.names).difference(among))
    if not options.top:
        return table
    if options.missing in ("fill", "drop-columns") and np.isnan(table.values).any():
        table = drop_gaps(table, options)  # Or a column that is to go would take a place.
    variances = by_columns(variance, table.values, workers) * np.square(
        [spreads[name] for name in table.names]
    )
    return keep_top(table, variances, options.top)


def _screened(table: Table, workers: Workers, options: InputOptions | None = None) -> tuple[Table, Ranges]:
    _require_size(table)
    table, ranges = screen_columns(table, (options or InputOptions()).rows_needed(len(table.values)), workers)
    _require_size(table)
    return table, ranges


def _require_size(table: Table, least_rows: int = MIN_ROWS) -> None:
    n, p = table.values.shape
    if n < least_rows or p < MIN_VARIABLES:
        lack = counted(n, "row") if n < least_rows else counted(p, "usable variable")
        needed = least_rows if n < least_rows else MIN_VARIABLES
        causes = "".join(f"; {note.message}" for note in table.notes)
        if p == 1 and n >= least_rows:
            causes += (
                ". Several files are never joined: put their series side by side, or stack them for --long"
            )
        raise InputError(f"{lack} found, where at least {needed} are needed{causes}")

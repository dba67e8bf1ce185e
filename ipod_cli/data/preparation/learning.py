"""Turn a table into the finite matrix that an estimator takes."""

from dataclasses import dataclass

import pyarrow as pa

from ipod_cli.data.notes import counted, inform
from ipod_cli.data.preparation.covariates import drop_uncovered_rows, gather_covariates, regress_out
from ipod_cli.data.preparation.diagnostics import diagnose, name_dependent_columns, undeclared_codes
from ipod_cli.data.preparation.matrix_input import prepare_covariance, refuse_covariance
from ipod_cli.data.preparation.missing import drop_gaps, fill
from ipod_cli.data.preparation.statistics import Ranges, by_columns, variance
from ipod_cli.data.preparation.transforms import apply_transforms
from ipod_cli.data.preparation.variables import keep_top, screen_columns, select_columns
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES, Observations
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared(Table):
    """The table that a fit sees."""

    observations: Observations

    @property
    def row_labels(self) -> pa.Array | None:
        return None if self.observations.sample_size else super().row_labels


def prepare(table: Table, options: InputOptions | None = None, workers: Workers | None = None) -> Prepared:
    """Select, transform, fill and adjust. An InputError's message starts with the file's name."""
    options, workers = options or InputOptions(), workers or Workers()
    with errors_about(table.source):
        if options.covariance:
            table = prepare_covariance(table, options)
            _require_size(table, least_rows=0)
            observations = Observations(table.values, sample_size=options.covariance)
        else:
            refuse_covariance(table)
            table, observations = _prepare_rows(table, options, workers)
    return Prepared(**vars(table), observations=observations)


def _prepare_rows(table: Table, options: InputOptions, workers: Workers) -> tuple[Table, Observations]:
    covariates, observed, spent = None, None, 0
    if options.covariates:
        table, covariates = gather_covariates(table, options, workers)
    table, ranges = _screened(select_columns(table, options), workers, options.min_prevalence)
    table = screened = table.noted(*undeclared_codes(table, ranges))
    table = _transformed(table, options, workers)
    if covariates:
        table = drop_uncovered_rows(table, covariates, options)
    # Fewer or other values can leave a column constant, so each change is followed by a new screening.
    if table.values is not screened.values:
        table, ranges = _screened(table, workers)
    if ranges.has_gaps.any():
        table, ranges = _screened(drop_gaps(table, options.missing), workers)
    table = diagnose(table, ranges, options.transform, workers)
    table = name_dependent_columns(table, "clr" not in options.transform, workers)
    if ranges.has_gaps.any():
        table, observed = fill(table, options.seed, workers)
    if covariates:
        table, spent, kept = regress_out(table, covariates)
        observed = None if observed is None else observed[:, kept]
        _require_size(table)
    values = table.values if table.values.flags.forc else table.values.copy(order="K")
    return table, Observations(values, observed=observed, covariates=spent)


def _transformed(table: Table, options: InputOptions, workers: Workers) -> Table:
    """After --transform, --last and --top."""
    table, norms = apply_transforms(table, options.transform, workers)
    if options.last and options.last < (n := len(table.values)):
        note = inform("last_rows", f"kept the last {options.last:,} of {n:,} rows")
        table = table.take_rows(slice(-options.last, None)).noted(note)
    _require_size(table)
    if options.top:
        table = keep_top(table, by_columns(variance, table.values, workers) * norms**2, options.top)
    return table


def _screened(table: Table, workers: Workers, min_prevalence: float | None = None) -> tuple[Table, Ranges]:
    _require_size(table)
    table, ranges = screen_columns(table, min_prevalence, workers)
    _require_size(table)
    return table, ranges


def _require_size(table: Table, least_rows: int = MIN_ROWS) -> None:
    n, p = table.values.shape
    if n < least_rows or p < MIN_VARIABLES:
        lack = counted(n, "row") if n < least_rows else counted(p, "usable variable")
        needed = least_rows if n < least_rows else MIN_VARIABLES
        causes = "".join(f"; {note.message}" for note in table.notes)
        raise InputError(f"{lack} found, where at least {needed} are needed{causes}")

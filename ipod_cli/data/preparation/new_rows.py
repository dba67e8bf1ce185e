"""Put rows that a fit has not seen through its preparation, whatever columns they come with."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import counted, first_few, inform, warn
from ipod_cli.data.preparation.applying import Preparation, checksums
from ipod_cli.data.preparation.calendars import is_one_series, open_rows, without_stale_cells
from ipod_cli.data.preparation.covariates import find_covariates
from ipod_cli.data.preparation.panel import subject_means, with_panel
from ipod_cli.data.preparation.regression import Coding, Regression
from ipod_cli.data.table.labelled import RowIndex, Table, errors_about
from ipod_cli.data.table.reshaping import column_as_text
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit
from ipod_cli.linalg.design import Design
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class NewRows:
    table: Table
    unclipped: Floats
    """Its values without winsorize."""
    is_stale: Mask
    was_learnt: Mask
    """Whether the fit had a row with the same values."""


def prepare_new_rows(
    table: Table, preparation: Preparation, fit: Fit, label_name: str, options: InputOptions, workers: Workers
) -> NewRows:
    """Latent variables get their posterior means.

    `label_name` is the fit's column of labels, which a few rows may not suffice to recognise.
    """
    options = replace(options, transform=tuple(step.transform for step in preparation.transforms))
    with errors_about(table.source):
        if (used := options.differences) >= len(table.values):
            raise InputError(f"the fit took differences, so give the {counted(used, 'row')} before too")
        table = _in_the_fits_case(table, preparation)
        if table.rows.labels is None and label_name in (*table.names, *table.text):
            labels = column_as_text(table, label_name, "").fill_null("")
            table = replace(table, rows=replace(table.rows, labels=labels, label_name=label_name))
        regression = preparation.regression
        covariates = _covariates(table, regression.coding, options) if regression else None
        # Without lags the rows' times don't matter, and need not be in order.
        table = replace(table, rows=replace(table.rows, times=table.rows.times if fit.lags else ()))
        covariates = covariates and replace(covariates, rows=table.rows)
        given, is_stale = table, np.zeros(len(table.values), bool)
        if has_calendar := options.is_series and is_one_series(table, covariates):
            table, is_stale = _trading_rows(table, preparation, used)
            covariates = covariates and covariates.at(table.rows.positions)
        table, covariates = with_panel(table, covariates, options)
        table = _with_columns(table, preparation)
        if np.isinf(table.values).any():
            raise InputError(table.first_cell(np.isinf(table.values)))
        is_known = np.isin(checksums(table, preparation.inputs), preparation.checksums)
        known = table.rows.positions[is_known]
        if covariates and preparation.between:
            covariates = subject_means(covariates)

    def prepared(preparation: Preparation) -> Table:
        rows = _prepared(table, covariates, preparation, fit, options, workers)
        return _placed(rows, given.rows[used:][-(options.last or 0) :]) if has_calendar else rows

    clipped, unclipped = prepared(preparation), preparation.unclipped()
    positions = clipped.rows.positions
    return NewRows(
        clipped,
        (prepared(unclipped) if "winsorize" in options.transform else clipped).values,
        np.isin(positions, given.rows.positions[is_stale]),
        np.isin(positions, known),
    )


def _in_the_fits_case(table: Table, preparation: Preparation) -> Table:
    """Rename the columns that differ from the fit's only in letter case, where that leaves no doubt."""
    coding = preparation.regression.coding if preparation.regression else None
    given, needed = [*table.names, *table.text], {*preparation.inputs}
    needed |= {*coding.numeric, *coding.categorical} if coding else set()
    absent, spare = needed.difference(given), set(given) - needed
    counts = Counter(name.casefold() for name in (*absent, *spare))
    spelling = {name.casefold(): name for name in absent if counts[name.casefold()] == 2}
    renamed = {name: spelling[name.casefold()] for name in spare if name.casefold() in spelling}
    if not renamed:
        return table
    names = [renamed.get(name, name) for name in table.names]
    text = {renamed.get(name, name): cells for name, cells in table.text.items()}
    note = inform("letter_case", "matched in another letter case", sorted(renamed))
    return replace(table, names=names, text=text).noted(note)


def _trading_rows(table: Table, preparation: Preparation, differences: int) -> tuple[Table, Mask]:
    """As the fit chose its own; and which of the given rows were stale."""
    given, is_stale = set(table.names), np.zeros(len(table.values), bool)
    if not (names := [name for name in preparation.inputs if name in given]):
        return table, is_stale
    if not preparation.keep_flat:
        table, is_stale = without_stale_cells(table, names, differences > 0)
    rows = open_rows(table.select(names).values)
    return table.take_rows(rows) if len(rows) > differences else table, is_stale


def _placed(table: Table, rows: RowIndex) -> Table:
    """Among these rows, of which the others are empty."""
    values, table = np.full((len(rows.positions), len(table.names)), np.nan), table.at(rows.positions)
    values[np.isin(rows.positions, table.rows.positions)] = table.values
    return replace(table, values=values, rows=rows, text={})


def _prepared(
    table: Table,
    covariates: Table | None,
    preparation: Preparation,
    fit: Fit,
    options: InputOptions,
    workers: Workers,
) -> Table:
    last = slice(-(options.last or 0), None)
    needed = slice(None) if table.rows.panel else last
    if preparation.measurement:
        table, means = preparation.recorded(table, workers).take_rows(needed), fit.mean
        table = replace(table, values=_posterior_means(table, covariates, preparation, fit, workers))
    else:
        table, means = preparation.apply(table, covariates, workers).take_rows(needed), preparation.means
    if (regression := preparation.regression) and covariates:
        table = _net_of_levels(table, means, regression, covariates, workers)
    if (panel := table.rows.panel) is None:
        return table
    shown = table.rows.reading_order()[last]
    if fit.lags:
        innovations = fit.lags.autoregression.innovations(table.values - means, panel, fit.precision)
        table = replace(table, values=means + innovations)
        if len(rows := shown[~panel.has_past(fit.lags.autoregression.lags)[shown]]):
            message = "these rows lack the rows before them, and so a score"
            table = table.noted(inform("rows_without_past", message, table.rows.describe(rows)))
    return table.take_rows(shown)


def _net_of_levels(
    table: Table, means: Floats, regression: Regression, covariates: Table, workers: Workers
) -> Table:
    """Give the residuals the errors' covariance. An effect learnt from m rows adds 1/m of it.

    A new subject is centred on its own m rows, which takes 1/m away.
    """
    coded = regression.coding.code(covariates, table.rows.positions, workers)
    deviations, is_new = table.values - means, ~coded.unknown & (coded.groups < 0)
    added = 1 / np.append(regression.sizes, np.inf)[coded.groups] * bool(regression.coding.categorical)
    if (panel := table.rows.panel) and table.rows.subject in regression.coding.categorical:
        sizes = panel.members.T @ (panel.members @ ~np.isnan(deviations).all(axis=1))
        own = np.flatnonzero(is_new & (sizes > 1))
        deviations[own] = Design(panel.labels, deviations[:, :0]).within(deviations)[own]
        added[own], is_new[own] = -1 / sizes[own], False
    table = replace(table, values=means + deviations / np.sqrt(1 + added)[:, None])
    for rows, kind, message in (
        (coded.unknown, "rows_without_covariates", "these rows lack a covariate, and so a score"),
        (is_new, "new_levels", "the effect of a new level counts as unusual in"),
    ):
        if rows.any():
            table = table.noted(warn(kind, message, table.rows.describe(np.flatnonzero(rows))))
    return table


def _posterior_means(
    table: Table, covariates: Table | None, preparation: Preparation, fit: Fit, workers: Workers
) -> Floats:
    """Less their depths and the covariates' effects. Gaps stay."""
    from ipod_cli.estimators.latent.propagation import latent_means

    assert preparation.measurement is not None and fit.latent is not None
    effects = np.zeros(table.values.shape)
    if (regression := preparation.latent_regression) and covariates:
        effects -= regression.remove(replace(table, values=effects), covariates, workers).values
    cells, fitted = preparation.measurement.read(table.values), fit.mean + np.nan_to_num(effects)
    deviations = latent_means(cells, fitted, fit.precision, fit.latent.excess_variances)
    return np.where(np.isnan(table.values + effects), np.nan, fit.mean + deviations)


def _with_columns(table: Table, preparation: Preparation) -> Table:
    """Those that the preparation takes. One that is absent is all gaps."""
    given, kept = set(table.names), set(preparation.names)
    if given.isdisjoint(kept):
        raise InputError(
            f"there is none of the result's variables, such as {first_few(preparation.names, 3)}: "
            "check the names, and --transpose"
        )
    present = [name for name in preparation.inputs if name in given]
    values = np.full((len(table.values), len(preparation.inputs)), np.nan)
    values[:, positions_of(present, preparation.inputs)] = table.select(present).values
    if absent := [name for name in preparation.names if name not in given]:
        message = f"took as gaps {counted(len(absent), 'variable')} without a numeric column"
        table = table.noted(warn("absent_columns", message, absent))
    return replace(table, values=values, names=preparation.inputs, annotations={})


def _covariates(table: Table, coding: Coding, options: InputOptions) -> Table:
    needed, own = [*coding.numeric, *coding.categorical], {*table.names, *table.text}
    given = (*options.covariates, *(name for name in needed if name in own))
    categorical = tuple(coding.categorical) if given else ()
    found = find_covariates(table, replace(options, covariates=given, categorical=categorical))
    if absent := [name for name in needed if name not in (*found.names, *found.text)]:
        raise InputError(
            f"the fit regressed out {first_few(absent)}: add the columns, or give --covariates FILE"
        )
    return found

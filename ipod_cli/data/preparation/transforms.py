"""The transforms of --transform. Each keeps the gaps where they are.

A transform takes logarithms, or adjusts the values by parameters that it has learnt, or does both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.preparation.spans import learn_spans, with_spans
from ipod_cli.data.preparation.statistics import by_columns, centre_and_spread, mean, variance
from ipod_cli.data.preparation.winsorizing import winsorized
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.options.data import DIFFERENCING, RETURNS
from ipod_cli.runtime.workers import Workers, blocks

ACROSS_COLUMNS = DIFFERENCING | {"clr", "winsorize"}
"""What these make of a cell depends on the rest of its row."""
_MOST_PARTS, _RETURNS_NEGATIVE = 0.75, 0.2
_SPLITS = ((3, 2), *((shares, 1) for shares in (2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50)))


@dataclass(frozen=True, eq=False)
class Step:
    transform: str
    parameters: Floats
    """A column for each variable. It has no rows if the transform learns nothing."""


def learn_transforms(
    table: Table, transforms: Sequence[str], training: Indices | None, workers: Workers
) -> tuple[Table, list[Step]]:
    """Learn from the rows at the positions `training`. All are transformed, so that neighbours stay so."""
    steps = []
    for name in transforms:
        parts = composition(table.at(training).values) if name == "clr" else None
        table = _logged(table, name, parts)
        seen = _differenced(table) if name in DIFFERENCING else table
        parameters = _learn(name, seen.at(training).values, workers)
        steps.append(Step(name, parameters if parts is None else np.where(parts, parameters, np.nan)))
        table = _adjusted(table, steps[-1], transforms, workers)
    return table, steps


def apply_transforms(table: Table, steps: Sequence[Step], workers: Workers) -> Table:
    transforms = [step.transform for step in steps]
    for step in steps:
        parts = ~np.isnan(step.parameters[0]) if step.transform == "clr" else None
        table = _adjusted(_logged(table, step.transform, parts), step, transforms, workers)
    return table


def divisors(steps: Sequence[Step], p: int) -> Floats:
    """What each column is divided by to give it unit norm, which --top must undo."""
    norms = [step.parameters[0] for step in steps if step.transform == "log-entropy"]
    return np.prod([np.ones(p), *norms], axis=0)


def returns_among(transforms: Sequence[str]) -> str | None:
    """The transform that makes returns of prices, if any does."""
    return next((name for name in transforms if name in RETURNS), None)


def split_hint(value: float, returns: str | None) -> str:
    """Such as ", like a 2-for-1 split", if the price ratio is within 5% of a usual one. Otherwise nothing."""
    if returns is None or (returns == "return" and value <= -1):
        return ""
    log_return = np.log1p(value) if returns == "return" else value
    misses = [abs(abs(log_return) - np.log(new / old)) for new, old in _SPLITS]
    new, old = _SPLITS[np.argmin(misses)][:: 1 if log_return < 0 else -1]
    return f", like a {new}-for-{old} split" if min(misses) < 0.05 else ""


def _learn(name: str, values: Floats, workers: Workers) -> Floats:
    match name:
        case "diff" | "log-return" | "return":
            return learn_spans(values, workers)
        case "winsorize":
            return by_columns(centre_and_spread, values, workers)
        case "rank":
            return _ranking(values, workers)
        case "log-entropy":
            return by_columns(_norms, values, workers)
        case "clr":
            return by_columns(mean, values, workers)[None]
    return np.empty((0, values.shape[1]))


def _logged(table: Table, name: str, parts: Mask | None) -> Table:
    values = table.values
    match name:
        case "log":
            outside, need = values <= 0, "values above zero: log1p allows zeros"
        case "log-return" | "return":
            outside, need = values <= 0, "prices above zero: give --na-value if it marks a gap, or use diff"
        case "log1p":
            outside, need = values <= -1, "values above -1"
        case "log-entropy" | "clr":
            outside, need = (values < 0) & (True if parts is None else parts), "counts"
        case _:
            return table
    if outside.any():
        if name in RETURNS and np.mean(values[:, outside.any(axis=0).argmax()] < 0) > _RETURNS_NEGATIVE:
            outside = outside & (np.arange(values.shape[1]) == outside.any(axis=0).argmax())
            need = "prices, and that column looks like returns already: --exclude it, or drop the transform"
        raise InputError(f"{table.first_cell(outside)}, but --transform {name} needs {need}")
    if parts is not None:
        return replace(
            table, values=np.log(values + _count_sizes(values[:, parts]) / 2, out=values.copy(), where=parts)
        )
    return replace(table, values=(np.log1p if name in ("log1p", "log-entropy") else np.log)(values))


def composition(values: Floats) -> Mask:
    """The columns that are parts of a whole, as against a few measurements beside them, such as pH."""
    # Estimated counts may have fractions, but most of a column's are whole, or it has zeros.
    is_whole = mean(np.where(np.isnan(values), np.nan, abs(values - values.round()) < 1e-3)) > 0.5
    if is_whole.mean() > _MOST_PARTS and np.fmax.reduce(values[:, is_whole], axis=None) > 1:
        return is_whole | (np.fmin.reduce(values) == 0)
    shares = ~(abs(values) > 1).any(axis=0)
    are_shares = shares.mean() > _MOST_PARTS and np.allclose(
        np.nansum(values[:, shares], axis=1), 1, atol=0.02
    )
    return shares if are_shares else np.ones(values.shape[1], bool)


def as_counts(values: Floats) -> Floats:
    """Proportions as the counts that they came from, if each row saw its rarest part once."""
    sizes = _count_sizes(values)
    return values / np.where(sizes > 0, sizes, np.fmin.reduce(values, axis=1, keepdims=True))


def _count_sizes(values: Floats) -> Floats:
    """What one count is worth in each row: 1, unless the row was rescaled, as proportions are.

    Then a row with zeros has seen its rarest part about once, and a row without needs no pseudocount.
    """
    least = np.fmin.reduce(values, axis=1, where=values > 0, initial=np.inf)
    sizes = np.where((values == 0).any(axis=1), least, 0)
    # More than percentages add up to: these may be estimated counts, whose fractions mean little.
    sizes = np.where(np.nansum(values, axis=1) > 101, sizes.clip(1), sizes)
    return np.where((values > np.floor(values)).any(axis=1), sizes, 1)[:, None]


def _adjusted(table: Table, step: Step, transforms: Sequence[str], workers: Workers) -> Table:
    match step.transform:
        case "diff" | "log-return":
            return _differenced(table, step.parameters, workers)
        case "return":
            table = _differenced(table, step.parameters, workers)
            return replace(table, values=np.expm1(table.values))
        case "clr":
            return _rows_centred(table, step.parameters[0])
        case "winsorize":
            is_series = table.rows.dates is not None or not DIFFERENCING.isdisjoint(transforms)
            tamed = winsorized(table.values, step.parameters, workers, is_series)
            return _clipped(table, tamed, returns_among(transforms))
        case "log-entropy":
            return replace(table, values=table.values / step.parameters)
        case "rank":
            parts = blocks(len(table.names), -(-len(table.names) // (8 * workers.jobs)))
            ranked = workers.map(lambda part: _ranked(table.values[:, part], step.parameters[:, part]), parts)
            return replace(table, values=np.hstack(ranked))
    return table


def _differenced(table: Table, spans: Floats | None = None, workers: Workers | None = None) -> Table:
    """Each subject loses its first row. Without a model of `spans`, the change after a gap is a gap."""
    panel, dates = table.rows.panel, table.rows.dates
    is_same = np.ones(len(table.values), bool)[1:] if panel is None else np.diff(panel.subjects) == 0
    if dates is not None and (repeats := np.flatnonzero((dates[1:] == dates[:-1]) & is_same)).size:
        message = "differences are taken between rows of the same date; --long or --group-by may be needed"
        table = table.noted(warn("repeated_dates", message, table.rows.describe(repeats + 1)))
    if len(table.values) < 2:
        raise InputError("there are too few rows to take differences")
    changes = np.diff(table.values, axis=0)
    if spans is not None and workers:
        firsts = (panel or Panel.of_series(len(table.values))).firsts
        changes = with_spans(changes, table.values, firsts, spans, workers)
    table = replace(table.take_rows(slice(1, None)), values=changes)
    return table if is_same.all() else table.take_rows(np.flatnonzero(is_same))


def _rows_centred(table: Table, means: Floats) -> Table:
    """`means` is NaN for a column that is no part of the composition."""
    # Centring the columns first keeps a gap in a large or small column from shifting its whole row.
    parts = ~np.isnan(means)
    centres = mean((table.values - means).T)[:, None] + means[parts].mean()
    table = replace(table, values=table.values - centres * parts)
    message = "clr leaves as they are the columns that are not counts"
    return table if parts.all() else table.noted(inform("not_parts", message, table.names_of(~parts)))


def _clipped(table: Table, tamed: Floats, returns: str | None) -> Table:
    rows, columns = np.nonzero((table.values < tamed) | (table.values > tamed))
    if not len(rows):
        return table
    names = [table.names[column] for column in np.unique(columns)]
    notes = [inform("winsorized", f"winsorize clipped {counted(len(rows), 'cell')}", names)]
    if returns:
        large = np.abs(table.values[rows, columns]) > 0.3
        rows, columns = rows[large], columns[large]
        hints = [split_hint(value, returns) for value in table.values[rows, columns]]
        cells = zip(columns, table.rows.describe(rows), hints, strict=True)
        if splits := [f"{table.names[column]} in {row}{hint}" for column, row, hint in cells if hint]:
            notes.append(inform("splits", "the prices may not be adjusted for splits", splits))
    return replace(table, values=tamed).noted(*notes)


def _ranked(values: Floats, ranking: Floats) -> Floats:
    return ranking[0] + ranking[1] * _normal_scores(values, ranking[2:])


def _normal_scores(values: Floats, ordered: Floats) -> Floats:
    """Φ⁻¹(rank / (n + 1)) among the `ordered` values. Ties share their mean rank; a new value is between."""
    from scipy.special import ndtri

    ranks = np.empty(values.shape, order="F")
    for j, order in enumerate(values.T.argsort()):  # Sorted keys are found several times faster.
        known, keys = ordered[:, j], values[order, j]
        ranks[order, j] = known.searchsorted(keys) + known.searchsorted(keys, "right")
    ranks = np.where(np.isnan(values), np.nan, (ranks + 1) / 2)
    return ndtri(ranks / (np.count_nonzero(~np.isnan(ordered), axis=0) + 1))


def _ranking(values: Floats, workers: Workers) -> Floats:
    """The shift and stretch that give the scores the winsorized mean and spread; then the sorted values."""

    def moments(block: Floats) -> Floats:
        return np.stack([mean(block), np.sqrt(variance(block))])

    centre, spread = by_columns(
        moments, winsorized(values, _learn("winsorize", values, workers), workers), workers
    )
    ordered = by_columns(lambda block: np.sort(block, axis=0), values, workers)
    middle, width = by_columns(lambda block: moments(_normal_scores(block, block)), ordered, workers)
    stretches = spread / np.where(width > 0, width, 1)
    return np.vstack([centre - stretches * middle, stretches, ordered])


def _norms(values: Floats) -> Floats:
    norms = np.sqrt(np.nansum(values**2, axis=0, keepdims=True))
    return np.where(norms > 0, norms, 1)

"""Signs that the values are not what the estimators assume. Large tables are judged on a sample."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.notes import Note, counted, first_few, warn
from ipod_cli.data.preparation.statistics import (
    Ranges,
    by_columns,
    centre_and_spread,
    deviations,
    row_scales,
    skewness,
    spaced,
    variance,
)
from ipod_cli.data.preparation.transforms import returns_among, split_hint
from ipod_cli.data.preparation.winsorizing import ROBUST_DEVIATIONS
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.estimators.latent.kinds import LEAST_PARTS
from ipod_cli.options.data import DIFFERENCING
from ipod_cli.runtime.workers import Workers

_ROWS, _COLUMNS = 2000, 500
_FEW_PARTS = 20
_SKEWED = 1.0
_LARGEST_LOGARITHM = 20
_DOMINANT = 1.5
# Beyond this, the search for sums would take a noticeable share of the whole run.
_MOST_COLUMNS = 2000
# The share of its variance that a sum keeps when it is printed with four or five digits.
_UNEXPLAINED = 1e-7
# The same for a total with a few slips or rounded parts, which is known by its weights of one.
_NEARLY, _WEIGHT_TOLERANCE = 1e-2, 0.1


def diagnose(
    table: Table, ranges: Ranges, transforms: Sequence[str], as_values: Mask, workers: Workers
) -> list[Note]:
    """Warn of dependent columns. Of those taken `as_values`, also warn of skew and of dominant cells."""
    notes, values, ranges = [], table.keep_columns(as_values), ranges[as_values]
    if "clr" in transforms and (p := len(table.names)) < (_FEW_PARTS if as_values.any() else LEAST_PARTS):
        message = f"clr makes each row sum to zero, which by itself links as few as {p} variables: try log1p"
        notes.append(warn("few_parts", message))
    if as_values.any() and set(transforms) <= {"winsorize"} and np.mean(ranges.low >= 0) > 0.5:
        notes += _skew(values.values)
    if as_values.any() and not {"winsorize", "rank"}.intersection(transforms):
        notes += _huge_cells(values, ranges, returns_among(transforms), workers)
    return [*notes, *_dependent_columns(table, "clr" not in transforms, workers)]


def refuse_levels(values: Floats, transforms: Sequence[str]) -> None:
    if not {"none", *DIFFERENCING}.intersection(transforms) and looks_like_levels(values):
        as_given = f"--transform {','.join([*transforms, 'none'])}"
        if _is_smooth(values):
            raise InputError(
                "each row is close to the one before, as with a smooth or filtered signal: "
                f"give {as_given} to go on, and the rows will count for what they hold"
            )
        changes = "diff" if (values <= 0).any() else "log-return (or diff)"
        raise InputError(
            f"each row is close to the one before, as with price levels: give --transform {changes}, "
            f"or {as_given} to go on without differences"
        )


def _is_smooth(values: Floats) -> bool:
    """Whether the steps resemble their neighbours, as a random walk's don't."""
    steps = deviations(np.diff(values[-_ROWS:, spaced(values.shape[1], _COLUMNS)], axis=0))
    return bool(np.mean(np.sum(steps[1:] * steps[:-1], axis=0) > 0.5 * np.sum(steps**2, axis=0)) > 0.5)


def looks_like_levels(values: Floats) -> bool:
    """Judged by the median column's lag-1 autocorrelation."""
    window = values[-_ROWS:, spaced(values.shape[1], _COLUMNS)]
    if (n := len(window)) < 20:
        return False
    steps, spread = variance(np.diff(window, axis=0)), variance(window)
    autocorrelations = 1 - steps[spread > 0] / (2 * spread[spread > 0])
    # A random walk's falls short of 1 by about 7/n, and seldom by 20/n. Signed series are more often signals.
    positive = np.mean(~(window <= 0).any(axis=0)) > 0.5
    threshold = np.clip(1 - 20 / n, 0.8, 0.96) if positive else 0.98
    return bool(len(autocorrelations) and np.median(autocorrelations) > threshold)


def _skew(values: Floats) -> list[Note]:
    n, p = values.shape
    skews = skewness(values := values[spaced(n, _ROWS), spaced(p, _COLUMNS)])
    if not len(skews) or (typical := np.median(skews)) < _SKEWED:
        return []
    # A logarithm would hardly change a narrow range. Small values from 0 are a scale's, or are logged.
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.mean((high < 2 * low) | ((low == 0) & (high > 1) & (high.max() < _LARGEST_LOGARITHM))) > 0.5:
        return []
    message = (
        f"the values are positive and skewed (median skewness {typical:.1f}), so the largest ones dominate: "
        "consider --transform log, log1p, clr or rank"
    )
    return [warn("skewed", message)]


def _huge_cells(table: Table, ranges: Ranges, returns: str | None, workers: Workers) -> list[Note]:
    """The worst cell of each column whose variance grows by half through cells that winsorize would clip."""
    n, p = table.values.shape
    sample = table.values[spaced(n, int(np.clip(4_000_000 // p, 64, _ROWS)))]
    centre, spread = by_columns(centre_and_spread, sample, workers)
    reach = np.maximum(ranges.high - centre, centre - ranges.low)
    suspects = np.flatnonzero(reach > ROBUST_DEVIATIONS * spread)
    if not len(suspects):
        return []
    from scipy.special import stdtrit

    scales = row_scales(table.values, centre, spread, workers)
    inflation, distance, row = by_columns(partial(_worst_cell, scales), table.values, workers, suspects)
    # Few rows give a noisy spread: the MAD is 37% efficient, so clean cells lie about as far out as a t's.
    by_chance = -stdtrit(0.37 * n, 0.005 / (n * p))
    guilty = np.flatnonzero((inflation > _DOMINANT) & (distance > by_chance))
    if not len(guilty):
        return []
    worst = guilty[np.argsort(-distance[guilty], kind="stable")]
    rows, columns = row[worst].astype(int), suspects[worst]
    hints = [split_hint(value, returns) for value in table.values[rows, columns]]
    cells = zip(columns, table.rows.describe(rows), distance[worst], hints, strict=True)
    items = [f"{table.names[column]} in {where} ({far:.0f} sd{hint})" for column, where, far, hint in cells]
    message = (
        f"a few huge values dominate the variance of {counted(len(guilty), 'column')}; "
        "--transform winsorize or rank removes their pull. The worst"
    )
    return [warn("huge_values", message, items)]


def _worst_cell(scales: Floats, values: Floats) -> Floats:
    """For each column: its variance over its winsorized one, and the distance and row of the worst cell."""
    centre, spread = centre_and_spread(values[spaced(len(values), 10 * _ROWS)])
    scores = np.nan_to_num((values - centre) / np.where(spread > 0, spread, np.inf), copy=False)
    clipped = scores.clip(-ROBUST_DEVIATIONS * scales, ROBUST_DEVIATIONS * scales)
    inflation = scores.var(axis=0) / np.where(clipped.any(axis=0), clipped.var(axis=0), 1)
    distances = np.where(scores == clipped, 0, np.abs(scores))
    return np.stack([inflation, distances.max(axis=0), distances.argmax(axis=0)])


def _dependent_columns(table: Table, look_for_sums: bool, workers: Workers) -> Iterator[Note]:
    """They stay in: the estimators give a finite result, with a very strong edge among them."""
    n, p = table.values.shape
    suspects = np.concatenate([[], *_duplicates(table.values[spaced(n, 32)], np.arange(p), workers)]).astype(
        int
    )
    groups = _duplicates(table.values, np.sort(suspects), workers)
    if groups:
        items = [" = ".join(table.names[column] for column in group) for group in groups]
        message = "some columns are copies of each other up to scale; --exclude all but one of each"
        yield warn("duplicate_columns", message, items)
    distinct = np.setdiff1d(np.arange(p), [column for group in groups for column in group[1:]])
    if look_for_sums and p <= _MOST_COLUMNS and (sums := _sums(table.values, distinct)):
        items = [f"({first_few([table.names[column] for column in members], 10)})" for members in sums]
        message = "some columns are totals or exact combinations of others; --exclude one from each set"
        yield warn("dependent_columns", message, items)


def _duplicates(values: Floats, columns: Indices, workers: Workers) -> list[Indices]:
    """Columns that agree up to scale have equal projections on random directions, so sorting finds them."""
    if not len(columns):
        return []
    directions = np.random.default_rng(0).standard_normal((2, len(values)))
    prints = by_columns(lambda block: np.abs(directions @ _unit_columns(block)), values, workers, columns)
    order = prints[0].argsort()
    same = (np.abs(np.diff(prints[:, order], axis=1)) < 1e-8).all(axis=0)
    edges = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2)
    return sorted((np.sort(columns[order[first : last + 1]]) for first, last in edges), key=min)


def _sums(values: Floats, columns: Indices) -> list[Indices]:
    """Sets of linearly dependent columns. A few rows settle that there are none."""
    for rows in (values[spaced(len(values), 4 * len(columns) + 100)], values):
        complete = rows[np.ix_(np.flatnonzero(~np.isnan(rows).any(axis=1)), columns)]
        if len(complete) < len(columns) + 5:
            sets = []
        elif not (sets := _dependent_sets(complete)):
            break
    return [columns[members] for members in sets if len(members) > 1]


def _dependent_sets(values: Floats) -> list[Indices]:
    unit, spreads = _unit_columns(values), values.std(axis=0) + 1e-300
    products = unit.T @ unit
    exact = {j: basis[abs(weights) > 1e-3] for j, basis, weights in _regressions(products, _UNEXPLAINED)}
    totals = {}
    for j, basis, weights in _regressions(products, _NEARLY):
        is_part = abs(abs(weights) * spreads[j] / spreads[basis] - 1) < _WEIGHT_TOLERANCE
        is_part &= abs(weights) > _NEARLY
        if is_part.sum() > 1 and (abs(weights[~is_part]) < _WEIGHT_TOLERANCE / 2).all():
            totals[j] = basis[is_part]
    sets = {tuple(sorted([*members, j])) for j, members in (*exact.items(), *totals.items())}
    return [np.array(members) for members in sorted(sets)]


def _regressions(products: Floats, tolerance: float) -> Iterator[tuple[int, Indices, Floats]]:
    """By a pivoted Cholesky factor, whose last pivots are the columns that the first ones determine."""
    factor, pivots, rank, _ = lapack.dpstrf(products, tol=tolerance)
    weights = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    return ((j, pivots[:rank] - 1, each) for j, each in zip(pivots[rank:] - 1, weights.T, strict=True))


def _unit_columns(values: Floats) -> Floats:
    centred = deviations(values)
    norms = np.linalg.norm(centred, axis=0)
    return centred / np.where(norms > 0, norms, 1)

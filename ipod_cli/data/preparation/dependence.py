"""Name the columns that repeat another, or that others determine."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.notes import first_few, warn
from ipod_cli.data.preparation.statistics import by_columns, deviations, spaced
from ipod_cli.data.table.labelled import Table
from ipod_cli.runtime.workers import Workers

# Beyond this, the search for sums would take a noticeable share of the whole run.
_MOST_COLUMNS = 2000
# The share of its variance that a sum keeps when it is printed with four or five digits.
_UNEXPLAINED = 1e-7


def name_dependent_columns(table: Table, look_for_sums: bool, workers: Workers) -> Table:
    """They stay in: the estimators give a finite result, with a very strong edge among them."""
    n, p = table.values.shape
    suspects = np.concatenate([[], *_duplicates(table.values[spaced(n, 32)], np.arange(p), workers)]).astype(
        int
    )
    groups = _duplicates(table.values, np.sort(suspects), workers)
    if groups:
        items = [" = ".join(table.names[column] for column in group) for group in groups]
        message = "some columns are copies of each other up to scale; --exclude all but one of each"
        table = table.noted(warn("duplicate_columns", message, items))
    distinct = np.setdiff1d(np.arange(p), [column for group in groups for column in group[1:]])
    if look_for_sums and p <= _MOST_COLUMNS and (sums := _sums(table.values, distinct)):
        items = [f"({first_few([table.names[column] for column in members], 10)})" for members in sums]
        message = "some columns are exact combinations of others; --exclude one from each set"
        table = table.noted(warn("dependent_columns", message, items))
    return table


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
        complete = rows[np.ix_(~np.isnan(rows).any(axis=1), columns)]
        if len(complete) < len(columns) + 5:
            sets = []
        elif not (sets := _dependent_sets(_unit_columns(complete))):
            break
    return [columns[members] for members in sets if len(members) > 1]


def _dependent_sets(unit: Floats) -> list[Indices]:
    """By a pivoted Cholesky factor, whose last pivots are the columns that the first ones determine."""
    factor, pivots, rank, _ = lapack.dpstrf(unit.T @ unit, tol=_UNEXPLAINED)
    weights = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    basis, dependent = pivots[:rank] - 1, pivots[rank:] - 1
    return [
        np.sort([*basis[np.abs(w) > 1e-3], column]) for w, column in zip(weights.T, dependent, strict=True)
    ]


def _unit_columns(values: Floats) -> Floats:
    centred = deviations(values)
    norms = np.linalg.norm(centred, axis=0)
    return centred / np.where(norms > 0, norms, 1)

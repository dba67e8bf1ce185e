"""Regress each set's owner on the members that pay their way."""

from dataclasses import dataclass

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.screening import tasks
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel, subroutine
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Regressions:
    """A value for each entry of the sets."""

    precision: Floats
    """The column of Ω that the regression implies: 1/RSS for the owner, −β/RSS for a kept member, else 0."""
    gain: Floats
    """ln(RSS without the member / RSS with it), the other kept members held in."""


def regress(sets: Sets, submatrices: Floats, penalties: Floats) -> Regressions:
    """Minimise ln RSS + the kept members' penalties, by dropping or adding one at a time.

    An infinite penalty rules a member out, and penalties of 0 keep all in. The matrices must be definite.
    """
    precision, ratios = np.zeros(len(sets.keys)), np.ones(len(sets.keys))
    widest = sets.sizes.max()
    scratch = np.empty((widest, widest)), np.empty(widest), np.empty(widest, np.int64)
    _stepwise(sets.bounds, submatrices, np.exp(penalties), precision, ratios, *scratch)
    return Regressions(precision, abs(np.log(ratios)))


def regress_on_all(covariance: Covariance, sets: Sets, workers: Workers) -> Floats:
    """Two rows with a value for each entry: the implied column of Ω, and the covariance with the owner."""
    return np.hstack(workers.distribute(_regress_on_all, tasks(sets), covariance))


def _regress_on_all(sets: Sets, covariance: Covariance) -> Floats:
    submatrices, sizes = covariance.submatrices(sets), sets.sizes
    first_rows = np.arange(len(sets.keys)) + sets.spread((sizes**2).cumsum() - sizes**2 - sets.bounds[:-1])
    return np.array([regress(sets, submatrices, np.zeros(len(sets.keys))).precision, submatrices[first_rows]])


@kernel
def _stepwise(
    bounds: Indices,
    cells: Floats,
    prices: Floats,
    precision: Floats,
    ratios: Floats,
    table: Floats,
    pivot_row: Floats,
    candidates: Indices,
) -> None:
    # Penalties act as factors on RSS, their prices, so that the search takes no logarithms.
    # The sweep operator: sweeping a member takes it in or out, and it is in while its pivot is negative.
    offset = 0
    for s in range(len(bounds) - 1):
        first, m = bounds[s], bounds[s + 1] - bounds[s]
        size = 0
        for i in range(m):
            if i == 0 or prices[first + i] < np.inf:
                candidates[size] = i
                size += 1

        # From all candidates, the search finds members that pay only together. From none, it avoids chance
        # members that prop each other up.
        least_score = np.inf
        for forced in (size, 1):
            for a in range(size):
                for b in range(size):
                    table[a, b] = cells[offset + candidates[a] * m + candidates[b]]
            for turn in range(1, size + size * size):
                swept = turn if turn < forced else _best_move(table, size, prices, first, candidates)
                if swept == 0:
                    break
                _sweep(table, size, swept, pivot_row)

            score = table[0, 0]
            for a in range(1, size):
                score *= prices[first + candidates[a]] if table[a, a] < 0 else 1.0
            if score < least_score:
                least_score, precision[first] = score, 1 / table[0, 0]
                for a in range(1, size):
                    precision[first + candidates[a]] = -table[0, a] / table[0, 0] if table[a, a] < 0 else 0.0
                    ratios[first + candidates[a]] = _ratio(table, a)
            if size == 1 or prices[first + candidates[1]] == 1:
                break
        offset += m * m


@subroutine
def _ratio(table: Floats, a: int) -> float:
    """The factor by which taking a member in or out would change RSS."""
    return 1 - table[0, a] * table[0, a] / (table[a, a] * table[0, 0])


@subroutine
def _best_move(table: Floats, size: int, prices: Floats, first: int, candidates: Indices) -> int:
    """The member whose move lowers the score most, or 0."""
    best, least = 0, 1 - 1e-12
    for a in range(1, size):
        price = prices[first + candidates[a]]
        factor = _ratio(table, a) * (1 / price if table[a, a] < 0 else price)
        if factor < least:
            best, least = a, factor
    return best


@subroutine
def _sweep(table: Floats, size: int, swept: int, pivot_row: Floats) -> None:
    pivot = table[swept, swept]
    for a in range(size):
        pivot_row[a] = table[swept, a]
    for a in range(size):
        multiplier = pivot_row[a] / pivot
        for b in range(size):
            table[a, b] -= multiplier * pivot_row[b]
    for a in range(size):
        table[swept, a] = table[a, swept] = pivot_row[a] / abs(pivot)
    table[swept, swept] = -1 / pivot

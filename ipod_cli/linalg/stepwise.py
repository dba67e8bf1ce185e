"""Stepwise regression of each set's owner on its members, by the sweep operator (Goodnight 1979)."""

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel, subroutine


def stepwise(sets: Sets, submatrices: Floats, penalties: Floats) -> Floats:
    """Minimise ln RSS + the kept members' penalties, by dropping or adding one at a time.

    Returns ln(RSS without the member / RSS with it) for each kept member, and 0 for the other entries. An
    infinite penalty rules a member out. The matrices must be definite.
    """
    ratios, widest = np.ones(len(sets.keys)), sets.sizes.max()
    scratch = np.empty((widest, widest)), np.empty(widest), np.empty(widest, np.int64)
    _search(sets.bounds, submatrices, np.exp(penalties), ratios, *scratch)
    return np.log(ratios)


@kernel
def _search(
    bounds: Indices,
    cells: Floats,
    factors: Floats,
    ratios: Floats,
    table: Floats,
    pivot_row: Floats,
    candidates: Indices,
) -> None:
    # Penalties act as factors on RSS, so that the search takes no logarithms.
    # Sweeping a member takes it in or out, and it is in while its pivot is negative.
    offset = 0
    for s in range(len(bounds) - 1):
        first, m = bounds[s], bounds[s + 1] - bounds[s]
        size = 0
        for i in range(m):
            if i == 0 or factors[first + i] < np.inf:
                candidates[size] = i
                size += 1

        # From all candidates, the search finds members that help only together. From none, it avoids chance
        # members that support each other.
        least_score = np.inf
        for forced in (size, 1):
            for a in range(size):
                for b in range(size):
                    table[a, b] = cells[offset + candidates[a] * m + candidates[b]]
            for turn in range(1, size + size * size):
                swept = turn if turn < forced else _best_move(table, size, factors, first, candidates)
                if swept == 0:
                    break
                _sweep(table, size, swept, pivot_row)

            score = table[0, 0]
            for a in range(1, size):
                score *= factors[first + candidates[a]] if table[a, a] < 0 else 1.0
            if score < least_score:
                least_score = score
                for a in range(1, size):
                    ratios[first + candidates[a]] = _ratio(table, a) if table[a, a] < 0 else 1.0
        offset += m * m


@subroutine
def _ratio(table: Floats, a: int) -> float:
    """The factor by which taking a member in or out would change RSS."""
    return 1 - table[0, a] * table[0, a] / (table[a, a] * table[0, 0])


@subroutine
def _best_move(table: Floats, size: int, factors: Floats, first: int, candidates: Indices) -> int:
    """The member whose move lowers the score most, or 0."""
    best, least = 0, 1 - 1e-12
    for a in range(1, size):
        factor = factors[first + candidates[a]]
        change = _ratio(table, a) * (1 / factor if table[a, a] < 0 else factor)
        if change < least:
            best, least = a, change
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

"""The log determinant of a sparse matrix, and its inverse on the matrix's own pattern.

Variables of low degree are eliminated one by one. What remains has filled in, and goes to LAPACK as a dense
core. The order is found once for a pattern, and then serves every matrix on it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.runtime.kernels import kernel, subroutine

_MOST_DEGREE = 64
_SMALL_CORE = 128
"""LAPACK inverts this many variables in less time than it takes to order them."""


@dataclass(frozen=True)
class Elimination:
    """The layout of a factor LDL′ in one flat array: sparse columns, each led by its pivot, then the core."""

    ranks: Indices
    """Each variable's place in the order."""
    starts: Indices
    rows: Indices
    """Sparse column c holds rows[starts[c]:starts[c + 1]], increasing."""
    slots: Indices
    """Where each stored entry of the matrix lies in the flat array."""

    @classmethod
    def plan(cls, pattern: csr_array, largest_core: int) -> Self | None:
        """For a symmetric pattern with a full diagonal. None if its core would be larger than allowed."""
        p = pattern.shape[0]
        order, owners, members = _minimum_degree(pattern)
        sparse = len(order)
        if p - sparse > largest_core:
            return None
        ranks = np.full(p, -1)
        ranks[order] = np.arange(sparse)
        ranks[ranks < 0] = np.arange(sparse, p)
        keys = np.sort(ranks[owners] * p + ranks[members])
        ends = np.repeat(ranks, np.diff(pattern.indptr)), ranks[pattern.indices]
        column, row = np.minimum(*ends), np.maximum(*ends)
        in_core = len(keys) + (column - sparse) * (p - sparse) + row - sparse
        slots = np.where(column < sparse, keys.searchsorted(column * p + row), in_core)
        return cls(ranks, keys.searchsorted(np.arange(sparse + 1) * p), keys % p, slots)

    def factorise(self, values: Floats) -> Factor | None:
        """From a matrix's stored values. None unless it is positive definite."""
        size = len(self.ranks) - len(self.starts) + 1
        flat = np.zeros(len(self.rows) + size**2)
        flat[self.slots] = values
        log_det = _eliminate(self.starts, self.rows, size, flat, np.empty(_MOST_DEGREE + 1, np.int64))
        core = flat[len(self.rows) :].reshape(size, size).T
        if not np.isfinite(log_det) or (size and dpotrf(core, lower=True, overwrite_a=True, clean=False)[1]):
            return None
        return Factor(self, flat, core, log_det + 2 * np.log(core.diagonal()).sum())


@dataclass(frozen=True)
class Factor:
    layout: Elimination
    flat: Floats
    core: Floats
    """A view of the end of `flat`."""
    log_det: float

    def solve(self, right: Floats) -> Floats:
        """A⁻¹ · right, for a matrix of right-hand sides."""
        layout, sparse = self.layout, len(self.layout.starts) - 1
        solution = np.empty(right.shape)
        solution[layout.ranks] = right
        _solve_forward(layout.starts, layout.rows, self.flat, solution)
        if len(self.core) and right.size:
            solution[sparse:] = dpotrs(self.core, solution[sparse:], lower=True)[0]
        _solve_backward(layout.starts, layout.rows, self.flat, solution)
        return solution[layout.ranks]

    def into_inverse(self) -> Floats:
        """The inverse's entries on the matrix's pattern. This overwrites the factor."""
        layout, size = self.layout, len(self.core)
        if size:
            dpotri(self.core, lower=True, overwrite_c=True)
        scratch = np.empty(_MOST_DEGREE + 1, np.int64), np.empty(_MOST_DEGREE + 1)
        _substitute_back(layout.starts, layout.rows, size, self.flat, *scratch)
        return self.flat[layout.slots]


def affordable_core(p: int) -> int:
    """The dense core's cost, its size cubed, may grow in step with p."""
    return round(90 * p ** (1 / 3))


def factorise(matrix: csr_array, largest_core: int | None = None) -> Factor | None:
    """A single symmetric matrix with a full diagonal. None if it is indefinite, or fills in too far."""
    layout = Elimination.plan(matrix, largest_core or matrix.shape[0])
    return layout.factorise(matrix.data) if layout else None


def _minimum_degree(pattern: csr_array) -> tuple[Indices, Indices, Indices]:
    """The eliminated variables in order, and the (column, row) pairs of their columns in the factor.

    Each step takes, all at once, the variables of low degree that have no lower neighbour.
    """
    graph = csr_array((np.ones(pattern.nnz, bool), pattern.indices, pattern.indptr), shape=pattern.shape)
    left = np.arange(pattern.shape[0])
    tie_break = np.random.default_rng(0).random(len(left))
    steps = [(left[:0], left[:0], left[:0])]
    while len(left) > _SMALL_CORE:
        degrees = np.diff(graph.indptr) - 1
        if degrees.min() > min(_MOST_DEGREE, len(left) // 8):
            break
        priority = degrees + tie_break[left]
        lowest = priority == np.minimum.reduceat(priority[graph.indices], graph.indptr[:-1])
        chosen = lowest & (degrees <= min(2 * degrees.min() + 4, _MOST_DEGREE))
        columns = graph[chosen]
        steps.append((left[chosen], np.repeat(left[chosen], np.diff(columns.indptr)), left[columns.indices]))
        links = columns[:, ~chosen]
        graph, left = graph[~chosen][:, ~chosen] + links.T.tocsr() @ links, left[~chosen]
    order, owners, members = map(np.concatenate, zip(*steps, strict=True))
    return order, owners, members


@subroutine
def _locate(starts: Indices, rows: Indices, size: int, first: int, stop: int, places: Indices) -> None:
    """Find the entries (rows[first:stop], rows[first]), which elimination guarantees to be stored."""
    column, sparse = rows[first], len(starts) - 1
    if column >= sparse:
        for e in range(first, stop):
            places[e - first] = len(rows) + (column - sparse) * size + rows[e] - sparse
    else:
        place = starts[column]
        for e in range(first, stop):
            while rows[place] != rows[e]:
                place += 1
            places[e - first] = place


@kernel
def _eliminate(starts: Indices, rows: Indices, size: int, flat: Floats, places: Indices) -> float:
    """Leave the sparse columns of LD and the core's Schur complement. Returns the sum of the log pivots."""
    log_det = 0.0
    for column in range(len(starts) - 1):
        pivot, stop = flat[starts[column]], starts[column + 1]
        log_det += np.log(pivot)
        for a in range(starts[column] + 1, stop):
            _locate(starts, rows, size, a, stop, places)
            multiplier = flat[a] / pivot
            for b in range(a, stop):
                flat[places[b - a]] -= multiplier * flat[b]
    return log_det


@kernel
def _solve_forward(starts: Indices, rows: Indices, flat: Floats, solution: Floats) -> None:
    for column in range(len(starts) - 1):
        for a in range(starts[column] + 1, starts[column + 1]):
            for side in range(solution.shape[1]):
                solution[rows[a], side] -= flat[a] / flat[starts[column]] * solution[column, side]


@kernel
def _solve_backward(starts: Indices, rows: Indices, flat: Floats, solution: Floats) -> None:
    for column in range(len(starts) - 2, -1, -1):
        for side in range(solution.shape[1]):
            for a in range(starts[column] + 1, starts[column + 1]):
                solution[column, side] -= flat[a] * solution[rows[a], side]
            solution[column, side] /= flat[starts[column]]


@kernel
def _substitute_back(
    starts: Indices, rows: Indices, size: int, flat: Floats, places: Indices, product: Floats
) -> None:
    """Takahashi's recurrence, last column first: Σ[N, j] = −Σ[N, N] l and Σ[j, j] = 1/d − l′Σ[N, j]."""
    for column in range(len(starts) - 2, -1, -1):
        first, stop = starts[column], starts[column + 1]
        for a in range(first, stop):
            product[a - first] = 0.0
        for a in range(first + 1, stop):
            _locate(starts, rows, size, a, stop, places)
            product[a - first] += flat[places[0]] * flat[a]
            for b in range(a + 1, stop):
                product[a - first] += flat[places[b - a]] * flat[b]
                product[b - first] += flat[places[b - a]] * flat[a]
        reciprocal, quadratic = 1 / flat[first], 0.0
        for a in range(first + 1, stop):
            quadratic += flat[a] * product[a - first]
            flat[a] = -reciprocal * product[a - first]
        flat[first] = reciprocal + reciprocal * reciprocal * quadratic

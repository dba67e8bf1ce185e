"""Trace a column's CLIME solution down from λ = 1, by the parametric dual simplex method.

The column's LP is: minimise ‖b‖₁ subject to ‖e − Cb‖∞ ≤ λ. A basis is a support A and as many tight
rows T, on which e − Cb = λ · (the rows' signs). Its dual w solves C[A, T] w = sign(b), and stays feasible
while ‖Cw‖∞ ≤ 1. Between pivots, b is linear in λ and w is constant.
"""

from dataclasses import dataclass

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel, subroutine

_TINY = 1e-9
_PIVOTS_PER_VARIABLE = 30
"""A path that takes more is cycling on ties. It stops where it is, and HiGHS takes over."""

type Start = tuple[Floats, Floats, Floats]
"""A point of each path to go on from: its primal and dual on the entries, and its λ."""


@dataclass(frozen=True)
class Paths:
    """Where the paths stopped. Each array but `reached` has a value for every entry of the sets."""

    primal: Floats
    dual: Floats
    in_basis: Mask
    arrival: Floats
    """The λ at which the variable first joined the support or the tight rows; 0 if it never did."""
    reached: Floats

    def basic(self, sets: Sets) -> Mask:
        """The entries in the last support or among the last tight rows, and the owners."""
        return self.in_basis | sets.is_owner

    def solution(self, sets: Sets) -> tuple[Floats, Floats]:
        """The primal and the dual on the basic entries."""
        return self.primal[self.basic(sets)], self.dual[self.basic(sets)]

    def of(self, sets: Sets, which: Mask) -> Paths:
        """The paths of some of the sets."""
        entries = sets.spread(which)
        per_entry = self.primal, self.dual, self.in_basis, self.arrival
        primal, dual, in_basis, arrival = (values[entries] for values in per_entry)
        return Paths(primal, dual, in_basis, arrival, self.reached[which])


def trace_paths(
    sets: Sets, submatrices: Floats, lambdas: Floats, most_support: Indices, start: Start | None = None
) -> Paths:
    """Follow each column on its own set, until its λ, its largest support, or the end of feasibility."""
    primal, dual, arrival = np.zeros((3, len(sets.keys)))
    reached = np.ones(len(sets))
    if start:
        primal[:], dual[:], reached[:] = start
    outputs = primal, dual, np.empty(len(sets.keys), bool), arrival, reached
    widest = sets.sizes.max()
    scratch = (
        np.empty((widest + 1, widest + 1)),
        np.empty((7, widest + 1)),
        np.empty((2, widest + 1), np.int64),
    )
    _trace(sets.bounds, submatrices, lambdas, most_support, *outputs, *scratch)
    return Paths(*outputs)


@kernel
def _trace(
    bounds: Indices,
    cells: Floats,
    lambdas: Floats,
    most_support: Indices,
    primal: Floats,
    dual: Floats,
    in_basis: Mask,
    arrival: Floats,
    reached: Floats,
    inverse: Floats,
    vectors: Floats,
    basis: Indices,
) -> None:
    # inverse[a, t] inverts C[tight, support]. A sign is 0 for a variable or row outside the basis.
    support, tight = basis[0], basis[1]
    support_sign, tight_sign, residual, dual_activity = vectors[0], vectors[1], vectors[2], vectors[3]
    slope, step, given = vectors[4], vectors[5], vectors[6]
    offset = 0
    for column in range(len(bounds) - 1):
        first, m = bounds[column], bounds[column + 1] - bounds[column]
        c, b, w, arrived = cells[offset:], primal[first:], dual[first:], arrival[first:]
        offset += m * m
        for i in range(m):
            support_sign[i] = tight_sign[i] = residual[i] = dual_activity[i] = 0.0
        size = _resume(c, m, b, w, support, tight, inverse) if reached[column] < 1 else 0
        lam, residual[0] = reached[column] if size else 1.0, 1.0
        for a in range(size):
            support_sign[support[a]], tight_sign[tight[a]] = np.sign(b[support[a]]), np.sign(w[tight[a]])
            for i in range(m):
                residual[i] -= b[support[a]] * c[support[a] * m + i]
                dual_activity[i] += w[tight[a]] * c[tight[a] * m + i]

        for _ in range(_PIVOTS_PER_VARIABLE * m):
            # Lower λ until a coefficient reaches zero or a row turns tight.
            for t in range(size):
                given[t] = tight_sign[tight[t]]
            _multiply(inverse, given, size, step)
            _combine_rows(c, m, support, step, size, slope)
            fall, leaving = _first_zero(b, step, support, support_sign, size, lam - lambdas[column])
            row, sign = -1, 0.0
            for i in range(m):
                for side in (1.0, -1.0):
                    closing, slack = 1 - side * slope[i], lam - side * residual[i]
                    if slack < fall * closing and closing > _TINY and tight_sign[i] == 0:
                        fall, row, sign = max(slack / closing, 0.0), i, side
            lam -= fall
            for a in range(size):
                b[support[a]] += fall * step[a]
            for i in range(m):
                residual[i] -= fall * slope[i]
            if row >= 0 and size < most_support[column]:
                # The row joins the basis with its slack, and the slack is what must leave.
                for t in range(size):
                    inverse[size, t] = inverse[t, size] = 0.0
                for a in range(size):
                    weight = c[row * m + support[a]]
                    for t in range(size):
                        inverse[size, t] -= weight * inverse[a, t]
                inverse[size, size], tight[size], tight_sign[row] = 1.0, row, sign
                arrived[row], leaving, size = max(arrived[row], lam), size, size + 1
            elif row < 0 and leaving >= 0:
                sign = -support_sign[support[leaving]]
                b[support[leaving]] = support_sign[support[leaving]] = 0.0
            else:
                break

            # Move the dual until a multiplier reaches zero or a variable's dual activity Cw reaches ±1.
            length = 0.0
            for t in range(size):
                step[t] = sign * inverse[leaving, t]
                length += abs(step[t])
            _combine_rows(c, m, tight, step, size, slope)
            move, released = _first_zero(w, step, tight, tight_sign, size, np.inf)
            joining = -1
            for i in range(m):
                side = 1.0 if slope[i] > 0 else -1.0
                closing, slack = abs(slope[i]), 1 - side * dual_activity[i]
                if slack < move * closing and closing > _TINY * length and support_sign[i] == 0:
                    move, joining, sign = max(slack / closing, 0.0), i, side
            if move == np.inf:  # The dual is unbounded: no smaller λ is feasible.
                break
            for t in range(size):
                w[tight[t]] += move * step[t]
            for i in range(m):
                dual_activity[i] += move * slope[i]

            # Exchange the leaving position for the joining variable, or for the released row's slack.
            for t in range(size):
                given[t] = c[joining * m + tight[t]] if joining >= 0 else 1.0 * (t == released)
            _multiply(inverse, given, size, step)
            for t in range(size):
                given[t] = inverse[leaving, t] / step[leaving]
            step[leaving] -= 1.0
            for a in range(size):
                weight = step[a]
                for t in range(size):
                    inverse[a, t] -= weight * given[t]
            if joining >= 0:
                support[leaving], support_sign[joining] = joining, sign
                arrived[joining] = max(arrived[joining], lam)
            else:
                w[tight[released]] = tight_sign[tight[released]] = 0.0
                size -= 1
                support[leaving], tight[released] = support[size], tight[size]
                for t in range(size + 1):
                    inverse[leaving, t] = inverse[size, t]
                for a in range(size):
                    inverse[a, released] = inverse[a, size]
        reached[column] = lam
        for i in range(m):
            in_basis[first + i] = support_sign[i] != 0 or tight_sign[i] != 0


@subroutine
def _resume(
    c: Floats, m: int, b: Floats, w: Floats, support: Indices, tight: Indices, inverse: Floats
) -> int:
    """Rebuild the basis of a point on the path, and return its size. At a tie, clear it and return 0."""
    size = rows = 0
    for i in range(m):
        support[size], tight[rows] = i, i
        size, rows = size + (b[i] != 0), rows + (w[i] != 0)
    for t in range(size if size == rows else 0):
        for a in range(size):
            inverse[t, a] = c[tight[t] * m + support[a]]
    # Gauss–Jordan in place. To swap two rows is to swap two of the tight rows.
    for a in range(size if size == rows else 0):
        best = a
        for t in range(a + 1, size):
            best = t if abs(inverse[t, a]) > abs(inverse[best, a]) else best
        if abs(inverse[best, a]) < _TINY:
            rows = -1
            break
        tight[a], tight[best] = tight[best], tight[a]
        for i in range(size):
            inverse[a, i], inverse[best, i] = inverse[best, i], inverse[a, i]
        pivot, inverse[a, a] = inverse[a, a], 1.0
        for i in range(size):
            inverse[a, i] /= pivot
        for t in range(size):
            if t != a:
                weight, inverse[t, a] = inverse[t, a], 0.0
                for i in range(size):
                    inverse[t, i] -= weight * inverse[a, i]
    for i in range(m if size != rows else 0):
        b[i] = w[i] = 0.0
    return size if size == rows else 0


@subroutine
def _multiply(inverse: Floats, vector: Floats, size: int, result: Floats) -> None:
    for a in range(size):
        total = 0.0
        for t in range(size):
            total += inverse[a, t] * vector[t]
        result[a] = total


@subroutine
def _combine_rows(c: Floats, m: int, rows: Indices, weights: Floats, size: int, result: Floats) -> None:
    for i in range(m):
        result[i] = 0.0
    for a in range(size):
        row, weight = c[rows[a] * m :], weights[a]
        for i in range(m):
            result[i] += weight * row[i]


@subroutine
def _first_zero(
    values: Floats, rates: Floats, basic: Indices, signs: Floats, size: int, limit: float
) -> tuple[float, int]:
    """How far the basic values can move before one changes sign, and its position; or the limit and −1."""
    position = -1
    for a in range(size):
        if rates[a] * signs[basic[a]] < -_TINY and -values[basic[a]] / rates[a] < limit:
            limit, position = max(-values[basic[a]] / rates[a], 0.0), a
    return limit, position

"""A pair's partial correlation, from its two ends' neighbours.

Let A and B be the neighbours of i and j, and τ = ρ/√(1 − ρ²). Holding A ∪ B fixed estimates τ with variance
(1 + τ²)/n. But A alone already screens i off from the rest, and leaves j more variance, by a factor v. So it
estimates τ with variance (1/v + τ²)/n, and B alone likewise with w. The two share the first estimate's noise
and no other. Weights of v, w and −1 are therefore the best, and give (1/V + τ²)/n with V = v + w − 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.selection import strongest_neighbours
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.runtime.kernels import kernel

_MOST_NEIGHBOURS = 32
_BESIDE_FIRST, _BESIDE_SECOND, _FIRST, _SECOND = 1, 2, 4, 8
"""A variable's roles in a pair's regressions, as bits."""
_CONTROLS = (_BESIDE_FIRST, _BESIDE_SECOND, _BESIDE_FIRST | _BESIDE_SECOND)


@dataclass(frozen=True)
class Controls:
    """Each variable's neighbours, as many as the rows can support."""

    as_first: csr_array
    as_second: csr_array
    is_crowded: Mask
    """Some of its neighbours are left out, so the rest don't screen it off."""

    @classmethod
    def of(cls, graph: csr_array, n: int) -> Self:
        most = min(_MOST_NEIGHBOURS, n // 5)
        sets = strongest_neighbours(graph, most)
        beside = sets.to_sparse((~sets.is_owner).astype(np.int64)).sorted_indices()
        itself = eye_array(sets.p, dtype=np.int64, format="csr")
        return cls(
            _BESIDE_FIRST * beside + _FIRST * itself,
            _BESIDE_SECOND * beside + _SECOND * itself,
            np.diff(graph.indptr) > most,
        )

    def roles(self, first: Indices, second: Indices) -> csr_array:
        """A row for each pair. A crowded end borrows the other's neighbours."""
        roles = self.as_first[first] + self.as_second[second]
        borrowed = _BESIDE_FIRST * self.is_crowded[first] + _BESIDE_SECOND * self.is_crowded[second]
        roles.data |= borrowed.repeat(np.diff(roles.indptr))
        return roles


@dataclass(frozen=True)
class Partials:
    """Both ends of some pairs, regressed on A, on B and on A ∪ B. Arrays have a row for each of the three."""

    roles: csr_array
    coefficients: Floats
    """3 × 2 × the entries of `roles`: they give each end's residual, with unit variance, if asked for."""
    variances: Floats
    """3 × 2 × pairs, of the residuals before that scaling."""
    correlations: Floats
    counts: Floats
    """Of the controls."""

    @classmethod
    def of(cls, correlation: Covariance, roles: csr_array, with_coefficients: bool = False) -> Self:
        bounds, pairs = roles.indptr.astype(np.int64), roles.shape[0]
        cells = correlation.submatrices_of(bounds, roles.indices.astype(np.int64))
        coefficients, variances = np.zeros((3, 2, roles.nnz * with_coefficients)), np.empty((3, 2, pairs))
        correlations, counts = np.empty((2, 3, pairs))
        widest = np.diff(bounds).max(initial=0)
        scratch = np.empty((widest, widest)), np.empty(widest), np.empty(widest, np.int64)
        for controls, *out in zip(_CONTROLS, coefficients, variances, correlations, counts, strict=True):
            _regress_ends(bounds, roles.data, cells, controls, *scratch, *out)
        return cls(roles, coefficients, variances, correlations, counts)

    @cached_property
    def weights(self) -> Floats:
        """v, w and −1."""
        given_a, given_b, given_both = self.variances
        return np.array([given_a[1] / given_both[1], given_b[0] / given_both[0], -np.ones(len(given_a[0]))])

    @property
    def efficiency(self) -> Floats:
        """V."""
        return self.weights.sum(axis=0)

    @cached_property
    def estimates(self) -> Floats:
        """Of τ, by each regression."""
        return self.correlations / np.sqrt((1 - self.correlations**2) * abs(self.weights))

    def freedom(self, n: float) -> Floats:
        return np.maximum(n - 2 - self.counts, 1)

    def tangent(self, n: float) -> Floats:
        """τ, from n rows."""
        freedom = self.freedom(n)
        return (self.weights * self.estimates * np.sqrt(freedom / freedom[2])).sum(axis=0) / self.efficiency


def to_correlation(tangent: Floats) -> Floats:
    return np.sin(np.arctan(tangent))


@kernel
def _regress_ends(
    bounds: Indices,
    roles: Indices,
    cells: Floats,
    controls: int,
    table: Floats,
    pivots: Floats,
    places: Indices,
    coefficients: Floats,
    variances: Floats,
    correlations: Floats,
    counts: Floats,
) -> None:
    """By the Cholesky factor of the controls, with the two ends after them in `places`."""
    offset = 0
    for pair in range(len(bounds) - 1):
        start, m, size = bounds[pair], bounds[pair + 1] - bounds[pair], 0
        for a in range(m):
            if roles[start + a] & _FIRST:
                first = a
            elif roles[start + a] & _SECOND:
                second = a
            elif roles[start + a] & controls:
                places[size] = a
                size += 1
        places[size], places[size + 1] = first, second
        # Row b of the table is column b of LD. Each is reduced by all before it, four at a time.
        for b in range(size + 2):
            column = table[b, b : size + 2]
            for a in range(len(column)):
                column[a] = cells[offset + places[b] * m + places[b + a]]
            done = min(b, size)
            for c in range(0, done - 3, 4):
                t, u, v, w = table[c, b:], table[c + 1, b:], table[c + 2, b:], table[c + 3, b:]
                e, f, g, h = (
                    t[0] * pivots[c],
                    u[0] * pivots[c + 1],
                    v[0] * pivots[c + 2],
                    w[0] * pivots[c + 3],
                )
                for a in range(len(column)):
                    column[a] -= e * t[a] + f * u[a] + g * v[a] + h * w[a]
            for c in range(done - done % 4, done):
                t, e = table[c, b:], table[c, b] * pivots[c]
                for a in range(len(column)):
                    column[a] -= e * t[a]
            pivots[b] = 1 / column[0]
        variances[0, pair], variances[1, pair] = table[size, size], table[size + 1, size + 1]
        for end in range(2 if coefficients.size else 0):
            unit = np.sqrt(pivots[size + end])
            coefficients[end, start + places[size + end]] = unit
            for b in range(size - 1, -1, -1):
                total = unit * table[b, size + end]
                for a in range(b + 1, size):
                    total += table[b, a] * coefficients[end, start + places[a]]
                coefficients[end, start + places[b]] = -total * pivots[b]
        correlations[pair] = table[size, size + 1] * np.sqrt(pivots[size] * pivots[size + 1])
        counts[pair] = size
        offset += m * m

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
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.regression import Submatrices
from ipod_cli.linalg.sets import Sets, strongest_neighbours

_MOST_NEIGHBOURS = 32
_BESIDE_FIRST, _BESIDE_SECOND, _FIRST, _SECOND = 1, 2, 4, 8
"""A variable's roles in a pair's regressions, as bits."""


@dataclass(frozen=True)
class ConditioningSets:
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

    def cells(self, first: Indices, second: Indices) -> int:
        """About the number of entries of S that these pairs' regressions read."""
        sizes = np.diff(self.as_first.indptr).astype(np.int64)
        return int(np.sum((sizes[first] + sizes[second]) ** 2))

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
        submatrices = Submatrices.of(correlation, roles.indptr, roles.indices)
        ends = np.array([np.flatnonzero(roles.data & end) for end in (_FIRST, _SECOND)])
        in_a, in_b = (
            (roles.data & role > 0) & (roles.data < _FIRST) for role in (_BESIDE_FIRST, _BESIDE_SECOND)
        )
        is_control = [in_a, in_b, in_a | in_b]
        fitted = [submatrices.regress(ends, each, with_coefficients) for each in is_control]
        covariances, coefficients = map(np.array, zip(*fitted, strict=True))
        variances = covariances[:, [0, 1], [0, 1]]
        if with_coefficients:
            coefficients /= np.sqrt(variances).repeat(np.diff(roles.indptr), axis=2)
        counts = np.add.reduceat(is_control, roles.indptr[:-1], axis=1, dtype=float)
        return cls(
            roles, coefficients, variances, covariances[:, 0, 1] / np.sqrt(variances.prod(axis=1)), counts
        )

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

    @property
    def variance_inflation(self) -> Floats:
        """The larger Σc² of the two ends' residuals Σcⱼxⱼ of unit variance, given A ∪ B and the other end."""
        ends, bounds, r = self.coefficients[2], self.roles.indptr, self.correlations[2]
        errors = ends - r.repeat(np.diff(bounds)) * ends[::-1]
        return np.add.reduceat(errors**2, bounds[:-1], axis=1).max(axis=0) / (1 - r * r)

    def variance_under(self, covariance: Covariance) -> Floats:
        """Of the score Σ ±√|weight| · xy, were the rows Gaussian with this covariance (Isserlis)."""
        submatrices = Submatrices.of(covariance, self.roles.indptr, self.roles.indices)
        residuals = self.coefficients.reshape(6, -1)
        products = np.empty((6, 6, self.roles.shape[0]))
        for a, b in zip(*np.triu_indices(6), strict=True):
            products[a, b] = products[b, a] = submatrices.bilinear(residuals[a], residuals[b])
        x, y, slopes = slice(0, 6, 2), slice(1, 6, 2), self.weights / np.sqrt(abs(self.weights))
        covariances = products[x, x] * products[y, y] + products[x, y] * products[y, x]
        return np.einsum("ae,abe,be->e", slopes, covariances, slopes)

    def degrees_of_freedom(self, n: float) -> Floats:
        return np.maximum(n - 2 - self.counts, 1)

    def tangent(self, n: float) -> Floats:
        """τ, from n rows."""
        df = self.degrees_of_freedom(n)
        return (self.weights * self.estimates * np.sqrt(df / df[2])).sum(axis=0) / self.efficiency


def regression_roles(sets: Sets) -> csr_array:
    """A row for each member of each set: it and the owner are a pair, and the other members its controls."""
    members = np.flatnonzero(~sets.is_owner)
    roles = sets.to_sparse(np.where(sets.is_owner, _FIRST, _BESIDE_FIRST | _BESIDE_SECOND))
    roles = roles[np.searchsorted(sets.columns, sets.owners[members])]
    roles.data[roles.indices == sets.members[members].repeat(np.diff(roles.indptr))] = _SECOND
    return roles


def nuisance_terms(roles: csr_array) -> tuple[Indices, Indices, Indices]:
    """For each pair, a list of products of two entries of `roles`: its own, the squares, and its ends' edges.

    Returns the lists' bounds, and the two entries of each product.
    """
    pairs, entries = roles.tocoo().row, np.arange(roles.nnz)
    first, second = (np.flatnonzero(roles.data & end) for end in (_FIRST, _SECOND))
    in_a, in_b = (
        entries[(roles.data & role > 0) & (roles.data < _FIRST)] for role in (_BESIDE_FIRST, _BESIDE_SECOND)
    )
    terms = np.hstack(
        [[first, second], [entries, entries], [first[pairs[in_a]], in_a], [second[pairs[in_b]], in_b]]
    )
    a, b = terms[:, np.argsort(pairs[terms[0]], kind="stable")]
    return pairs[a].searchsorted(np.arange(len(first) + 1)), a, b


def to_correlation(tangent: Floats) -> Floats:
    return np.sin(np.arctan(tangent))

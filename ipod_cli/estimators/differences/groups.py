"""The groups' residuals, and what a pair's regressions make of them: in the pool, and in each group alone."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.differences import permutation
from ipod_cli.estimators.differences.pooling import Pool
from ipod_cli.estimators.differences.subjects import Subjects
from ipod_cli.estimators.edges.influence import influences
from ipod_cli.estimators.edges.partial import ConditioningSets, Partials, to_correlation
from ipod_cli.estimators.edges.selection import ridge
from ipod_cli.estimators.edges.tests import conditioning_graph
from ipod_cli.estimators.latent.information import Information
from ipod_cli.estimators.residuals import standardised
from ipod_cli.estimators.search import PARTNERS
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import principal_root, row_blocks
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.linalg.sets import Sets, strongest_neighbours
from ipod_cli.runtime.workers import Workers

_UNUSUAL_PARTNERS = 5

Pairs = tuple[Indices, Indices]


@dataclass(frozen=True)
class GroupSample:
    """Of one group, or of all."""

    columns: Floats
    """Layers × p × rows. Each variable has unit variance in each group."""
    correlation: Covariance
    controls: ConditioningSets
    """As many as these rows can support."""

    @classmethod
    def of(cls, layers: Floats, controls: ConditioningSets, workers: Workers) -> Self:
        _, n, p = layers.shape
        root = principal_root(layers.reshape(-1, p) / np.sqrt(n), workers)[1]
        correlation = Covariance.from_root(root, 1).correlation(ridge(n))
        return cls(np.ascontiguousarray(layers.transpose(0, 2, 1)), correlation, controls)

    @property
    def n(self) -> int:
        return self.columns.shape[2]

    def fisher_z(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Each pair's estimate, and the inverse of its variance."""
        partials = self._partials(pairs)
        tangent, variance = partials.tangent(self.n), _squares(influences(partials, self.columns)) / self.n
        return np.arcsinh(tangent), partials.degrees_of_freedom(self.n)[2] * (1 + tangent**2) / variance

    def pseudo_values(self, pairs: Pairs) -> Floats:
        """Pairs × rows: each estimate plus the row's influence on it."""
        partials = self._partials(pairs)
        return partials.tangent(self.n)[:, None] + influences(partials, self.columns)

    def _partials(self, pairs: Pairs) -> Partials:
        return Partials.of(self.correlation, self.controls.roles(*pairs), with_coefficients=True)


@dataclass(frozen=True)
class Groups:
    own: list[GroupSample]
    pooled: GroupSample
    independence: float
    unbiased: Covariance
    """The pooled correlations without the bias of regressing on estimated factors, which all groups share."""
    graph: csr_array
    """The pool's edges, with the doubtful ones."""
    information: Information | None
    subjects: Subjects | None
    """None where the rows are the units."""

    @classmethod
    def of(cls, pool: Pool, workers: Workers) -> Self:
        search, n = pool.search, pool.search.sample.n
        parts = [*map(standardised, pool.residuals)]
        if subjects := Subjects.of(pool.panels):
            ends = np.cumsum([part.shape[1] for part in parts[:-1]])
            parts = [
                *map(
                    standardised, np.split(subjects.standardised(np.concatenate(parts, axis=1)), ends, axis=1)
                )
            ]
        rows, information = np.concatenate(parts, axis=1), search.information
        graph = conditioning_graph(search, pool.problem.nodewise, workers)
        graph = graph.maximum(information.graph) if information else graph
        return cls(
            own=[GroupSample.of(part, ConditioningSets.of(graph, part.shape[1]), workers) for part in parts],
            pooled=GroupSample.of(rows, ConditioningSets.of(graph, min(n, rows.shape[1])), workers),
            independence=search.sample.rows.independence,
            unbiased=search.covariance.correlation(ridge(n)),
            graph=graph,
            information=information,
            subjects=subjects,
        )

    @property
    def sizes(self) -> Indices:
        return np.array([group.n for group in self.own])

    def tasks(self, first: Indices, second: Indices) -> list[Pairs]:
        return [(first[task], second[task]) for task in row_blocks(len(first), self.pooled.n, least=1)]

    def influences(self, roles: csr_array) -> Floats:
        """The rows' influences, with unit variance unless the pair is nearly collinear with its controls.

        Each group of m rows was standardised apart, with errors δ of variance about 1/2m. A residual Σcⱼxⱼ
        of unit variance so gains Σcⱼ²δⱼ² in that group, which no row's influence shows. The statistic's
        variance is raised by the square of that.
        """
        partials = Partials.of(self.pooled.correlation, roles, with_coefficients=True)
        values, sizes = influences(partials, self.pooled.columns), self.sizes
        variances = _squares(values) / (self.pooled.n - 1)
        if (
            self.information
        ):  # Groups differ in what their cells hold, and a small one may hold the most (Welch).
            own = np.add.reduceat(values**2, sizes.cumsum() - sizes, axis=1) / sizes
            variances = np.maximum(variances, own @ (1 - sizes / sizes.sum()) / (len(sizes) - 1))
        variances *= 1 + (partials.variance_inflation - 1) ** 2 / (2 * sizes.min())
        return values / np.sqrt(variances)[:, None]

    def p_values(self, influences: Floats) -> Floats:
        """Of each pair's difference."""
        if self.subjects:
            return self.subjects.p_values(influences)
        return permutation.p_values(influences, self.sizes, self.independence)

    def overall_p_value(self, influences: Floats, share_not_copied: float) -> float:
        if self.subjects:
            return self.subjects.overall_p_value(influences)
        return permutation.overall_p_value(influences, self.sizes, self.independence, share_not_copied)

    def partners(self, workers: Workers) -> Sets:
        """Of each group's strongest correlations, those least like the pool's, where signs can cancel."""

        def unusual(group: GroupSample) -> Sets:
            strong = strongest_partners(group.correlation, PARTNERS, workers)
            pairs = strong.owners, strong.members
            differences = group.correlation.entries(*pairs) - self.pooled.correlation.entries(*pairs)
            evidence = differences**2 / (1 / group.n - 1 / self.pooled.n)
            # A discovery needs a χ² of some 2 ln p or more, so one below half of that is not worth a test.
            promising = csr_array((evidence * (evidence > np.log(strong.p)), pairs), shape=self.graph.shape)
            promising.eliminate_zeros()
            return strongest_neighbours(promising, _UNUSUAL_PARTNERS)

        return reduce(or_, map(unusual, self.own))

    def with_own_edges(self, edges: csr_array) -> Self:
        """These become controls in each group's own regressions. The pool's stay blind to the labels."""
        graph = self.graph.maximum(edges)
        own = [replace(group, controls=ConditioningSets.of(graph, group.n)) for group in self.own]
        return replace(self, own=own, graph=graph)

    def partial_correlations(self, first: Indices, second: Indices) -> Floats:
        """Pairs × groups."""

        def tangents(correlation: Covariance, controls: ConditioningSets, n: int) -> Floats:
            roles = (controls.roles(*pairs) for pairs in self.tasks(first, second))
            return np.hstack([[], *(Partials.of(correlation, each).tangent(n) for each in roles)])

        controls, n = ConditioningSets.of(self.graph, self.pooled.n), self.pooled.n
        pooled, unbiased = (tangents(each, controls, n) for each in (self.pooled.correlation, self.unbiased))
        departures = (
            np.array([tangents(group.correlation, group.controls, group.n) for group in self.own]) - pooled
        )
        if self.information and len(first):
            # Expected rows show only the observed share of whatever the pool's model lacks.
            shares = self.information.shares(first, second, controls.roles(first, second))
            departures /= shares
            unbiased /= np.where(self.information.is_fitted(first, second), 1, shares)
        return to_correlation(unbiased + departures).T


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->i", values, values) + 1e-100

"""Intervals, p-values and q-values for the partial correlations of Ωε. docs/inference.md has the method."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.special import chdtri, erfc, fdtrc, fdtri

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.clustering import Clusters
from ipod_cli.estimators.edges.discovery import BUDGET, LEVEL, Ranking
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.edges.partial import ConditioningSets, Partials, to_correlation
from ipod_cli.estimators.edges.penalty import Penalty
from ipod_cli.estimators.edges.selection import joined_by_or, ridge
from ipod_cli.estimators.fit import PairTests
from ipod_cli.estimators.latent.information import Information
from ipod_cli.estimators.sample.standardisation import Standardisation
from ipod_cli.estimators.search import Search
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.regression import PAIRS_PER_TASK
from ipod_cli.runtime.workers import Workers, blocks

_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Tester:
    """Tests any pairs of a problem's variables, given the graph of a finished search."""

    measure: _Measure
    checks: list[_Measure]
    """The same without the doubtful controls, and under each rival K."""
    weights: Floats
    """Of each K."""
    penalty: Penalty
    workers: Workers

    @classmethod
    def of(
        cls,
        searches: Sequence[Search],
        weights: Collection[float],
        select: Nodewise,
        workers: Workers,
        clusters: Clusters | None = None,
    ) -> Self:
        """`select` made the searches: under the chosen K, and then under any rivals.

        Given `clusters`, variances are taken across these.
        """
        search = searches[0]
        checks = [_Measure.of(each, select.noise, search.information, workers) for each in searches]
        n, graph = search.sample.n, conditioning_graph(search, select, workers)
        measure = replace(checks[0], controls=controls(graph, n - search.covariance.k, search.information))
        if clusters:
            pairs = search.neighbourhood.working.pairs()
            roles, is_linked = measure.controls.roles(*pairs), measure.is_linked(*pairs)
            clusters = clusters.with_priors(measure.correlation, roles, is_linked)
            across = _AcrossClusters(clusters, measure, search.sample.rows.independence)
            measure, *checks = (replace(each, across=across) for each in (measure, *checks))
        return cls(
            measure, checks, np.array([*weights]), Penalty.learn(search.neighbourhood, n, None), workers
        )

    def discoveries(self, rate: float) -> csr_array:
        """The graph that holds this false discovery rate, with its evidence."""
        first, second, (*_, p_value, shares) = self._candidates
        found = self._ranking.q_values(p_value, shares) <= rate
        evidence = found * (1 - 2 * np.log(p_value))
        return joined_by_or(csr_array((evidence, (first, second)), shape=self.measure.graph.shape))

    def opposed_by(self, residual: csr_array) -> csr_array:
        """True at the edges of a fitted Ωε whose sign is not that of their test's estimate."""
        edges = triu(residual, 1, format="coo")
        is_opposed = self._looked_up(*np.array(edges.coords, np.int64))[0] * edges.data > 0
        return joined_by_or(csr_array((is_opposed, edges.coords), shape=edges.shape))

    def listed(
        self, residual: csr_array, standardisation: Standardisation, chosen: Mask | None = None
    ) -> PairTests:
        """Of the edges of the fitted Ωε, or of all pairs that involve a `chosen` variable.

        These and the answer are in the observations' terms. An edge keeps its refitted value, and its
        interval stretches to hold that. Where its test found the opposite sign, its p-value is 1.
        """
        pairs = residual if chosen is None else pairs_involving(chosen)
        source, target = np.array(csr_array(triu(pairs, 1)).sorted_indices().nonzero(), np.int64)
        first, second = np.sort(np.argsort(standardisation.order)[[source, target]], axis=0)
        measured, signs = self._looked_up(first, second), np.sign(standardisation.unit)
        values, (p_value, shares) = measured[:3] * signs[first] * signs[second], measured[3:]
        if len(source):
            entries, roots = residual[source, target], np.sqrt(residual.diagonal())
            p_value[(entries * values[1:] > 0).all(axis=0)] = 1
            values[0] = np.where(entries, -entries / (roots[source] * roots[target]), values[0])
        q_value = self._ranking.q_values(p_value, shares)
        return PairTests(source, target, values[0], values.min(axis=0), values.max(axis=0), p_value, q_value)

    def _looked_up(self, first: Indices, second: Indices) -> Floats:
        """As `_with_shares`. The candidates have been measured already."""
        *ends, known = self._candidates
        p, measured = self.measure.correlation.p, np.empty((len(known), len(first)))
        keys, wanted = ends[0] * p + ends[1], first * p + second
        is_known = np.isin(wanted, keys)
        measured[:, is_known] = known[:, keys.searchsorted(wanted[is_known])]
        measured[:, ~is_known] = self._with_shares(first[~is_known], second[~is_known])
        return measured

    @cached_property
    def _candidates(self) -> tuple[Indices, Indices, Floats]:
        """The pairs that the search looked at, and their measurements."""
        first, second = self.penalty.neighbourhood.working.pairs()
        return first, second, self._with_shares(first, second)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking.of(*self._candidates[2][-2:])

    @cached_property
    def _total_odds(self) -> float:
        return self.penalty.total_odds()

    def _with_shares(self, first: Indices, second: Indices) -> Floats:
        """The rows of `_measure`, and the pairs' shares of the error budget, from the prior odds.

        With few rows, chance controls can prop a pair up. So a small p-value is ranked as the mean of itself
        and the one that the sure neighbours alone give. That is averaged over K and its rivals.
        """
        measure = self.measure
        if measure.controls.cells(first, second) > measure.correlation.p**2:
            measure = replace(measure, correlation=measure.correlation.with_products(self.workers))
        *_, p_value = measured = self._measured(measure, first, second)
        shares, small = BUDGET * self.penalty.odds(first, second) / self._total_odds, p_value < LEVEL
        checked = [self._measured(each, first[small], second[small])[-1] for each in self.checks]
        if measure.information:  # Its controls can't be left out, but the selection has done without them.
            checked[0][~self.penalty.neighbourhood.neighbours.has_pair(first[small], second[small])] = 1
        averaged = self.weights @ [(p_value[small] + checked[0]) / 2, *checked[1:]]
        shares[small] *= p_value[small] / averaged
        return np.vstack([measured, shares])

    def _measured(self, measure: _Measure, first: Indices, second: Indices) -> Floats:
        tasks = [(first[task], second[task]) for task in blocks(len(first), PAIRS_PER_TASK)]
        return np.hstack([np.empty((4, 0)), *self.workers.distribute(_measure, tasks, measure)])


def conditioning_graph(search: Search, select: Nodewise, workers: Workers) -> csr_array:
    """The edges, with those that a lower penalty would add.

    A missed neighbour biases a test, while a false one costs only a degree of freedom.
    """
    return search.graph.maximum(search.reselected(select.lenient(), workers).graph)


def controls(graph: csr_array, n: int, information: Information | None) -> ConditioningSets:
    """Expected rows echo the edges that they were fitted with, so these are always held fixed."""
    return ConditioningSets.of(graph.maximum(information.graph) if information else graph, n)


def pairs_involving(chosen: Mask) -> csr_array:
    """A symmetric matrix that is true wherever either variable is one of these."""
    rows = csr_array(chosen[:, None]) @ csr_array(np.ones((1, len(chosen)), bool))
    return rows + rows.T


@dataclass(frozen=True)
class _Measure:
    correlation: Covariance
    controls: ConditioningSets
    n: int
    noise: Noise
    graph: csr_array
    unabsorbed: Floats
    """The share of each variable's own noise that the factors leave."""
    information: Information | None
    across: _AcrossClusters | None = None

    @classmethod
    def of(cls, search: Search, noise: Noise, information: Information | None, workers: Workers) -> Self:
        n = search.sample.n
        return cls(
            search.covariance.correlation(ridge(n)),
            controls(search.graph, n - search.covariance.k, information),
            n,
            replace(noise, inflation_factors=search.inflation_factors),
            search.graph,
            1 - _leverages(search, workers),
            information,
        )

    def is_linked(self, first: Indices, second: Indices) -> Mask:
        return self.graph[first, second] != 0 if len(first) else np.zeros(0, bool)

    def losses(self, first: Indices, second: Indices, partials: Partials) -> tuple[Floats, Floats]:
        """The share of a pair's information that factors and cells leave, and the shrinkage of its estimate.

        What they take is replaced by the model. That leaves an edge of the model unbiased, and draws any
        other pair towards zero.
        """
        share = (self.unabsorbed[first] * self.unabsorbed[second]).clip(_LEAST_SHARE)
        shrinkage = np.where(self.is_linked(first, second), 1, share)
        by_cells = self.information.losses(first, second, partials.roles) if self.information else (1, 1)
        return share * by_cells[0], shrinkage * by_cells[1]


@dataclass(frozen=True)
class _AcrossClusters:
    clusters: Clusters
    measure: _Measure
    """The one whose variables the clusters' rows are."""
    independence: float

    def inflation(self, first: Indices, second: Indices) -> tuple[Floats, Floats]:
        """Of each pair's variance, beyond what the tests allow for already; and its degrees of freedom."""
        measure = self.measure
        roles, is_linked = measure.controls.roles(first, second), measure.is_linked(first, second)
        effects, df = self.clusters.design_effects(measure.correlation, roles, is_linked)
        return (effects * self.independence / measure.noise.inflation(first, second)).clip(1), df


def _measure(pairs: tuple[Indices, Indices], measure: _Measure) -> Floats:
    """The estimate, the interval's ends and the p-value."""
    partials = Partials.of(measure.correlation, measure.controls.roles(*pairs))
    information, shrinkage = measure.losses(*pairs, partials)
    n = measure.n - measure.correlation.k
    tangent, df = partials.tangent(n) / shrinkage, partials.degrees_of_freedom(n)[2] - 0.5
    threshold = np.full(len(df), chdtri(1, LEVEL))
    if measure.across:
        inflation, cluster_df = measure.across.inflation(*pairs)
        information, threshold = information / inflation, fdtri(1, cluster_df, 1 - LEVEL)
    gain = np.log1p(tangent**2 * partials.efficiency * information)
    critical_value = measure.noise.critical_value(threshold, *pairs, df)
    evidence = np.where(np.isinf(critical_value), 0, measure.noise.evidence(gain, *pairs, df))
    margin = np.arccosh(np.exp(critical_value / 2))
    ends = _interval(tangent, margin, partials.efficiency, information)
    p_value = fdtrc(1, cluster_df, evidence) if measure.across else erfc(np.sqrt(evidence / 2))
    return np.vstack([to_correlation(np.vstack([tangent, ends])), p_value.clip(np.finfo(float).tiny)])


def _interval(tangent: Floats, margin: Floats, efficiency: Floats, information: Floats) -> Floats:
    """Its ends for τ. The usual width of Fisher's z leaves room for the bias from missed neighbours.

    The test is sharper. Where it rules out 0, so does the interval, by half as much as the test would.
    """

    def end(side: int, worth: Floats) -> Floats:
        return np.sinh(np.arcsinh(abs(tangent) * np.sqrt(worth)) + side * margin) / np.sqrt(worth)

    inner, sharp = end(-1, information), end(-1, information * efficiency)
    inner = np.where(sharp > 0, np.maximum(inner, sharp / 2), inner)
    return np.copysign(1, tangent) * np.array([inner, end(1, information)])


def _leverages(search: Search, workers: Workers) -> Floats:
    """The diagonal of ΩεB(B′ΩεB)⁻¹B′Ωε, over that of Ωε."""
    covariance = search.covariance
    if not covariance.k:
        return np.zeros(covariance.p)
    residual = search.quick_residual(workers)
    weights = residual @ covariance.loadings
    inverse = np.linalg.pinv(covariance.loadings.T @ weights, hermitian=True)
    return (((weights @ inverse) * weights).sum(axis=1) / residual.diagonal()).clip(0, 1)

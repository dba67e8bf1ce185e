"""Intervals, p-values and q-values for the partial correlations of Ωε. docs/inference.md has the method."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.special import erfc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.discovery import BUDGET, Ranking
from ipod_cli.estimators.edges.filling import Filling
from ipod_cli.estimators.edges.partial import ConditioningSets, Partials, to_correlation
from ipod_cli.estimators.edges.penalty import Noise, Penalty
from ipod_cli.estimators.edges.selection import Neighbourhood, joined_by_or, ridge
from ipod_cli.estimators.fit import PairTests
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.source import Standardisation
from ipod_cli.estimators.search import Search
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.runtime.workers import Workers, blocks

_CRITICAL = 3.841458820694124
"""A χ²₁ exceeds this one time in twenty."""
_PAIRS_PER_TASK = 2048
_CELLS_PER_PAIR = 25
"""About the entries of S that a pair's test reads. Where these outnumber all of S, it is formed once."""
_LEAST_SHARE = 0.02
_CHECKED_BELOW = 0.01
_TINY = 1e-200


@dataclass(frozen=True)
class Tester:
    """Tests any pairs of a problem's variables, given the graph of a finished search."""

    measure: "_Measure"
    check: "_Measure"
    """The same without the doubtful controls."""
    penalty: Penalty
    standardisation: Standardisation
    workers: Workers

    @classmethod
    def of(cls, problem: Problem, search: Search) -> Self:
        assert search.partners is not None
        n, neighbourhood = search.sample.n, Neighbourhood.of(search.partners, search.graph)
        # A missed neighbour biases a test, while a false one costs only a degree of freedom.
        doubtful = search.doubtful_graph(problem.nodewise, problem.workers)
        measure = _Measure(
            search.covariance.correlation(ridge(n)),
            ConditioningSets.of(search.graph.maximum(doubtful), n - search.covariance.k),
            n,
            replace(problem.noise, filling=None),
            search.graph,
            1 - _leverages(search, problem.workers),
            problem.noise.filling,
        )
        check = replace(measure, controls=ConditioningSets.of(search.graph, n - search.covariance.k))
        return cls(
            measure, check, Penalty.learn(neighbourhood, n, None), problem.standardisation, problem.workers
        )

    def of_edges(self, residual: csr_array) -> PairTests:
        """`residual` is the fitted Ωε. It and the answer are in the observations' terms."""
        return self._tested(residual, residual)

    def of_variables(self, chosen: Mask, residual: csr_array) -> PairTests:
        """Likewise, of every pair that involves one of these."""
        return self._tested(pairs_involving(chosen), residual)

    def discoveries(self, rate: float) -> csr_array:
        """The graph that holds this false discovery rate, with its evidence, in the problem's order."""
        first, second, (*_, p_value, shares) = self._candidates
        found = self._ranking.q_values(p_value, shares) <= rate
        evidence = found * (1 - 2 * np.log(p_value.clip(_TINY)))
        return joined_by_or(csr_array((evidence, (first, second)), shape=self.measure.graph.shape))

    def _tested(self, pairs: csr_array, residual: csr_array) -> PairTests:
        """An edge keeps its refitted value, and its interval stretches to hold that."""
        source, target = np.array(csr_array(triu(pairs, 1)).sorted_indices().nonzero(), np.int64)
        first, second = np.sort(np.argsort(self.standardisation.order)[[source, target]], axis=0)
        measured, signs = self._looked_up(first, second), np.sign(self.standardisation.unit)
        values, (p_value, shares) = measured[:3] * signs[first] * signs[second], measured[3:]
        if len(source):
            entries, roots = residual[source, target], np.sqrt(residual.diagonal())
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
        and the one that the sure neighbours alone give.
        """
        measure = self.measure
        if _CELLS_PER_PAIR * len(first) > measure.correlation.p**2:
            measure = replace(measure, correlation=measure.correlation.with_products(self.workers))
        *_, p_value = measured = self._measured(measure, first, second)
        shares, small = BUDGET * self.penalty.odds(first, second) / self._total_odds, p_value < _CHECKED_BELOW
        checked = self._measured(self.check, first[small], second[small])[-1]
        shares[small] *= 2 / (1 + checked.clip(_TINY) / p_value[small].clip(_TINY))
        return np.vstack([measured, shares])

    def _measured(self, measure: "_Measure", first: Indices, second: Indices) -> Floats:
        tasks = [(first[task], second[task]) for task in blocks(len(first), _PAIRS_PER_TASK)]
        return np.hstack([np.empty((4, 0)), *self.workers.distribute(_measure, tasks, measure)])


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
    filling: Filling | None

    def losses(self, first: Indices, second: Indices, partials: Partials) -> tuple[Floats, Floats]:
        """The share of a pair's information that factors and gaps leave, and the shrinkage of its estimate.

        What they take is replaced by the model. That leaves an edge of the model unbiased, and draws any
        other pair towards zero.
        """
        share = (self.unabsorbed[first] * self.unabsorbed[second]).clip(_LEAST_SHARE)
        shrinkage = np.where(self.graph[first, second] != 0, 1, share)
        by_gaps = _lost_to_gaps(self.filling, first, second, partials) if self.filling else (1, 1)
        return share * by_gaps[0], shrinkage * by_gaps[1]


def _lost_to_gaps(
    filling: Filling, first: Indices, second: Indices, partials: Partials
) -> tuple[Floats, Floats]:
    """The share of each pair's information that is left, and the shrinkage of its estimate.

    An edge needs rows that have both ends. Any other pair also learns from a row with one end, since the
    other's neighbours stand in for it.
    """
    one, other, both, noise = filling.shares(first, second)
    (v, w, _), is_edge = partials.weights, filling.graph[first, second] != 0
    unlinked = (both + one * (v - 1) + other * (w - 1)) / partials.efficiency
    share = np.where(is_edge, both, unlinked).clip(_LEAST_SHARE)
    return share**2 / (share + noise), np.where(is_edge, 1, share)


def _measure(pairs: tuple[Indices, Indices], measure: _Measure) -> Floats:
    """The estimate, the interval's ends and the p-value."""
    partials = Partials.of(measure.correlation, measure.controls.roles(*pairs))
    information, shrinkage = measure.losses(*pairs, partials)
    n = measure.n - measure.correlation.k
    tangent, freedom = partials.tangent(n) / shrinkage, partials.freedom(n)[2] - 0.5
    gain = np.log1p(tangent**2 * partials.efficiency * information)
    least_gain = measure.noise.least_gain(np.full(len(gain), _CRITICAL), *pairs, freedom)
    evidence = np.where(np.isinf(least_gain), 0, measure.noise.evidence(gain, *pairs, freedom))
    margin = np.arccosh(np.exp(least_gain / 2))
    ends = _interval(tangent, margin, partials.efficiency, information)
    return np.vstack([to_correlation(np.vstack([tangent, ends])), erfc(np.sqrt(evidence / 2))])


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

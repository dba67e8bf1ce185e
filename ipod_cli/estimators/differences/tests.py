"""Which partial correlations differ between groups, and whether any does. See docs/inference.md."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.differences.influence import influences
from ipod_cli.estimators.differences.permutation import overall_p_value, p_values
from ipod_cli.estimators.differences.pooling import Pool
from ipod_cli.estimators.edges.discovery import BUDGET, Ranking
from ipod_cli.estimators.edges.partial import Controls, Partials, to_correlation
from ipod_cli.estimators.edges.penalty import Penalty
from ipod_cli.estimators.edges.selection import Neighbourhood, ridge
from ipod_cli.estimators.fit import Differences
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import principal_root
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers, blocks

_CELLS_PER_TASK = 2**19
_PARTNERS = 5
"""Each group's strongest correlations are tested too, since opposite signs cancel in the pool."""
_EVEN_BUDGET = 0.2
"""This part of the error budget is spread over all pairs. The rest goes to the likely edges."""
_LENIENCY = 4.0
"""An edge that only one group has is weak in the pool, so it is asked for this much less evidence."""
_MOST_SUMMED = 1000
_LISTED_BELOW = 0.5


def find_differences(pool: Pool, paired: Mask | None, workers: Workers) -> Differences:
    """`paired` are the variables all of whose pairs are wanted, in the observations' order."""
    search, order = pool.search, pool.problem.standardisation.order
    assert search.partners is not None
    neighbourhood, groups = Neighbourhood.of(search.partners, search.graph), _Groups.of(pool, workers)
    asked = _involving(np.zeros(len(order), bool) if paired is None else paired[order])
    pooled, screened = neighbourhood.working, neighbourhood.working | groups.partners(workers)
    first, second = (screened | asked).pairs()
    evidence, p_value = np.hstack(workers.distribute(_compare, groups.tasks(first, second), groups))

    # Under the null the pooled evidence is independent of the difference, so it may share out the budget.
    thresholds = Penalty.learn(neighbourhood, search.sample.n, None).thresholds(first, second)
    chances = expit((evidence - thresholds + _LENIENCY) / 2) * pooled.has_pair(first, second)
    shares = (1 - _EVEN_BUDGET) * chances / chances.sum() + _EVEN_BUDGET / (len(order) * (len(order) - 1) / 2)
    shares *= BUDGET
    ranked = screened.has_pair(first, second)
    ranking = Ranking.of(p_value[ranked], shares[ranked])
    q_value = ranking.q_values(p_value, shares)

    linked = np.flatnonzero(chances > 0.5)
    summed = linked[np.argsort(-evidence[linked], kind="stable")[:_MOST_SUMMED]]
    pulls = groups.pulls(groups.controls.roles(first[summed], second[summed]))
    # Many small differences show in the sum, and a single large one in the least q-value.
    overall = 2 * min(overall_p_value(pulls, groups.sizes, groups.independence), ranking.rates[0], 0.5)

    listed = (search.graph[first, second] != 0) | (q_value < _LISTED_BELOW) | asked.has_pair(first, second)
    rows = np.flatnonzero(listed)[np.lexsort((p_value[listed], q_value[listed]))]
    first, second, signs = first[rows], second[rows], np.sign(pool.problem.standardisation.unit)
    values = groups.partial_correlations(first, second) * (signs[first] * signs[second])[:, None]
    source, target = np.sort(order[[first, second]], axis=0)
    return Differences(source, target, values, p_value[rows], q_value[rows], float(overall))


@dataclass(frozen=True)
class _Groups:
    columns: Floats
    """p × rows: the groups' residuals side by side, each variable with unit variance in each group."""
    sizes: Indices
    independence: float
    own: list[Covariance]
    pooled: Covariance
    """The correlations of `columns`, in each group and in all."""
    unbiased: Covariance
    """The pooled ones without the bias of regressing on estimated factors, which all groups share."""
    graph: csr_array
    """The pool's edges, with the doubtful ones."""
    controls: Controls

    @classmethod
    def of(cls, pool: Pool, workers: Workers) -> Self:
        search, n = pool.search, pool.search.sample.n
        parts = [each / np.sqrt(np.mean(each**2, axis=0) + 1e-100) for each in pool.residuals]
        rows = np.vstack(parts)
        graph = search.graph.maximum(search.doubtful_graph(pool.problem.nodewise, workers))
        return cls(
            columns=np.ascontiguousarray(rows.T),
            sizes=np.array([*map(len, parts)]),
            independence=pool.problem.rows.independence,
            own=[_correlation(part, workers) for part in parts],
            pooled=_correlation(rows, workers),
            unbiased=search.covariance.correlation(ridge(n)),
            graph=graph,
            controls=Controls.of(graph, min(n, len(rows))),
        )

    def tasks(self, first: Indices, second: Indices) -> list[tuple[Indices, Indices]]:
        size = max(_CELLS_PER_TASK // self.columns.shape[1], 1)
        return [(first[task], second[task]) for task in blocks(len(first), size)]

    def partners(self, workers: Workers) -> Sets:
        return reduce(or_, (strongest_partners(own, _PARTNERS, workers) for own in self.own))

    def pulls(self, roles: csr_array) -> Floats:
        """The rows' influences, with unit variance."""
        pulls = influences(Partials.of(self.pooled, roles), self.columns)
        pulls /= np.sqrt(np.einsum("ij,ij->i", pulls, pulls) / (pulls.shape[1] - 1) + 1e-100)[:, None]
        return pulls

    def partial_correlations(self, first: Indices, second: Indices) -> Floats:
        """Pairs × groups. A small group takes only as many of the controls as it can support."""

        def tangents(correlation: Covariance, n: int) -> Floats:
            controls = Controls.of(self.graph, n)
            roles = (controls.roles(*pairs) for pairs in self.tasks(first, second))
            return np.hstack([[], *(Partials.of(correlation, each).tangent(n) for each in roles)])

        bias = tangents(self.pooled, self.sizes.sum()) - tangents(self.unbiased, self.sizes.sum())
        return to_correlation(np.array([*map(tangents, self.own, self.sizes)]) - bias).T


def _correlation(rows: Floats, workers: Workers) -> Covariance:
    root = principal_root(rows / np.sqrt(len(rows)), workers)[1]
    return Covariance.from_root(root, 1).correlation(ridge(len(rows)))


def _compare(pairs: tuple[Indices, Indices], groups: _Groups) -> Floats:
    """The pooled evidence of an edge, and the p-value of a difference."""
    roles, n = groups.controls.roles(*pairs), groups.sizes.sum()
    pooled = Partials.of(groups.unbiased, roles)
    evidence = (
        groups.independence * pooled.freedom(n)[2] * np.log1p(pooled.tangent(n) ** 2 * pooled.efficiency)
    )
    return np.array([evidence, p_values(groups.pulls(roles), groups.sizes, groups.independence)])


def _involving(chosen: Mask) -> Sets:
    everyone, owners = np.arange(len(chosen)), np.flatnonzero(chosen)
    return Sets.of(len(chosen), everyone, owners.repeat(len(chosen)), np.tile(everyone, len(owners)))

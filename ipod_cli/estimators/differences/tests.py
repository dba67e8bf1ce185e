"""Which partial correlations differ between groups, and whether any does. See docs/inference.md."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, expit

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.differences.groups import Groups, Pairs
from ipod_cli.estimators.differences.pooling import Pool
from ipod_cli.estimators.edges.discovery import BUDGET, LEVEL, Ranking
from ipod_cli.estimators.edges.nodewise import LENIENCY
from ipod_cli.estimators.edges.partial import Partials
from ipod_cli.estimators.edges.penalty import Penalty
from ipod_cli.estimators.edges.selection import joined_by_or
from ipod_cli.estimators.edges.tests import pairs_involving
from ipod_cli.estimators.fit import Differences
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

_EVEN_SHARE = 0.2
"""This part of the error budget is spread over all pairs. The rest goes to the likely edges."""
_MOST_SUMMED, _LEAST_UNINFLATED = 1000, 0.75
_LISTED_BELOW = 0.5
_SUSPECT_BELOW = 0.1
"""A q-value. With a looser one, chance differences would crowd the real neighbours out of the controls."""


def find_differences(pool: Pool, paired: Mask | None, workers: Workers) -> Differences:
    """`paired` are the variables all of whose pairs are wanted, in the observations' order."""
    search, order, p = pool.search, pool.problem.standardisation.order, pool.search.sample.p
    assert pool.problem.source is not None
    neighbourhood, groups = search.neighbourhood, Groups.of(pool, workers)
    chosen = np.zeros(p, bool) if paired is None else paired[order]
    pooled, screened = neighbourhood.working, neighbourhood.working | groups.partners(workers)
    first, second = (screened | Sets.of(p, np.arange(p), *pairs_involving(chosen).nonzero())).pairs()
    evidence, p_value = np.hstack(workers.distribute(_compare, groups.tasks(first, second), groups))

    # Under the null the pooled evidence is independent of the difference, so it may share out the budget.
    # An edge that only one group has is weak in the pool, so it is asked for less evidence.
    thresholds = Penalty.learn(neighbourhood, search.sample.n, None).thresholds(first, second)
    chances = expit((evidence - thresholds + LENIENCY) / 2) * pooled.has_pair(first, second)
    shares = BUDGET * ((1 - _EVEN_SHARE) * chances / chances.sum() + _EVEN_SHARE / (p * (p - 1) / 2))
    ranked = screened.has_pair(first, second)
    suspect = ranked & (
        Ranking.of(p_value[ranked], shares[ranked]).q_values(p_value, shares) < _SUSPECT_BELOW
    )
    groups, p_value = _checked(groups, first, second, p_value, suspect, workers)
    ranking = Ranking.of(p_value[ranked], shares[ranked])
    q_value = ranking.q_values(p_value, shares)

    linked = np.flatnonzero(chances > 0.5)
    summed = linked[np.argsort(-evidence[linked], kind="stable")[:_MOST_SUMMED]]
    influences = groups.influences(groups.pooled.controls.roles(first[summed], second[summed]))
    # Permutations know nothing of the allowance for collinearity, so pairs that need much of it are left out.
    influences = influences[influences.var(axis=1) > _LEAST_UNINFLATED]
    of_sum = groups.overall_p_value(influences, pool.problem.source.share_not_copied)
    # Many small differences show in the sum, and a single large one in the least q-value.
    overall = 2 * min(of_sum, ranking.rates[0], 0.5)

    listed = (search.graph[first, second] != 0) | (q_value < _LISTED_BELOW) | chosen[first] | chosen[second]
    rows = np.flatnonzero(listed)[np.lexsort((p_value[listed], q_value[listed]))]
    first, second, signs = first[rows], second[rows], np.sign(pool.problem.standardisation.unit)
    values = groups.partial_correlations(first, second)[:, np.argsort(pool.order)]
    values *= (signs[first] * signs[second])[:, None]
    source, target = np.sort(order[[first, second]], axis=0)
    return Differences(source, target, values, p_value[rows], q_value[rows], float(overall))


def _compare(pairs: Pairs, groups: Groups) -> Floats:
    """The pooled evidence of an edge, and the p-value of a difference."""
    roles, n = groups.pooled.controls.roles(*pairs), groups.pooled.n
    pooled = Partials.of(groups.unbiased, roles)
    worth, shrinkage = groups.information.losses(*pairs, roles) if groups.information else (1, 1)
    gain = np.log1p((pooled.tangent(n) / shrinkage) ** 2 * pooled.efficiency * worth)
    evidence = groups.independence * pooled.degrees_of_freedom(n)[2] * gain
    return np.array([evidence, groups.p_values(groups.influences(roles))])


def _checked(
    groups: Groups, first: Indices, second: Indices, p_value: Floats, suspect: Mask, workers: Workers
) -> tuple[Groups, Floats]:
    """Where an edge differs, the pool's regressions fit no group, and the pairs beside it seem to differ too.

    So these must also differ in the groups' own regressions, with the suspects among the controls. The labels
    chose the suspects, but that can't make a discovery, since a p-value only ever rises.
    """
    ends = first[suspect], second[suspect]
    evidence = -2 * np.log(p_value[suspect].clip(1e-200))
    groups = groups.with_own_edges(joined_by_or(csr_array((evidence, ends), shape=groups.graph.shape)))
    beside = (np.isin(first, ends) | np.isin(second, ends)) & (p_value < LEVEL)
    own = np.zeros(len(p_value))
    tasks = groups.tasks(first[beside], second[beside])
    own[beside] = np.hstack([[], *workers.distribute(_compare_own, tasks, groups)])
    return groups, np.maximum(p_value, own)


def _compare_own(pairs: Pairs, groups: Groups) -> Floats:
    """The p-value of a difference in the groups' own estimates: across subjects, or by Cochran's Q."""
    if groups.subjects:
        return groups.subjects.p_values(np.hstack([group.pseudo_values(pairs) for group in groups.own]))
    estimates, weights = np.stack([group.fisher_z(pairs) for group in groups.own], axis=1)
    deviations = estimates - np.average(estimates, axis=0, weights=weights)
    return chdtrc(len(groups.own) - 1, groups.independence * (weights * deviations**2).sum(axis=0))

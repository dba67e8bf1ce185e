"""Intervals, p-values and q-values for lagged links, each given the model's other links."""

import numpy as np
from scipy.special import fdtrc, fdtri, ndtri

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.edges.clustering import Clusters
from ipod_cli.estimators.edges.discovery import BUDGET, LEVEL, Ranking
from ipod_cli.estimators.edges.partial import Partials, regression_roles
from ipod_cli.estimators.fit import PairTests
from ipod_cli.estimators.lags.regression import Regression
from ipod_cli.estimators.lags.selection import Links, is_own
from ipod_cli.estimators.sample.panel import Panel


def tested(
    links: Links, regression: Regression, panel: Panel, independence: float, rate: float | None
) -> PairTests:
    """Those to list: the own lags and the links that pass the threshold, or those with q ≤ `rate`.

    Own lags are ranked apart, since they would otherwise let false links through. Variances are taken across
    the subjects if there are enough, and otherwise across rows that are each worth `independence`.
    """
    sets, correlation, p = links.sets, regression.correlation, len(links.sets)
    is_link = ~sets.is_owner
    target, source, own = sets.owners[is_link], sets.members[is_link], is_own(sets, p)[is_link]
    partials = Partials.of(correlation, roles := regression_roles(sets))
    rows = correlation.root[None] * np.sqrt(len(panel.steps))
    clusters = Clusters.of(rows, panel if panel.is_clustered else None).with_priors(correlation, roles, own)
    effects, df = clusters.design_effects(correlation, roles, own)
    effects = effects.clip(1) / (1 if panel.is_clustered else independence)
    (of_target, of_source), r = partials.variances[2], partials.correlations[2]
    units = regression.spreads[target] / regression.spreads[source]
    errors, estimate = (1 - r * r) * of_target, r * np.sqrt(of_target / of_source)
    df = np.minimum(df, of_errors := partials.degrees_of_freedom(regression.n)[2])
    variance = errors / of_errors * regression.variances(sets) * effects
    own_lags = np.bincount(target, own * estimate * units, p).clip(0, 0.99)
    persistence = np.maximum(own_lags[source % p], own_lags[target])
    variance += errors / (1 - persistence**2) * _remaining_bias(persistence, panel.sizes.mean()) ** 2
    margin = np.sqrt(variance * fdtri(1, df, 1 - LEVEL))
    p_value = fdtrc(1, df, estimate**2 / variance).clip(np.finfo(float).tiny)
    q_value = np.where(own, _q_values(p_value, own, int(own.sum())), _q_values(p_value, ~own, links.pairs))
    is_listed = q_value <= rate if rate else own | (ndtri(p_value / 2) ** 2 > links.threshold)
    tests = PairTests(source - p, target, estimate, estimate - margin, estimate + margin, p_value, q_value)
    return tests.scaled(units)[np.flatnonzero(is_listed)]


def _remaining_bias(persistence: Floats, rows: float) -> Floats:
    """About the most that the correction for the subjects' means leaves, in units of the errors' spreads.

    It matters only where many subjects have a few rows each, and the source or the target is persistent.
    What a target's own lag then misses goes to the sources that correlate with it.
    """
    return np.minimum(persistence / (rows * (1 - persistence)) ** 2, 3 / rows)


def _q_values(p_values: Floats, is_ranked: Mask, count: int) -> Floats:
    """Among `count` tests, of which those that were not made count as failed."""
    shares = np.full(len(p_values), BUDGET / count)
    return Ranking.of(p_values[is_ranked], shares[is_ranked]).q_values(p_values, shares)

"""Decide whether the rows' order carries information. Where it does not, take an order from the values."""

from itertools import product

import numpy as np
from scipy.special import ndtri

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.sample.dependence import LAGS, lagged_cosines
from ipod_cli.estimators.sample.weighting import Weighting, zeroed
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.runtime.workers import Workers

_FALSE_ALARMS = 1e-4
"""The level of each test. It is low, since a false alarm lets the order of a shuffled file matter."""


def is_informative(rows: Floats) -> bool:
    """Whether consecutive standardised rows resemble each other more than shuffled ones do."""
    directions = Weighting.none(rows).directions(rows)
    rows = zeroed(rows)
    sizes = np.log(np.einsum("ij,ij->i", rows, rows) + 1e-3 * rows.shape[1])[:, None]
    is_persistent = _has_persistent_variable(rows) or _has_persistent_variable(sizes - sizes.mean())
    return is_persistent or _has_related_neighbours(directions)


def _has_related_neighbours(directions: Floats) -> bool:
    """A permutation test of the mean cosine and the mean squared cosine at each lag, by its normal limit.

    It takes the larger of the two spreads, so that a few similar rows that meet by chance prove nothing.
    """
    n, scores = len(directions), []
    shuffled = np.random.default_rng(0).permutation(directions)
    chance = np.concatenate([lagged_cosines(shuffled, lag) for lag in range(1, min(4 * LAGS, n))])
    for lag, power in product(range(1, min(LAGS, n // 2) + 1), (1, 2)):
        observed, null = lagged_cosines(directions, lag) ** power, chance**power
        error = max(observed.std(), null.std(), 1e-9) / np.sqrt(len(observed))
        scores.append(abs(observed.mean() - null.mean()) / error)
    return bool(max(scores) > -ndtri(_FALSE_ALARMS / len(scores)))


def _has_persistent_variable(rows: Floats) -> bool:
    """The lag-1 products are self-normalised, so that two spikes side by side prove nothing."""
    products = rows[1:] * rows[:-1]
    scores = products.sum(axis=0) / np.sqrt(np.einsum("ij,ij->j", products, products) + 1e-100)
    return bool(scores.max() > -ndtri(_FALSE_ALARMS / len(scores)))


def canonical_order(values: Floats, workers: Workers) -> Indices:
    """A shuffle of the rows that is the same however they arrive."""
    return np.random.default_rng(0).permutation(np.lexsort(_keys(values, workers)))


def first_identical(values: Floats, order: Indices, workers: Workers) -> Indices:
    """For each position in this order, the first whose row has the same values."""
    keys = _keys(values, workers)[:, order]
    _, firsts, labels = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    return firsts[labels]


def _keys(values: Floats, workers: Workers) -> Floats:
    """Two numbers for each row. The second ignores the columns' order and units. The first breaks ties."""
    n, p = values.shape
    parts, origin = row_blocks(n, p), np.fmax.reduce(values)

    def moments(part: slice) -> Floats:
        rows = values[part] - origin
        counts, rows = np.count_nonzero(~np.isnan(rows), axis=0), zeroed(rows)
        return np.array([counts, rows.sum(axis=0), np.einsum("ij,ij->j", rows, rows)])

    counts, sums, squares = np.sum(workers.map(moments, parts), axis=0)
    centre, spread = origin + sums / counts, np.sqrt(squares / counts - (sums / counts) ** 2) + 1e-100

    def norms_and_skews(part: slice) -> tuple[Floats, Floats]:
        rows = zeroed((values[part] - centre) / spread)
        return (norms := np.einsum("ij,ij->i", rows, rows) / p), norms @ rows / n

    # Norms alone would tie wherever two columns have the same margins, as yes/no answers often do.
    norms, skews = zip(*workers.map(norms_and_skews, parts), strict=True)
    weights = np.array([np.random.default_rng(0).standard_normal(p), np.sum(skews, axis=0)]) / spread
    keys = np.hstack(workers.map(lambda part: weights @ zeroed(values[part] - centre).T, parts))
    keys[1] += np.concatenate(norms)
    return keys.round(8)

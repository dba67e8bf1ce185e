"""The evidence that an edge must bring, on a χ²₁ scale, learnt from the last round's graph.

A pair is worth linking when its likelihood ratio outweighs the odds against it, at a threshold of
2 ln(odds) + a constant. The odds that count are those of edges near the threshold: a graph whose edges are
all strong gains nothing from a lower one. Pairs that share a neighbour have odds of their own, since real
networks cluster. The others' odds shorten with the degrees of their ends, since real networks have hubs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.filling import Filling
from ipod_cli.estimators.edges.selection import Neighbourhood

START_GAMMA = 0.75
_MARGIN = 1.5
_PRIOR_PAIRS = 30
"""The odds start at this many to one, which matters only where there are few pairs."""


def extended_bic(n: int, p: int | Floats, gamma: float) -> Floats:
    return np.log(n) + 2 * gamma * np.log(p)


@dataclass(frozen=True)
class Penalty:
    far_threshold: float
    near_threshold: float
    neighbourhood: Neighbourhood
    degrees: Indices
    evenness: float
    """The shape of a gamma prior on the variables' rates of linking. It is large without hubs."""

    @classmethod
    def learn(cls, neighbourhood: Neighbourhood, n: int, gamma: float | None) -> Self:
        """Given `gamma`, and in the first round, every pair pays the extended BIC's ln n + 2γ ln p."""
        graph, p = neighbourhood.graph, neighbourhood.near.p
        if graph is None or gamma is not None:
            fixed = float(extended_bic(n, p, START_GAMMA if gamma is None else gamma))
            return cls(fixed, fixed, neighbourhood, np.zeros(p, np.int64), 1.0)
        edges, degrees = graph.tocoo(), np.diff(graph.indptr).astype(np.int64)
        is_near, near_pairs = neighbourhood.near.has(edges.row, edges.col), len(neighbourhood.near.keys) - p
        far = _threshold(p * (p - 1) - near_pairs, edges.data[~is_near])
        near = _threshold(near_pairs, edges.data[is_near])
        evenness = (degrees.mean() ** 2 + 1e-6) / max(degrees.var() - degrees.mean(), 1e-12)
        return cls(far, near, neighbourhood, degrees, evenness)

    def thresholds(self, i: Indices, j: Indices) -> Floats:
        # A pair's own edge must not vouch for it.
        own = self.neighbourhood.neighbours.has_pair(i, j) & (self.degrees[i] > 0)
        rates = ((self.evenness + self.degrees[[i, j]] - own) / (self.evenness + self.degrees.mean())).prod(0)
        far = self.far_threshold - 2 * np.log(rates)
        return np.where(self.neighbourhood.near.has(i, j), self.near_threshold, far)

    def odds(self, i: Indices, j: Indices) -> Floats:
        """Proportional to the prior odds of an edge."""
        return np.exp(-self.thresholds(i, j) / 2)

    def total_odds(self) -> float:
        """Over all pairs. Those of far, unlinked pairs are a product, so their sum needs no list."""
        rates = (self.evenness + self.degrees) / (self.evenness + self.degrees.mean())
        listed = self.neighbourhood.near | self.neighbourhood.neighbours
        far = rates.sum() ** 2 - rates[listed.owners] @ rates[listed.members]
        return float(far / 2 * np.exp(-self.far_threshold / 2) + self.odds(*listed.pairs()).sum())


def _threshold(ordered_pairs: int, evidence: Floats) -> float:
    """For a class of pairs, from the evidence of its edges. Both count each pair twice."""
    unlinked = (ordered_pairs - len(evidence)) / 2 + _PRIOR_PAIRS
    weak_edges = len(evidence) / 2
    for _ in range(5):
        threshold = 2 * np.log(max(unlinked / (1 + weak_edges), 1)) + _MARGIN
        weak_edges = (np.minimum(threshold / evidence, 1) ** 2).sum() / 2
    return float(threshold)


_MOST_SHARE = 0.98
"""A link that explains this share of a variable's variance is always evidence enough."""


def is_too_few(freedom: Floats, p: int) -> Mask:
    """Whether, among so many pairs, chance alone would give links that are always evidence enough."""
    return -freedom * np.log1p(-_MOST_SHARE) < 2 * np.log(p * (p - 1) / 2)


@dataclass(frozen=True)
class Noise:
    """A value for each variable."""

    kurtosis: Floats
    """In excess of the normal's."""
    autocorrelation: Floats
    filling: Filling | None = None

    @classmethod
    def gaussian(cls, p: int) -> Self:
        return cls(np.zeros(p), np.zeros(p))

    def freedom(self, n: int, regressors: Indices) -> Floats:
        """The multiple of ln(RSS₀/RSS₁) that is χ²₁ by chance, given the other regressors (Bartlett)."""
        return np.maximum(n - regressors - 2.5, n / 3)

    def least_gain(self, threshold: Floats, i: Indices, j: Indices, freedom: Floats) -> Floats:
        """The ln(RSS₀/RSS₁) that chance gives pair (i, j) as seldom as a χ²₁ passes the `threshold`.

        Persistence and gaps multiply the variance of a correlation. Spikes lengthen its tail: a sum of rare
        products, each of s = √(κᵢκⱼ/n) standard deviations, exceeds z about as often as a χ²₁ exceeds
        2h(zs)/s², with Bennett's h(u) = (1 + u) ln(1 + u) − u.
        """
        threshold = threshold * self._persistence(i, j) * self._filling(i, j)
        level = np.maximum(threshold * self.kurtosis[i] * self.kurtosis[j] / (2 * freedom), 1e-8)
        u = np.sqrt(2 * level) + level / 3
        for _ in range(3):  # Newton's method on h(u) = level.
            u = (level + u) / np.log1p(u) - 1
        share = -np.expm1(-threshold / freedom) * u * u / (2 * level)
        least = -np.log1p(-np.minimum(share, _MOST_SHARE))
        return np.where(is_too_few(freedom, len(self.kurtosis)), np.inf, least)

    def evidence(self, gain: Floats, i: Indices, j: Indices, freedom: Floats) -> Floats:
        """The threshold that this gain just reaches: very nearly the inverse of `least_gain`."""
        spikes = self.kurtosis[i] * self.kurtosis[j]
        share = -np.expm1(-gain)
        u = np.sqrt(share * spikes).clip(1e-4)
        share *= 2 * ((1 + u) * np.log1p(u) - u) / u**2
        return -freedom * np.log1p(-share) / (self._persistence(i, j) * self._filling(i, j))

    def _persistence(self, i: Indices, j: Indices) -> Floats:
        """Bartlett's inflation, beyond the typical pair's, for which the number of rows already allows."""
        own = (self.autocorrelation[i] * self.autocorrelation[j]).clip(0, 0.95)
        typical = min(self.autocorrelation.mean() ** 2, 0.95)
        return np.maximum((1 + own) / (1 - own) * (1 - typical) / (1 + typical), 1)

    def _filling(self, i: Indices, j: Indices) -> Floats | float:
        return self.filling.inflation(i, j) if self.filling and len(i) else 1.0

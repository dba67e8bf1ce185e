"""The critical value that an edge's likelihood ratio must pass, learnt from the last round's graph.

A pair is worth linking when its likelihood ratio outweighs the prior odds against it, at a threshold of
2 ln(odds) plus a constant. The odds that count are those of edges near the threshold, since a graph whose
edges are all strong gains nothing from a lower one. Pairs that share a neighbour are called near, and have
odds of their own, since real networks cluster. The odds of a far pair are proportional to the product of its
ends' rates of linking (Chung and Lu 2002), since real networks have hubs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.selection import Neighbourhood

START_GAMMA = 0.75
_MARGIN = 1.5
_PRIOR_PAIRS = 30
"""The odds start at this many to one, which matters only where there are few pairs."""


def extended_bic(n: int, p: int, gamma: float) -> float:
    """The penalty of an edge in a variable's regression (Chen and Chen 2008)."""
    return float(np.log(n) + 2 * gamma * np.log(p))


@dataclass(frozen=True)
class Penalty:
    far_threshold: float
    near_threshold: float
    """On a χ²₁ scale: for a pair whose ends have the mean degree, and for one that shares a neighbour."""
    neighbourhood: Neighbourhood
    degrees: Indices
    gamma_shape: float
    """Of a gamma prior on the variables' rates of linking. It is large without hubs."""

    @classmethod
    def learn(cls, neighbourhood: Neighbourhood, n: int, gamma: float | None) -> Self:
        """Given `gamma`, and in the first round, every pair pays the extended BIC's penalty."""
        graph, p = neighbourhood.graph, neighbourhood.near.p
        if graph is None or gamma is not None:
            fixed = extended_bic(n, p, START_GAMMA if gamma is None else gamma)
            return cls(fixed, fixed, neighbourhood, np.zeros(p, np.int64), 1.0)
        edges, degrees = graph.tocoo(), np.diff(graph.indptr).astype(np.int64)
        is_near, near_pairs = neighbourhood.near.has(edges.row, edges.col), len(neighbourhood.near.keys) - p
        far = learnt_threshold(p * (p - 1) - near_pairs, edges.data[~is_near], repeats=2)
        near = learnt_threshold(near_pairs, edges.data[is_near], repeats=2)
        # The rates vary no more than an exponential's, or chance edges at one variable would attract more.
        gamma_shape = max(degrees.mean() ** 2 / max(degrees.var() - degrees.mean(), 1e-12), 1)
        return cls(far, near, neighbourhood, degrees, gamma_shape)

    def thresholds(self, i: Indices, j: Indices) -> Floats:
        return np.where(self.neighbourhood.near.has(i, j), self.near_threshold, self.far_thresholds(i, j))

    def far_thresholds(self, i: Indices, j: Indices) -> Floats:
        """As if the pairs shared no neighbour. A pair's own edge is no evidence for it."""
        own = self.neighbourhood.neighbours.has_pair(i, j) & (self.degrees[i] > 0)
        return self.far_threshold - 2 * np.log(self._rates(self.degrees[[i, j]] - own).prod(axis=0))

    def odds(self, i: Indices, j: Indices) -> Floats:
        """Proportional to the prior odds of an edge."""
        return np.exp(-self.thresholds(i, j) / 2)

    def total_odds(self) -> float:
        """Over all pairs. Those of far, unlinked pairs are a product, so their sum needs no list."""
        rates, listed = self._rates(self.degrees), self.neighbourhood.near | self.neighbourhood.neighbours
        far = rates.sum() ** 2 - rates[listed.owners] @ rates[listed.members]
        return float(far / 2 * np.exp(-self.far_threshold / 2) + self.odds(*listed.pairs()).sum())

    def _rates(self, degrees: Indices) -> Floats:
        """Their posterior means, relative to the mean rate."""
        return (self.gamma_shape + degrees) / (self.gamma_shape + self.degrees.mean())


def learnt_threshold(pairs: int, evidence: Floats, repeats: int = 1) -> float:
    """For a class of pairs, from the evidence of its edges. Both count each pair `repeats` times."""
    unlinked = (pairs - len(evidence)) / repeats + _PRIOR_PAIRS
    weak_edges = len(evidence) / repeats
    for _ in range(5):
        threshold = 2 * np.log(max(unlinked / (1 + weak_edges), 1)) + _MARGIN
        weak_edges = (np.minimum(threshold / evidence, 1) ** 2).sum() / repeats
    return float(threshold)

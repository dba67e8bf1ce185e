"""The rows of the data, kept as they are or, when there are very many, reduced to a few that act alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.sample.folds import FOLDS, Split, splits
from ipod_cli.linalg.dense import cholesky_root, principal_root, row_blocks
from ipod_cli.runtime.workers import Workers

BLOCKS = 15
"""Rows are dealt into this many blocks, of which every fold and every subsample is made."""
AMPLE_ROWS = 5000
"""A share or a weight that is learnt from this many rows has an error of about 1%, and needs no more."""
_STRONGLY_DEPENDENT = 0.45


def is_tall(n: int, p: int) -> bool:
    """Whether reducing the rows shortens them."""
    return n > 20 * (p + 1)


@dataclass(frozen=True)
class Rows:
    """Rows z = intercept · mean + noise. Only Z′Z and Z′·intercept matter, so rows may be rotated."""

    values: Floats
    intercept: Floats
    counts: Floats
    """How many observations each row stands for. Their sum is the covariance's divisor."""
    clusters: Indices
    """Rows with the same label are never separated."""
    independence: float = 1.0
    """What each observation is worth, as a share of an independent one."""
    is_reduced: bool = False

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, np.ones(len(values)), np.ones(len(values)), np.arange(len(values)))

    @classmethod
    def reduced(
        cls, read: Callable[[Indices], Rows], members: list[Indices], p: int, workers: Workers
    ) -> Self:
        """Each block becomes p + 1 rows with the same products. `read` gives roughly centred rows."""
        reduced = np.zeros((len(members), p + 1, p))

        def reduce(block: int) -> Floats:
            gram = total = mass = count = np.zeros(())
            for batch in row_blocks(len(members[block]), p, least=2 * p):
                rows = read(members[block][batch])
                gram, total = gram + rows.values.T @ rows.values, total + rows.intercept @ rows.values
                mass, count = mass + rows.intercept @ rows.intercept, count + rows.counts.sum()
            first = total / np.sqrt(mass)
            root = cholesky_root(gram - np.outer(first, first)).T
            reduced[block, 0], reduced[block, 1 : len(root) + 1] = first, root
            return np.array([np.sqrt(mass), count])

        return cls._from_blocks(reduced, *np.transpose(workers.map(reduce, range(len(members)))))

    @classmethod
    def gaussian(cls, n: int, p: int, rng: np.random.Generator) -> Self:
        """n standard normal rows. Tall ones are drawn already reduced, by Bartlett's decomposition."""
        if not is_tall(n, p):
            return cls.of(rng.standard_normal((n, p)))
        counts = np.full(BLOCKS, n / BLOCKS)
        values = np.triu(rng.standard_normal((BLOCKS, p + 1, p)))
        columns = np.arange(p)
        values[:, columns + 1, columns] = np.sqrt(rng.chisquare(counts[:, None] - 1 - columns))
        return cls._from_blocks(values, np.sqrt(counts), counts)

    @classmethod
    def _from_blocks(cls, values: Floats, leads: Floats, counts: Floats) -> Self:
        """The first row of each block carries its mean and its count."""
        first = np.eye(1, values.shape[1])[0]
        clusters = np.arange(len(values)).repeat(len(first))
        return cls(
            values.reshape(len(clusters), -1),
            np.kron(leads, first),
            np.kron(counts, first),
            clusters,
            is_reduced=True,
        )

    @property
    def divisor(self) -> int:
        return round(self.counts.sum())

    @property
    def n(self) -> int:
        """The number of independent rows that would hold as much."""
        return max(round(self.divisor * self.independence), min(self.divisor, 3))

    @property
    def mean(self) -> Floats:
        return self.intercept @ self.values / (self.intercept @ self.intercept)

    def centred(self, mean: Floats) -> Floats:
        """A new array of the deviations from `mean`."""
        deviations = np.multiply.outer(-self.intercept, mean, out=np.empty_like(self.values))
        deviations += self.values
        return deviations

    def recoloured(self, root: Floats) -> Self:
        """Map these rows linearly to ones with mean 0 and covariance exactly root · root′."""
        noise = self.centred(self.mean)
        spreads, axes = principal_root(noise, Workers())
        whitening = (axes / spreads**1.5) @ axes.T
        return replace(self, values=noise @ whitening @ root.T * np.sqrt(self.divisor))

    def numbered_clusters(self) -> Indices:
        """The cluster of each row, numbered from 0 without a break."""
        return np.unique(self.clusters, return_inverse=True)[1]

    def folds(self) -> list[Split]:
        """The training and held-out rows of each fold, which holds consecutive clusters.

        Where rows depend strongly on their neighbours, only the middle block of a fold is held out, and the
        other two separate it from the training rows (Burman, Chow and Nolan 1994).
        """
        clusters = self.numbered_clusters()
        places = (clusters + 0.5) * FOLDS / (clusters.max() + 1)
        whole = splits(places.astype(int))
        if self.independence > _STRONGLY_DEPENDENT or clusters.max() < BLOCKS - 1:
            return whole
        return [(training, held[abs(places[held] % 1 - 0.5) < 0.25]) for training, held in whole]

    def __getitem__(self, keep: Indices | slice) -> Self:
        return replace(
            self,
            # Indexing would lay the variables of a sample's rows out across the cache lines.
            values=self.values[keep] if isinstance(keep, slice) else self.values.T.take(keep, axis=1).T,
            intercept=self.intercept[keep],
            counts=self.counts[keep],
            clusters=self.clusters[keep],
        )

"""The rows of the data, kept as they are or, when there are very many, reduced to a few that act alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.sample.folds import Split, deal_folds, splits
from ipod_cli.linalg.dense import cholesky_root, principal_root
from ipod_cli.runtime.workers import Workers, blocks

_CELLS = 15
"""Reduced rows come in this many cells, which make three folds or five."""
_BATCH_ROWS = 1000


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
    memory: float = 1.0
    """The factor by which serial dependence lengthens the runs of rows that make up a fold."""
    is_reduced: bool = False

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, np.ones(len(values)), np.ones(len(values)), np.arange(len(values)))

    @classmethod
    def reduced(cls, read: Callable[[slice], "Rows"], places: Indices, p: int, workers: Workers) -> Self:
        """In one pass. `read` gives a run of rows, centred roughly. `places` is their order of dealing."""
        cells = deal_folds(len(places), _CELLS)[places]
        cuts = [0, *(np.flatnonzero(np.diff(cells)) + 1), len(cells)]
        runs = [slice(*ends) for ends in pairwise(cuts)]
        reduced = np.zeros((_CELLS, p + 1, p))

        def reduce(cell: int) -> Floats:
            gram = total = mass = np.zeros(())
            own = [run for run in runs if cells[run.start] == cell]
            # Adding up the products of short runs would cost more than forming them.
            for batch in blocks(len(own), -(-_BATCH_ROWS * len(runs) // len(cells))):
                pieces = [*map(read, own[batch])]
                values = np.vstack([rows.values for rows in pieces])
                intercept = np.concatenate([rows.intercept for rows in pieces])
                gram, total = gram + values.T @ values, total + intercept @ values
                mass = mass + intercept @ intercept
            first = total / np.sqrt(mass)
            root = cholesky_root(gram - np.outer(first, first)).T
            reduced[cell, 0], reduced[cell, 1 : len(root) + 1] = first, root
            return np.sqrt(mass)

        leads = np.array(workers.map(reduce, range(_CELLS)))
        return cls._from_cells(reduced, leads, np.bincount(cells).astype(float))

    @classmethod
    def gaussian(cls, n: int, p: int, rng: np.random.Generator) -> Self:
        """n standard normal rows. Tall ones are drawn already reduced, by Bartlett's decomposition."""
        if not is_tall(n, p):
            return cls.of(rng.standard_normal((n, p)))
        counts = np.full(_CELLS, n / _CELLS)
        values = np.triu(rng.standard_normal((_CELLS, p + 1, p)))
        columns = np.arange(p)
        values[:, columns + 1, columns] = np.sqrt(rng.chisquare(counts[:, None] - 1 - columns))
        return cls._from_cells(values, np.sqrt(counts), counts)

    @classmethod
    def _from_cells(cls, values: Floats, leads: Floats, counts: Floats) -> Self:
        """The first row of each cell carries its mean and its count."""
        first = np.eye(1, values.shape[1])[0]
        cells = np.arange(_CELLS).repeat(len(first))
        return cls(
            values.reshape(len(cells), -1),
            np.kron(leads, first),
            np.kron(counts, first),
            cells,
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

    def numbered_clusters(self, which: Indices | slice = slice(None)) -> Indices:
        """The cluster of each of these rows, numbered from 0 without a break."""
        return np.unique(self.clusters[which], return_inverse=True)[1]

    def folds(self, count: int, run_length: float | None = None) -> list[Split]:
        """The training and held-out rows of three or five folds: runs of ∛n, as in a block bootstrap."""
        clusters = self.numbered_clusters()
        n = clusters.max() + 1
        folds = deal_folds(n, count, 1 if self.is_reduced else self.memory * (run_length or n ** (1 / 3)))
        return splits(folds[clusters])

    def __getitem__(self, keep: Indices | slice) -> Self:
        return replace(
            self,
            # Indexing would lay the variables of a sample's rows out across the cache lines.
            values=self.values[keep] if isinstance(keep, slice) else self.values.T.take(keep, axis=1).T,
            intercept=self.intercept[keep],
            counts=self.counts[keep],
            clusters=self.clusters[keep],
        )

"""The rows of the data, kept as they are or, when there are very many, reduced to a few that act alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.sample.folds import deal_folds
from ipod_cli.linalg.dense import principal_root
from ipod_cli.runtime.workers import Workers

_CELLS = 15
"""Reduced rows come in this many cells, which make three folds or five."""


def is_tall(n: int, p: int) -> bool:
    """Whether reducing the rows shortens them."""
    return n > 20 * (p + 1)


@dataclass(frozen=True)
class Rows:
    """Rows z = intercept · mean + noise. Only Z′Z and Z′·intercept matter, so rows may be rotated."""

    values: Floats
    intercept: Floats
    counts: Floats
    """How many observations each row stands for."""
    cells: Indices | None = None
    """Each row's cell, once they are reduced."""
    observed: Mask | None = None

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, np.ones(len(values)), np.ones(len(values)))

    @classmethod
    def reduced(cls, read: Callable[[slice], tuple[Floats, Floats]], n: int, workers: Workers) -> Self:
        """Reduce n rows in one pass. `read` gives a run's values, centred roughly, and its intercept."""
        cells = deal_folds(n, _CELLS)
        cuts = [0, *(np.flatnonzero(np.diff(cells)) + 1), n]
        runs = [slice(*ends) for ends in pairwise(cuts)]

        def reduce(cell: int) -> tuple[Floats, Floats]:
            gram = total = mass = np.zeros(())
            for values, intercept in map(read, runs[cell::_CELLS]):
                gram, total = gram + values.T @ values, total + intercept @ values
                mass = mass + intercept @ intercept
            first = total / np.sqrt(mass)
            spreads, axes = np.linalg.eigh(gram - np.outer(first, first))
            return np.vstack([first, (axes * np.sqrt(spreads.clip(0))).T]), np.sqrt(mass)

        values, leads = zip(*workers.map(reduce, range(_CELLS)), strict=True)
        return cls._from_cells(np.array(values), np.array(leads), np.bincount(cells).astype(float))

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
        return cls(np.vstack(list(values)), np.kron(leads, first), np.kron(counts, first), cells)

    @property
    def n(self) -> int:
        return round(self.counts.sum())

    @property
    def mean(self) -> Floats:
        return self.intercept @ self.values / (self.intercept @ self.intercept)

    def centred(self, mean: Floats) -> Floats:
        """A new array of the deviations from `mean`."""
        deviations = np.multiply.outer(-self.intercept, mean)
        deviations += self.values
        return deviations

    def recoloured(self, root: Floats) -> Self:
        """Map these rows linearly to ones with mean 0 and covariance exactly root · root′."""
        noise = self.centred(self.mean)
        spreads, axes = principal_root(noise, Workers())
        whitening = (axes / spreads**1.5) @ axes.T
        return replace(self, values=noise @ whitening @ root.T * np.sqrt(self.n))

    def folds(self, count: int) -> Indices:
        """Each row's fold, of three or five. Runs of ∛n rows, as in a block bootstrap, outlast memory."""
        n = len(self.values)
        return deal_folds(n, count, n ** (1 / 3)) if self.cells is None else self.cells % count

    def units(self) -> Indices:
        """A label for each set of rows that can't be separated."""
        return np.arange(len(self.values)) if self.cells is None else self.cells

    def __getitem__(self, keep: Mask) -> "Rows":
        cells, observed = (None if part is None else part[keep] for part in (self.cells, self.observed))
        return Rows(self.values[keep], self.intercept[keep], self.counts[keep], cells, observed)  # type: ignore[arg-type]

"""Give the variables unit variance, and an order and signs that come from their values alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import VariableError
from ipod_cli.linalg.dense import column_blocks
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Standardisation:
    """Variable j is (x − centre[j]) / unit[j], for variable order[j] of the observations.

    The order and the units' signs come from the values alone, so that ties are broken alike however the
    columns arrive.
    """

    order: Indices
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, rows: Floats, workers: Workers) -> Self:
        probe = np.random.default_rng(0).standard_normal(len(rows))

        def describe(columns: slice) -> Floats:
            block = np.ascontiguousarray(rows[:, columns])
            seen = ~np.isnan(block)
            counts = seen.sum(axis=0).clip(1)
            centre = block.sum(axis=0, where=seen) / counts
            deviations = np.where(seen, block - centre, 0)
            spreads = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / counts)
            # A variable can stand still in the rows examined.
            spreads = np.where(np.fmax.reduce(block) > np.fmin.reduce(block), spreads, 1.0)
            return np.array([centre, spreads, probe @ deviations / spreads])

        centre, spreads, fingerprints = np.hstack(workers.map(describe, column_blocks(rows)))
        order = by_fingerprints(fingerprints)
        return cls(order, centre[order], np.copysign(spreads, fingerprints)[order])

    def apply(self, rows: Floats, workers: Workers | None = None, which: Indices | None = None) -> Floats:
        """To all the rows, or to those that `which` names."""
        which = np.arange(len(rows)) if which is None else which
        standard = np.empty((len(which), len(self.order)))

        def fill(columns: slice) -> None:
            block = rows[np.ix_(which, self.order[columns])]
            block -= self.centre[columns]
            np.divide(block, self.unit[columns], out=standard[:, columns])

        (workers or Workers()).map(fill, column_blocks(standard))
        return standard

    def restored(self, standard: Floats) -> Floats:
        """The inverse of `apply`."""
        return (self.centre + self.unit * standard)[:, np.argsort(self.order)]

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """An error about a variable leaves the block with the variable's own index."""
        try:
            yield
        except VariableError as error:
            raise VariableError(int(self.order[error.index]), error.problem) from None

    def __getitem__(self, which: slice) -> Self:
        return type(self)(self.order[which], self.centre[which], self.unit[which])


def by_fingerprints(fingerprints: Floats) -> Indices:
    return np.argsort(abs(fingerprints).round(9), kind="stable")

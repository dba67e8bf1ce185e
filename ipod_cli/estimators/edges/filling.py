"""What a pair of variables has in place of observations, once their gaps are filled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.sample.rows import AMPLE_ROWS, Rows


@dataclass(frozen=True)
class Filling:
    known: NDArray[np.uint8]
    """A row for each variable, with a bit for each cell."""
    rows: int
    incomplete: int
    """The number of all the rows that have a gap."""
    rows_per_probe: float
    graph: csr_array
    """The edges of the model that filled the other cells."""

    @classmethod
    def of(cls, known: Mask, graph: csr_array) -> Self:
        """With a probe for every row that has gaps."""
        some = known[np.random.default_rng(0).permutation(len(known))[:AMPLE_ROWS]]
        return cls(np.packbits(some.T, axis=1), len(some), int(np.sum(~known.all(axis=1))), 1.0, graph)

    def after(self, completed: Rows, graph: csr_array) -> Self:
        """For the same cells, as a model with this graph has filled them."""
        probes = max(np.sum(completed.counts == 0), 1)
        return replace(
            self, rows_per_probe=1 if completed.is_reduced else self.incomplete / probes, graph=graph
        )

    def shares(self, i: Indices, j: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """Of the rows that have i, j and both; and the noise that probes add to those with neither."""
        ends = self.known[i], self.known[j]
        one, other, both = (
            np.bitwise_count(bits).sum(axis=1) / self.rows for bits in (*ends, ends[0] & ends[1])
        )
        return one, other, both, self.rows_per_probe * (1 - one - other + both)

    def inflation(self, i: Indices, j: Indices) -> Floats:
        """Of a correlation's variance. Filled cells echo an edge of the model, and dilute any other pair."""
        _, _, both, noise = self.shares(i, j)
        both = both.clip(1 / self.rows)
        return (both + noise) / np.where(self.graph[i, j] != 0, both**2, 1)

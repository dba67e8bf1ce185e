"""The precision matrix of the variables that a row has, where it lacks others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import blocks

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class Marginal:
    """The Schur complement Ω_OO − Ω_OM Ω_MM⁻¹ Ω_MO, with zeros in the rows and columns of the gaps M."""

    precision: Precision
    gaps: Indices

    @cached_property
    def _block(self) -> Precision:
        whole, gaps = self.precision, self.gaps
        return Precision(whole.sparse[gaps][:, gaps], whole.basis[gaps], whole.weights)

    def __matmul__(self, columns: Floats) -> Floats:
        """Whatever the columns hold at the gaps is ignored."""
        if not len(self.gaps):
            return self.precision @ columns
        columns = columns.copy()
        columns[self.gaps] = 0
        columns[self.gaps] = -self._block.solve((self.precision @ columns)[self.gaps])
        products = self.precision @ columns
        products[self.gaps] = 0
        return products

    @cached_property
    def log_det(self) -> float:
        """Of the observed block. NaN unless Ω is positive definite."""
        if not self.precision.is_positive_definite():
            return np.nan
        return self.precision.log_det() - (self._block.log_det() if len(self.gaps) else 0)

    @cached_property
    def diagonal(self) -> Floats:
        diagonal = self.precision.diagonal()
        for part in blocks(len(diagonal), _BLOCK_CELLS // len(self.gaps) + 1) if len(self.gaps) else ():
            links = self.precision.block(self.gaps, part)
            diagonal[part] -= np.einsum("ij,ij->j", links, self._block.solve(links))
        diagonal[self.gaps] = 0
        return diagonal


def marginals(precision: Precision, gaps: Mask) -> Iterator[tuple[Indices, Marginal]]:
    """The rows that have the same gaps, a bounded number at a time, with their marginal."""
    alike: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(gaps, axis=1)):
        alike.setdefault(pattern.tobytes(), []).append(row)
    for rows in map(np.array, alike.values()):
        marginal = Marginal(precision, np.flatnonzero(gaps[rows[0]]))
        for part in blocks(len(rows), _BLOCK_CELLS // gaps.shape[1] + 1):
            yield rows[part], marginal

"""A covariance matrix held as its square root, with factors taken out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu

from ipod_cli.arrays import Floats, Indices, Singles
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel

_LEAST_RESIDUAL_SHARE = 1e-8


@dataclass(frozen=True, eq=False)
class Covariance:
    """D(S − BB′)D, with S = WW′, B = WM and D = diag(scale). Only `to_dense` is p × p.

    The diagonal is stored apart, so that it can be raised. All covariances derived from one sample share W.
    """

    root: Floats
    """W, p × r, a contiguous row for each variable."""
    root32: Singles
    """W in single precision, for screening."""
    total_variances: Floats
    """The diagonal of S."""
    directions: Floats
    """M, r × K, with singular values of at most 1."""
    loadings: Floats
    """B, p × K."""
    variances: Floats
    """The diagonal of S − BB′."""
    scale: Floats

    @classmethod
    def from_root(cls, root: Floats, least_variances: Floats | float = 0.0) -> Self:
        root = np.ascontiguousarray(root)
        p, r = root.shape
        variances = np.maximum(np.einsum("ij,ij->i", root, root), least_variances)
        no_factors = np.empty((r, 0)), np.empty((p, 0))
        return cls(root, root.astype(np.float32), variances, *no_factors, variances, np.ones(p))

    @property
    def p(self) -> int:
        return len(self.root)

    @property
    def k(self) -> int:
        return self.loadings.shape[1]

    @property
    def diagonal(self) -> Floats:
        return self.variances * self.scale**2

    def without_factors(self, directions: Floats, loadings: Floats) -> Self:
        """S − BB′, where the loadings B equal W · directions."""
        variances = self.total_variances - np.einsum("ik,ik->i", loadings, loadings)
        variances = np.maximum(variances, _LEAST_RESIDUAL_SHARE * self.total_variances)
        unscaled = np.ones(self.p)
        return replace(self, directions=directions, loadings=loadings, variances=variances, scale=unscaled)

    def correlation(self, ridge: float = 0.0) -> Self:
        """Raise the diagonal by the share `ridge`, then rescale it to 1."""
        variances = self.variances * (1 + ridge)
        return replace(self, variances=variances, scale=variances**-0.5)

    def submatrices(self, sets: Sets) -> Floats:
        """The square submatrix on each set, flattened, one after another."""
        return self.submatrices_of(sets.bounds, sets.members)

    def submatrices_of(self, bounds: Indices, members: Indices) -> Floats:
        """The same for the lists members[bounds[s]:bounds[s + 1]], which may repeat a variable."""
        cells = np.empty((np.diff(bounds) ** 2).sum())
        _fill_submatrices(self.root, self.loadings, self.variances, self.scale, bounds, members, cells)
        return cells

    def entries(self, rows: Indices, columns: Indices) -> Floats:
        """The entries (rows[e], columns[e])."""
        pairs = np.column_stack([rows, columns]).astype(np.int64).ravel()
        return self.submatrices_of(np.arange(0, len(pairs) + 1, 2), pairs)[1::4]

    def to_dense(self) -> Floats:
        dense = self.root @ self.root.T - self.loadings @ self.loadings.T
        np.fill_diagonal(dense, self.variances)
        return dense * np.outer(self.scale, self.scale)

    def trace(self, matrix: csr_array) -> float:
        """tr(CA), for a sparse symmetric A."""
        upper = triu(matrix, 1, format="coo")
        return float(self.diagonal @ matrix.diagonal() + 2 * self.entries(upper.row, upper.col) @ upper.data)

    def probes(self, sets: Sets, coefficients: Floats) -> Floats:
        """A row x for each set's vector b, such that (Cb)ᵢ = scaleᵢ · Wᵢ·x for every i outside the set."""
        combined = sets.to_sparse(coefficients * self.scale[sets.members]) @ self.root
        return combined - (combined @ self.directions) @ self.directions.T


@kernel
def _fill_submatrices(
    root: Floats,
    loadings: Floats,
    variances: Floats,
    scale: Floats,
    bounds: Indices,
    members: Indices,
    cells: Floats,
) -> None:
    offset = 0
    for s in range(len(bounds) - 1):
        first, size = bounds[s], bounds[s + 1] - bounds[s]
        last = first + size - 1
        # Dot products go two rows by four at a time, which loads each number a third as often.
        for a in range(0, size - 1, 2):
            x0, x1 = members[first + a], members[first + a + 1]
            for b in range(a + 1, size, 4):
                y0, y1 = members[first + b], members[min(first + b + 1, last)]
                y2, y3 = members[min(first + b + 2, last)], members[min(first + b + 3, last)]
                d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = 0.0
                for t in range(root.shape[1]):
                    u, v = root[x0, t], root[x1, t]
                    e, f, g, h = root[y0, t], root[y1, t], root[y2, t], root[y3, t]
                    d0, d1, d2, d3 = d0 + u * e, d1 + u * f, d2 + u * g, d3 + u * h
                    d4, d5, d6, d7 = d4 + v * e, d5 + v * f, d6 + v * g, d7 + v * h
                dots = (d0, d1, d2, d3, d4, d5, d6, d7)
                for c in range(min(4, size - b)):
                    cells[offset + a * size + b + c] = dots[c]
                    cells[offset + (a + 1) * size + b + c] = dots[4 + c]
        for a in range(size):
            i = members[first + a]
            cells[offset + a * size + a] = variances[i] * scale[i] * scale[i]
            for b in range(a + 1, size):
                j = members[first + b]
                value = cells[offset + a * size + b]
                for k in range(loadings.shape[1]):
                    value -= loadings[i, k] * loadings[j, k]
                value = (variances[i] if i == j else value) * scale[i] * scale[j]
                cells[offset + a * size + b] = cells[offset + b * size + a] = value
        offset += size * size

"""A covariance matrix held as its square root, with factors taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu

from ipod_cli.arrays import Floats, Indices, Singles
from ipod_cli.linalg.dense import gram
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel
from ipod_cli.runtime.workers import Workers

_LEAST_RESIDUAL_SHARE = 1e-8
_SPARE_CELLS = 8_000_000
WIDEST_HELD = 8
"""S is held only up to this many times the size of W."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """D(S − BB′)D, with S = WW′, B = WM and D = diag(scale). S itself is held only where that is cheap.

    The diagonal is stored apart, so that it can be raised. All covariances derived from one sample share W.
    """

    root: Floats
    """W, p × r, a contiguous row for each variable."""
    products: Floats | None
    """S, where it is not much larger than W. An entry is then looked up, in place of a dot product."""
    total_variances: Floats
    """The diagonal of S."""
    directions: Floats
    """M, r × K, with singular values of at most 1."""
    loadings: Floats
    """B, p × K."""
    variances: Floats
    """The diagonal of S − BB′."""
    scale: Floats
    first_regressor: int = 0
    """Screening passes over the variables before this one, which may only own sets."""
    _formed: list[Floats] = field(default_factory=list)
    """S, once any of the covariances that share W has needed it."""

    @classmethod
    def from_root(
        cls, root: Floats, least_variances: Floats | float = 0.0, products: Floats | None = None
    ) -> Self:
        root = np.ascontiguousarray(root)
        p, r = root.shape
        variances = np.maximum(np.einsum("ij,ij->i", root, root), least_variances)
        return cls(root, products, variances, np.empty((r, 0)), np.empty((p, 0)), variances, np.ones(p))

    @property
    def p(self) -> int:
        return len(self.root)

    @property
    def k(self) -> int:
        return self.loadings.shape[1]

    @property
    def diagonal(self) -> Floats:
        return self.variances * self.scale**2

    def for_reading(self, sets: Sets, workers: Workers) -> Self:
        """With S, if these sets are so large that a few rounds of their dot products would cost more."""
        if self.p > WIDEST_HELD * self.root.shape[1] or 4 * (sets.sizes**2).sum() < self.p**2:
            return self
        return self.with_products(workers)

    def with_products(self, workers: Workers) -> Self:
        if self.products is not None:
            return self
        if not self._formed:
            self._formed[:] = [gram(self.root.T, workers)]
        return replace(self, products=self._formed[0])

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
        sizes = bounds[1:] - bounds[:-1]
        cells = np.empty(sizes @ sizes)
        if self.products is None:
            _multiply_out(self.root, bounds, members, cells)
        else:
            _look_up(self.products, bounds, members, cells)
        _remove_factors(self.loadings, self.variances, self.scale, bounds, members, cells)
        return cells

    def entries(self, rows: Indices, columns: Indices) -> Floats:
        """The entries (rows[e], columns[e])."""
        pairs = np.column_stack([rows, columns]).astype(np.int64).ravel()
        return self.submatrices_of(np.arange(0, len(pairs) + 1, 2), pairs)[1::4]

    def columns(self, which: Indices | slice) -> Floats:
        """Some columns, dense."""
        dense = self.root @ self.root[which].T if self.products is None else self.products[:, which].copy()
        dense -= self.loadings @ self.loadings[which].T
        dense[np.arange(self.p)[which], np.arange(dense.shape[1])] = self.variances[which]
        dense *= np.outer(self.scale, self.scale[which])
        return dense

    def to_dense(self) -> Floats:
        return self.columns(slice(None))

    def trace(self, matrix: csr_array) -> float:
        """tr(CA), for a sparse symmetric A."""
        upper = triu(matrix, 1, format="coo")
        return float(self.diagonal @ matrix.diagonal() + 2 * self.entries(upper.row, upper.col) @ upper.data)

    def probes(self, sets: Sets, vectors: Sequence[Floats]) -> tuple[Singles, Floats]:
        """For `rough_block`: a row for each vector b on each set, divided by a norm; and these norms."""
        weights = np.array(vectors) * self.scale[sets.members]
        if self.products is None:
            rows = sets.combine(weights, self.root)
            rows -= (rows @ self.directions) @ self.directions.T
            norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        else:
            rows = sets.combine(weights, self.products)
            rows -= sets.combine(weights, self.loadings) @ self.loadings.T
            norms = sets.combine(abs(weights), np.sqrt(self.total_variances)[:, None])[:, 0]
        norms = norms.clip(1e-30)
        return np.divide(rows, norms[:, None], out=np.empty(rows.shape, np.float32)), norms

    def unit_probes(self, variables: slice) -> Singles:
        """The same for single variables, undivided."""
        whole, factors = (
            (self.root, self.directions) if self.products is None else (self.products, self.loadings)
        )
        common = self.loadings[variables] @ factors.T
        return np.subtract(whole[variables], common, out=np.empty(common.shape, np.float32))

    def rough_block(self, probes: Singles, variables: slice) -> Singles:
        """((S − BB′)Db)ᵢ for each probe's b, and for these i, where they lie outside its set."""
        if self.products is None:
            return probes @ self.root[variables].astype(np.float32).T
        return np.ascontiguousarray(probes[:, variables])

    def rounding_errors(self) -> Singles:
        """A bound on the error of scaleᵢ times such an entry, for a divided probe.

        A dot product of length r errs by at most r·u·‖x‖‖y‖, with u = 2⁻²⁴. The rest is for casts.
        """
        terms = 8 + self.root.shape[1] * (self.products is None)
        return (terms * 2.0**-24 * self.scale * np.sqrt(self.total_variances)).astype(np.float32)


def is_worth_holding(p: int, rank: int) -> bool:
    """Whether to hold S from the start, beside a root of this rank: if it is small, or at most 2 × W."""
    return p <= WIDEST_HELD * rank and p * p <= 2 * p * rank + _SPARE_CELLS


@kernel
def _look_up(products: Floats, bounds: Indices, members: Indices, cells: Floats) -> None:
    """Like `_multiply_out`, it fills the cells above each diagonal."""
    offset = 0
    for s in range(len(bounds) - 1):
        first, size = bounds[s], bounds[s + 1] - bounds[s]
        for a in range(size):
            for b in range(a + 1, size):
                cells[offset + a * size + b] = products[members[first + a], members[first + b]]
        offset += size * size


@kernel
def _multiply_out(root: Floats, bounds: Indices, members: Indices, cells: Floats) -> None:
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
        offset += size * size


@kernel
def _remove_factors(
    loadings: Floats, variances: Floats, scale: Floats, bounds: Indices, members: Indices, cells: Floats
) -> None:
    """Also scale the cells, and give them their diagonal and their mirror."""
    offset = 0
    for s in range(len(bounds) - 1):
        first, size = bounds[s], bounds[s + 1] - bounds[s]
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

"""The one estimate type: a sparse matrix plus a signed low-rank one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import IpodError
from ipod_cli.runtime.workers import blocks

TILE = 128
_ALWAYS_DENSE = 500
"""Up to this size a dense Cholesky factor is the quicker way to a determinant or a solution."""


@dataclass(frozen=True, eq=False)
class Precision:
    """Ω = A + U diag(d) U′, with A symmetric and sparse. Only `to_dense` makes a large p × p array."""

    sparse: csr_array
    """A, p × p."""
    basis: Floats
    """U, p × r."""
    weights: Floats
    """d, of either sign."""

    __array_ufunc__ = None  # Makes `array @ precision` call __rmatmul__.

    @classmethod
    def from_matrix(cls, matrix: Floats | csr_array) -> Self:
        """Wrap a symmetric matrix, dense or sparse."""
        return cls(csr_array(matrix), np.empty((matrix.shape[0], 0)), np.empty(0))

    @classmethod
    def identity(cls, p: int) -> Self:
        return cls.from_matrix(eye_array(p, format="csr"))

    @classmethod
    def from_factors(cls, residual_precision: csr_array, loadings: Floats) -> Self:
        """The inverse of BB′ + Ωε⁻¹."""
        return cls(residual_precision, loadings[:, :0], np.empty(0)).with_factors(loadings)

    def with_factors(self, loadings: Floats) -> Self:
        """The inverse of BB′ + Ω⁻¹, by Woodbury: Ω − ΩB(I + B′ΩB)⁻¹B′Ω."""
        weighted = self @ loadings
        strengths, rotation = np.linalg.eigh(loadings.T @ weighted)
        return self.plus(weighted @ rotation, -1 / (1 + strengths))

    def log_det_lost_to(self, loadings: Floats) -> float:
        """By how much these factors lower log det Ω: log det(I + B′ΩB)."""
        return float(np.linalg.slogdet(np.eye(loadings.shape[1]) + loadings.T @ (self @ loadings))[1])

    def plus(self, basis: Floats, weights: Floats, factors: Floats | None = None) -> Self:
        """Ω + V diag(w) V′, and that `scaled` by any factors, with one copy of the basis."""
        if factors is None and not len(weights):
            return self
        sparse, basis = self.sparse, np.hstack([self.basis, basis])
        if factors is not None:
            sparse = scale_symmetric(sparse, factors)
            basis *= factors[:, None]
        return type(self)(sparse, basis, np.append(self.weights, weights))

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    def __matmul__(self, other: ArrayLike) -> Floats:
        other = np.asarray(other, dtype=float)
        product = self.sparse @ other
        product += self.basis @ ((other.T @ self.basis) * self.weights).T
        return product

    def __rmatmul__(self, other: ArrayLike) -> Floats:
        return (self @ np.transpose(other)).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.to_dense(), dtype=dtype)

    def diagonal(self) -> Floats:
        return self.sparse.diagonal() + np.einsum("ik,ik,k->i", self.basis, self.basis, self.weights)

    def block(self, rows: Indices | slice, columns: Indices | slice) -> Floats:
        """Ω[rows][:, columns], dense."""
        low_rank = (self.basis[rows] * self.weights) @ self.basis[columns].T
        return low_rank + self.sparse[rows][:, columns].toarray()

    def to_dense(self) -> Floats:
        return self.dense_rows(slice(0, self.shape[0]))

    def dense_rows(self, rows: slice) -> Floats:
        """Ω[rows], symmetric to the last bit. The slice starts and stops at a multiple of TILE, or at p.

        A product's rounding depends on its shape and on the order of its operands. So the matrix is cut into
        a fixed grid, and a tile below the diagonal is the transpose of the product that gives its mirror.
        """
        tiles, dense = blocks(self.shape[0], TILE), self.sparse[rows].toarray()
        for down in tiles[rows.start // TILE : -(-rows.stop // TILE)]:
            strip = dense[down.start - rows.start : down.stop - rows.start]
            for across in tiles:
                strip[:, across] += self._low_rank_tile(down, across)
        return dense

    def _low_rank_tile(self, down: slice, across: slice) -> Floats:
        if down.start > across.start:
            return self._low_rank_tile(across, down).T
        tile = (self.basis[down] * self.weights) @ self.basis[across].T
        return np.triu(tile) + np.triu(tile, 1).T if down == across else tile

    def solve(self, right: Floats, tolerance: float = 1e-10) -> Floats:
        """Ω⁻¹ · right, for a matrix of right-hand sides. A large Ω is made dense only if they are many."""
        units = abs(self.diagonal())[:, None] ** -0.5
        unit, right = self.scaled(units[:, 0]), units * right
        if len(right) <= max(_ALWAYS_DENSE, 4 * right.shape[1]):
            return units * np.linalg.solve(unit.to_dense(), right)
        return units * np.hstack(
            [_by_gradients(unit, right[:, part], tolerance) for part in blocks(right.shape[1], 64)]
        )

    def mahalanobis(self, rows: Floats) -> Floats:
        """x′Ωx for each centred row x."""
        return np.einsum("ij,ji->i", rows, self.sparse @ rows.T) + (rows @ self.basis) ** 2 @ self.weights

    def gaussian_loss(self, rows: Floats, count: int | None = None) -> float:
        """tr SΩ − log det Ω, where S = rows′rows / count, by default their number. An indefinite Ω loses."""
        if not self.is_positive_definite():
            return np.inf
        return self.mahalanobis(rows).sum() / (count or len(rows)) - self.log_det()

    def min_variance_weights(self) -> Floats:
        """Ω1 / 1′Ω1."""
        sums = self @ np.ones(self.shape[0])
        return sums / sums.sum()

    def scaled(self, factors: Floats) -> Precision:
        """DΩD, with D = diag(factors)."""
        if (factors == 1).all():
            return self
        return Precision(scale_symmetric(self.sparse, factors), self.basis * factors[:, None], self.weights)

    @staticmethod
    def mixed(parts: Sequence[Precision], shares: Iterable[float]) -> Precision:
        """Σ share · part."""
        pairs = list(zip(shares, parts, strict=True))
        return Precision(
            reduce(add, (share * part.sparse for share, part in pairs)),
            np.hstack([part.basis for part in parts]),
            np.concatenate([share * part.weights for share, part in pairs]),
        )

    def is_positive_definite(self) -> bool:
        return self._log_det is not None

    def log_det(self) -> float:
        """Raises ValueError unless Ω is positive definite."""
        if self._log_det is None:
            raise ValueError("the matrix is not positive definite")
        return self._log_det

    @cached_property
    def _log_det(self) -> float | None:
        diagonal, p = self.diagonal(), self.shape[0]
        if not (diagonal > 0).all():
            return None
        unit = self.scaled(diagonal**-0.5)
        dense = p <= _ALWAYS_DENSE or self.sparse.nnz > p * p / 10
        log_det = _dense_log_det(unit) if dense else _sparse_log_det(unit)
        return None if log_det is None else log_det + float(np.log(diagonal).sum())


def _by_gradients(matrix: Precision, right: Floats, tolerance: float) -> Floats:
    """Conjugate gradients, on all columns at once. They need no factor, which could fill in."""
    from scipy.sparse.linalg import LinearOperator, cg

    sizes, shape = np.linalg.norm(right, axis=0) + 1e-300, (right.size, right.size)
    operator = LinearOperator(shape, lambda x: (matrix @ x.reshape(right.shape)).ravel(), dtype=float)
    solution, unfinished = cg(operator, (right / sizes).ravel(), rtol=tolerance, maxiter=10 * len(right))
    if unfinished:
        raise IpodError("the matrix is too near to singular to be inverted")
    return solution.reshape(right.shape) * sizes


def _dense_log_det(matrix: Precision) -> float | None:
    try:
        return 2 * float(np.log(np.linalg.cholesky(matrix.to_dense()).diagonal()).sum())
    except np.linalg.LinAlgError:
        return None


def _sparse_log_det(matrix: Precision) -> float | None:
    """det Ω = det A · |det(J + V′A⁻¹V)|, with V = U√|d| and J = sign(d). Inertia decides definiteness."""
    from ipod_cli.linalg.elimination import factorise  # Small results load without numba.

    if not (matrix.sparse.diagonal() > 0).all() or (factor := factorise(matrix.sparse)) is None:
        # Only positive low-rank terms could make up for an indefinite A, and such estimates are freaks.
        return _dense_log_det(matrix) if (matrix.weights > 0).any() else None
    signs, basis = np.copysign(1, matrix.weights), matrix.basis * np.sqrt(abs(matrix.weights))
    capacitance = np.linalg.eigvalsh(np.diag(signs) + basis.T @ factor.solve(basis))
    if (capacitance >= 0).sum() != (signs > 0).sum():
        return None
    return factor.log_det + float(np.log(abs(capacitance)).sum())


def scale_symmetric(matrix: csr_array, factors: Floats) -> csr_array:
    """DAD, with D = diag(factors). A symmetric A stays symmetric to the last bit."""
    scaled = matrix.copy()
    scaled.data *= np.repeat(factors, np.diff(matrix.indptr)) * factors[matrix.indices]
    return scaled

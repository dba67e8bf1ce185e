"""The inverse of a positive definite sparse plus low-rank matrix: its diagonal, and products with it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.linalg.dense import symmetric_product
from ipod_cli.linalg.elimination import affordable_core, factorise
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers, blocks

_COLUMNS = 128


@dataclass(frozen=True)
class Inverse:
    solved: Floats
    """Ω⁻¹ times the right-hand sides."""
    diagonal: Floats | None
    """None where the sparse part's factor would fill in too far."""

    @classmethod
    def of(cls, precision: Precision, right: Floats, workers: Workers) -> Self:
        """Unless the low-rank part has p/2 terms or more, it must only subtract, as that of factors does."""
        p, rank = precision.basis.shape
        found = (
            _dense(precision, right, workers) if 2 * rank >= p else _by_woodbury(precision, right, workers)
        )
        return cls(*found) if found else cls(precision.solve(right, tolerance=1e-5), None)


def _dense(precision: Precision, right: Floats, workers: Workers) -> tuple[Floats, Floats] | None:
    """With Ω = LL′, Ω⁻¹ = M′M for M = L⁻¹. The array is no larger than twice the low-rank part."""
    dense, entries = (
        symmetric_product((precision.basis * precision.weights).T, precision.basis.T, workers),
        precision.sparse.tocoo(),
    )
    dense[entries.coords] += entries.data
    if (inverse := _inverse_factor(dense)) is None:
        return None
    return inverse.T @ (inverse @ right), np.einsum("ij,ij->j", inverse, inverse)


def _by_woodbury(precision: Precision, right: Floats, workers: Workers) -> tuple[Floats, Floats] | None:
    """With G = A⁻¹U, Ω⁻¹ = A⁻¹ + GM′MG′, where M′M = R(I − RU′GR)⁻¹R and R² = −diag(d)."""
    sparse, basis, roots = precision.sparse, precision.basis, np.sqrt(-precision.weights)
    if (factor := factorise(sparse, 2 * affordable_core(len(basis)))) is None:
        return None
    solved = np.empty(basis.shape)

    def solve(columns: slice) -> None:
        solved[:, columns] = factor.solve(basis[:, columns])

    parts = blocks(len(roots), _COLUMNS)
    workers.map(solve, parts)
    capacitance = symmetric_product(basis, solved, workers)
    capacitance *= -roots[:, None]
    capacitance *= roots
    capacitance[np.diag_indices(len(roots))] += 1
    if (lower := _inverse_factor(capacitance)) is None:
        return None
    lower *= roots

    def added(rows: slice) -> Floats:
        images = (solved[rows, : part.stop] @ lower[part, : part.stop].T for part in parts)
        return sum((np.einsum("ij,ij->i", each, each) for each in images), np.zeros(rows.stop - rows.start))

    products = factor.solve(right) + solved @ (lower.T @ (lower @ (solved.T @ right)))
    inverse = csr_array((factor.into_inverse(), sparse.indices, sparse.indptr), shape=sparse.shape)
    return products, inverse.diagonal() + np.concatenate(
        workers.map(added, blocks(len(solved), 8 * _COLUMNS))
    )


def _inverse_factor(symmetric: Floats) -> Floats | None:
    """L⁻¹, in the place of LL′. None unless that is positive definite."""
    lower, failed = dpotrf(symmetric.T, lower=True, overwrite_a=True)
    if failed:
        return None
    return dtrtri(lower, lower=True, overwrite_c=True)[0] if lower.size else lower

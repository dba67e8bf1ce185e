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

_COLUMNS = 256


@dataclass(frozen=True)
class Inverse:
    solved: Floats
    """Ω⁻¹ times the right-hand sides."""
    diagonal: Floats | None
    """None where the sparse part's factor would fill in too far."""

    @classmethod
    def of(cls, precision: Precision, right: Floats, workers: Workers) -> Self:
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
    lower, failed = dpotrf(dense.T, lower=True, overwrite_a=True)
    if failed:
        return None
    inverse = dtrtri(lower, lower=True, overwrite_c=True)[0]
    return inverse.T @ (inverse @ right), np.einsum("ij,ij->j", inverse, inverse)


def _by_woodbury(precision: Precision, right: Floats, workers: Workers) -> tuple[Floats, Floats] | None:
    """With G = A⁻¹U, Ω⁻¹ = A⁻¹ − G(I + DU′G)⁻¹DG′."""
    sparse, basis, weights = precision.sparse, precision.basis, precision.weights
    if (factor := factorise(sparse, 2 * affordable_core(len(basis)))) is None:
        return None
    solved = np.empty(basis.shape)

    def solve(columns: slice) -> None:
        solved[:, columns] = factor.solve(basis[:, columns])

    workers.map(solve, blocks(len(weights), _COLUMNS))
    capacitance = np.eye(len(weights)) + weights[:, None] * symmetric_product(basis, solved, workers)
    middle = np.linalg.solve(capacitance, np.diag(weights))
    products = factor.solve(right) - solved @ (middle @ (solved.T @ right))
    lowered = workers.map(
        lambda rows: np.einsum("ij,ij->i", solved[rows] @ middle, solved[rows]),
        blocks(len(solved), 4 * _COLUMNS),
    )
    inverse = csr_array((factor.into_inverse(), sparse.indices, sparse.indptr), shape=sparse.shape)
    return products, inverse.diagonal() - np.concatenate(lowered)

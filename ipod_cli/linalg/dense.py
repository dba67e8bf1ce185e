"""Dense products and decompositions, with the large products shared among the workers."""

from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg.lapack import dpstrf

from ipod_cli.arrays import Floats, Singles
from ipod_cli.runtime.workers import Workers, blocks

_ROWS_PER_TASK, _TILE = 1024, 512
_CACHED_CELLS = 1 << 17


def product(left: Floats, right: Floats, workers: Workers) -> Floats:
    """left @ right, for a tall `left`."""
    result = np.empty((len(left), right.shape[1]))
    rows = _row_tasks(left, 64, _TILE if right.size > _TILE**2 else _ROWS_PER_TASK)
    workers.map(lambda rows: np.matmul(left[rows], right, out=result[rows]), rows)
    return result


def gram[Matrix: (Floats, Singles)](tall: Matrix, workers: Workers) -> Matrix:
    """tall′ tall. The pieces don't depend on the number of workers, so neither does the rounding."""
    if tall.shape[1] > 2 * _TILE:
        return symmetric_product(tall, tall, workers)
    return reduce(np.add, workers.map(lambda rows: tall[rows].T @ tall[rows], _row_tasks(tall, 8)))


def symmetric_product[Matrix: (Floats, Singles)](left: Matrix, right: Matrix, workers: Workers) -> Matrix:
    """left′ right, which is known to be symmetric, from the tiles of one triangle."""
    result = np.empty((left.shape[1],) * 2, left.dtype)

    def fill(tile: tuple[slice, slice]) -> None:
        down, across = tile
        result[down, across] = block = left[:, down].T @ right[:, across]
        result[across, down] = block.T

    workers.map(fill, list(combinations_with_replacement(blocks(len(result), _TILE), 2)))
    return result


def cholesky_root(products: Floats) -> Floats:
    """A W with WW′ equal to a semidefinite matrix, and as many columns as that has rank, or one."""
    upper, order, rank, _ = dpstrf(products.T)
    return np.tril(upper[: max(rank, 1)].T)[np.argsort(order)] * bool(rank)


def principal_root(rows: Floats, workers: Workers) -> tuple[Floats, Floats]:
    """The nonzero eigenvalues μ of rows′rows, largest first, and the root V√μ, by the smaller Gram."""
    wide = len(rows) < rows.shape[1]
    values, vectors = nonzero_part(*np.linalg.eigh(gram(rows.T if wide else rows, workers)))
    return values, product(rows.T, vectors, workers) if wide else vectors * np.sqrt(values)


def nonzero_values(increasing: np.ndarray) -> Floats:
    """The eigenvalues that are more than rounding, largest first. A small fold's rows can all be zero."""
    noise = 1e-13 if increasing.dtype == float else 1e-7
    rank = max(1, np.count_nonzero(increasing > noise * increasing[-1]))
    return increasing[::-1][:rank].astype(float).clip(1e-100)


def nonzero_part(increasing: np.ndarray, vectors: np.ndarray) -> tuple[Floats, Floats]:
    values = nonzero_values(increasing)
    return values, vectors[:, ::-1][:, : len(values)].copy()


def column_blocks(matrix: Floats) -> list[slice]:
    """Runs of columns that stay in the cache through several steps of work."""
    return row_blocks(*matrix.T.shape)


def row_blocks(count: int, width: int, least: int = 64) -> list[slice]:
    """The same for rows of this width."""
    return blocks(count, max(least, _CACHED_CELLS // max(width, 1)))


def _row_tasks(tall: Floats | Singles, most: int, least: int = _ROWS_PER_TASK) -> list[slice]:
    return blocks(len(tall), max(least, -(-len(tall) // most)))

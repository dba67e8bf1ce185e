"""Dense products and decompositions, with the large products shared among the workers."""

from functools import reduce

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.runtime.workers import Workers, blocks

_ROWS_PER_TASK = 1024


def product(left: Floats, right: Floats, workers: Workers) -> Floats:
    """left @ right, for a tall `left`."""
    result = np.empty((len(left), right.shape[1]))
    workers.map(lambda rows: np.matmul(left[rows], right, out=result[rows]), _row_blocks(left, 64))
    return result


def gram(tall: Floats, workers: Workers) -> Floats:
    """tall′ tall. The pieces don't depend on the number of workers, so neither does the rounding."""
    return reduce(np.add, workers.map(lambda rows: tall[rows].T @ tall[rows], _row_blocks(tall, 8)))


def principal_root(rows: Floats, workers: Workers) -> tuple[Floats, Floats]:
    """The nonzero eigenvalues μ of rows′rows, largest first, and the root V√μ, by the smaller Gram."""
    wide = len(rows) < rows.shape[1]
    values, vectors = np.linalg.eigh(gram(rows.T if wide else rows, workers))
    rank = max(1, np.count_nonzero(values > 1e-13 * values[-1]))  # A small fold's rows can all be zero.
    values, vectors = values[::-1][:rank].clip(1e-100), vectors[:, ::-1][:, :rank].copy()
    return values, product(rows.T, vectors, workers) if wide else vectors * np.sqrt(values)


def _row_blocks(tall: Floats, most: int) -> list[slice]:
    return blocks(len(tall), max(_ROWS_PER_TASK, -(-len(tall) // most)))

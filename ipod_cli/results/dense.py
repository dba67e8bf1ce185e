"""The rows of Ω, a strip at a time, symmetric to the last bit."""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.precision import Precision
from ipod_cli.runtime.workers import blocks

TILE = 128


def dense_rows(precision: Precision, rows: slice) -> Floats:
    """Ω[rows], for a slice that starts and stops at a multiple of TILE or at the matrix's end.

    A product's rounding depends on its shape and on the order of its operands. So the matrix is cut into a
    fixed grid, and a tile below the diagonal is the transpose of the very product that gives its mirror.
    """
    tiles = blocks(precision.shape[0], TILE)
    dense = precision.sparse[rows].toarray()
    for down in tiles[rows.start // TILE : -(-rows.stop // TILE)]:
        strip = dense[down.start - rows.start : down.stop - rows.start]
        for across in tiles:
            strip[:, across] += _low_rank_tile(precision, down, across)
    return dense


def _low_rank_tile(precision: Precision, down: slice, across: slice) -> Floats:
    if down.start > across.start:
        return _low_rank_tile(precision, across, down).T
    tile = (precision.basis[down] * precision.weights) @ precision.basis[across].T
    return np.triu(tile) + np.triu(tile, 1).T if down == across else tile

"""Find the large entries of products with a covariance matrix, in single-precision blocks."""

import numpy as np

from ipod_cli.arrays import Floats, Indices, Singles
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.sets import Sets, join
from ipod_cli.runtime.kernels import kernel
from ipod_cli.runtime.workers import Workers, blocks

COLUMNS_PER_TASK = 256
_TILE = 1024
"""Variables per matrix product: a tile of results stays in the cache until it is scanned."""


def tasks(sets: Sets) -> list[Sets]:
    """Cut sets into pieces of work whose submatrices take about 16 MB at most."""
    return [sets[batch] for batch in sets.batches(COLUMNS_PER_TASK, 2**21)]


def strongest_partners(covariance: Covariance, count: int, workers: Workers) -> Sets:
    """For every column j, the `count` other variables i with the largest |Cᵢⱼ|."""
    return join(workers.distribute(_partners, blocks(covariance.p, COLUMNS_PER_TASK), covariance, count))


def _partners(block: slice, covariance: Covariance, count: int) -> Sets:
    alone = Sets(covariance.p, np.arange(block.start, block.stop) * covariance.p)
    return large_entries(covariance, alone, [(np.ones(len(alone)), np.zeros(len(alone)))], count + 1)


def large_entries(
    covariance: Covariance, sets: Sets, checks: list[tuple[Floats, Floats]], count: int
) -> Sets:
    """The at most `count` largest entries of |Cb| that may reach a limit, for all the checks together.

    A check gives each set a vector b, as values on its entries, and a limit. Rounding error is bounded and
    allowed for. So when fewer than `count` come back, every other entry outside the set is surely below.
    """
    probes = np.vstack([covariance.probes(sets, vectors) for vectors, _ in checks])
    limits = np.concatenate([limit for _, limit in checks])
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->i", probes, probes)), 1e-30)
    unit_probes = np.divide(probes, norms[:, None], out=np.empty(probes.shape, np.float32))
    # A dot product of length r errs by at most r·u·‖x‖‖y‖, u = 2⁻²⁴; the rest covers casts and scaling.
    rounding = (probes.shape[1] + 8) * 2.0**-24
    errors = (rounding * covariance.scale * np.sqrt(covariance.total_variances)).astype(np.float32)
    scale = covariance.scale.astype(np.float32)

    heights = np.repeat((limits / norms).astype(np.float32)[:, None], min(count, covariance.p), axis=1)
    found = np.full(heights.shape, -1)
    buffer = np.empty(len(probes) * min(_TILE, covariance.p), np.float32)
    for tile in blocks(covariance.p, _TILE):
        products = buffer[: len(probes) * (tile.stop - tile.start)].reshape(len(probes), -1)
        np.matmul(unit_probes, covariance.root32[tile].T, out=products)
        _keep_highest(products, scale[tile], errors[tile], tile.start, heights, found)
    rows, slots = np.nonzero(found >= 0)
    return Sets.of(covariance.p, sets.columns, sets.columns[rows % len(sets)], found[rows, slots])


@kernel
def _keep_highest(
    products: Singles, scale: Singles, errors: Singles, first: int, heights: Singles, found: Indices
) -> None:
    """Merge a tile into each row's highest values so far, which are kept in increasing order."""
    for row in range(len(products)):
        lowest = heights[row, 0]
        for i in range(products.shape[1]):
            height = abs(products[row, i]) * scale[i] + errors[i]
            if height > lowest:
                slot = 1
                while slot < heights.shape[1] and heights[row, slot] < height:
                    heights[row, slot - 1], found[row, slot - 1] = heights[row, slot], found[row, slot]
                    slot += 1
                heights[row, slot - 1], found[row, slot - 1] = height, first + i
                lowest = heights[row, 0]

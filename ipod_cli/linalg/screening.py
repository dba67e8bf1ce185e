"""Find the large entries of a covariance matrix, and of products with it, in single-precision blocks."""

from itertools import chain, combinations

import numpy as np

from ipod_cli.arrays import Floats, Indices, Singles
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel, subroutine
from ipod_cli.runtime.workers import Workers, blocks

COLUMNS_PER_TASK = 256
_TILE = 1024
"""Variables per matrix product: a tile of results stays in the cache until it is scanned."""
_FEW = 4
_RUN = 64
_PANELS, _WIDEST_PANEL = 4, 32 * _TILE


def tasks(sets: Sets) -> list[Sets]:
    """Cut sets into pieces of work whose submatrices take about 4 MB at most."""
    return [sets[batch] for batch in sets.batches(COLUMNS_PER_TASK, 2**19)]


def strongest_partners(covariance: Covariance, count: int, workers: Workers) -> Sets:
    """For every column j, the `count` other variables i with the largest |Cᵢⱼ|.

    Each product of one triangle serves its row and its column. A task has a pair of panels of variables.
    """
    p = covariance.p
    count, panels = min(count, p - 1), blocks(p, int(np.clip(-(-p // _PANELS), _TILE // 2, _WIDEST_PANEL)))
    if not count:
        return Sets(p, np.arange(p) * p)
    own = [(panel, panel) for panel in panels]
    lists = [*chain(*workers.distribute(_partners, own, covariance, count, np.full(p, -1, np.float32)))]
    # Partners in a variable's own panel set a height that few in the others will reach.
    floors = np.concatenate([heights[:, 0] for _, heights, _ in lists])
    lists += chain(*workers.distribute(_partners, [*combinations(panels, 2)], covariance, count, floors))

    def merged(panel: slice) -> Indices:
        found = np.hstack([found for side, _, found in lists if side == panel])
        heights = np.where(found < 0, -1, np.hstack([heights for side, heights, _ in lists if side == panel]))
        return np.take_along_axis(found, np.argpartition(-heights, count - 1, axis=1)[:, :count], axis=1)

    found = np.vstack(workers.map(merged, panels))
    owners, slots = np.nonzero(found >= 0)
    return Sets.of(p, np.arange(p), owners, found[owners, slots])


def _partners(
    pair: tuple[slice, slice], covariance: Covariance, count: int, least: Singles
) -> list[tuple[slice, Singles, Indices]]:
    """For each panel of the pair, its variables' best partners in the other, above the `least` heights."""
    sides = pair[:1] if pair[0] == pair[1] else pair
    heights = [least[side, None].repeat(count, axis=1) for side in sides]
    found = [np.full(each.shape, -1) for each in heights]
    scale, floors = covariance.scale.astype(np.float32), [each[:, 0].copy() for each in heights]
    for down in blocks(len(heights[0]), _TILE // 2):
        rows = _within(pair[0], down)
        probes = covariance.unit_probes(rows)
        for across in blocks(len(heights[-1]), _TILE // 2):
            if (columns := _within(pair[1], across)).start >= rows.start:
                _keep_highest_both_ways(
                    covariance.rough_block(probes, columns),
                    (rows.start, scale[rows], floors[0][down], heights[0][down], found[0][down]),
                    (
                        columns.start,
                        scale[columns],
                        floors[-1][across],
                        heights[-1][across],
                        found[-1][across],
                    ),
                )
    return list(zip(sides, heights, found, strict=True))


def _within(panel: slice, part: slice) -> slice:
    return slice(panel.start + part.start, panel.start + part.stop)


def large_entries(
    covariance: Covariance, sets: Sets, checks: list[tuple[Floats, Floats]], count: int
) -> Sets:
    """The at most `count` largest entries of |Cb| that may reach a limit, for all the checks together.

    A check gives each set a vector b, as values on its entries, and a limit. Rounding error is bounded and
    allowed for. So when fewer than `count` come back, every other entry outside the set is surely below.
    """
    probes, norms = covariance.probes(sets, [vectors for vectors, _ in checks])
    limits = np.concatenate([limit for _, limit in checks])
    scale, errors = covariance.scale.astype(np.float32), covariance.rounding_errors()
    heights = np.repeat((limits / norms).astype(np.float32)[:, None], min(count, covariance.p), axis=1)
    found = np.full(heights.shape, -1)
    regressors = slice(covariance.first_regressor, covariance.p)
    for part in blocks(regressors.stop - regressors.start, _TILE):
        tile = _within(regressors, part)
        _keep_highest(
            covariance.rough_block(probes, tile), scale[tile], errors[tile], tile.start, heights, found
        )
    rows, slots = np.nonzero(found >= 0)
    return Sets.of(covariance.p, sets.columns, sets.columns[rows % len(sets)], found[rows, slots])


def large_entries_for_all(
    covariance: Covariance, sets: Sets, checks: list[tuple[Floats, Floats]], workers: Workers
) -> Sets:
    """The same for a set on every variable, but only the few largest outside it. None means that none is.

    Two probes for each variable would cost twice as much as all of C, whose rows can be combined instead.
    """
    weights = np.array([vectors for vectors, _ in checks]) * covariance.scale[sets.members]
    norms = sets.combine(abs(weights), np.sqrt(covariance.total_variances)[:, None]).reshape(len(checks), -1)
    # Each term of the sum adds a rounding of its own to that of the entries.
    norms = norms * (1 + sets.sizes / covariance.root.shape[1]) + 1e-30
    divided = (weights / np.repeat(norms, sets.sizes, axis=1)).astype(np.float32)
    limits = (np.array([limit for _, limit in checks]) / norms).astype(np.float32)
    panels, root = blocks(covariance.p, 2 * _TILE), covariance.root.astype(np.float32)
    owners, members = np.hstack(
        workers.distribute(_large_in_panel, panels, covariance, root, sets, divided, limits)
    )
    return Sets.of(covariance.p, sets.columns, owners, members)


def _large_in_panel(
    panel: slice, covariance: Covariance, root: Singles, sets: Sets, weights: Singles, limits: Singles
) -> Indices:
    heights = np.zeros((len(sets), _FEW), np.float32)
    found, scale, errors = (
        np.full(heights.shape, -1),
        covariance.scale.astype(np.float32),
        covariance.rounding_errors(),
    )
    buffer = np.empty(covariance.p * COLUMNS_PER_TASK, np.float32)
    for part in blocks(panel.stop - panel.start, COLUMNS_PER_TASK):
        tile = _within(panel, part)
        block = buffer[: covariance.p * (tile.stop - tile.start)].reshape(covariance.p, -1)
        np.matmul(root, covariance.unit_probes(tile).T, out=block)
        own = tile.start, scale[tile], errors[tile], np.empty(block.shape[1], np.float32)
        _combine_and_keep(block, sets.bounds, sets.members, weights, limits, *own, heights, found)
    rows, slots = np.nonzero(found >= 0)
    return np.array([sets.columns[rows], found[rows, slots]])


@kernel
def _combine_and_keep(
    block: Singles,
    bounds: Indices,
    members: Indices,
    weights: Singles,
    limits: Singles,
    first: int,
    scale: Singles,
    errors: Singles,
    sums: Singles,
    heights: Singles,
    found: Indices,
) -> None:
    """Keep the entries outside each set that exceed its limits by most."""
    for s in range(len(bounds) - 1):
        for check in range(len(weights)):
            for i in range(len(sums)):
                sums[i] = 0
            for e in range(bounds[s], bounds[s + 1]):
                weight, row = weights[check, e], block[members[e]]
                for i in range(len(sums) if weight else 0):
                    sums[i] += weight * row[i]
            limit, above = limits[check, s], 0
            for i in range(len(sums)):
                above += abs(sums[i]) * scale[i] + errors[i] > limit
            for e in range(bounds[s], bounds[s + 1] if above else 0):
                if 0 <= members[e] - first < len(sums):
                    sums[members[e] - first] = np.nan
            for i in range(len(sums) if above else 0):
                height = abs(sums[i]) * scale[i] + errors[i]
                if height > limit and height / limit > heights[s, 0]:
                    _insert(heights, found, s, height / limit, first + i)


@kernel
def _keep_highest(
    products: Singles, scale: Singles, errors: Singles, first: int, heights: Singles, found: Indices
) -> None:
    """Merge a tile into each row's highest values so far."""
    for row in range(len(products)):
        lowest, above = heights[row, 0], 0
        for i in range(products.shape[1]):  # Most rows have nothing, which SIMD finds out at once.
            above += abs(products[row, i]) * scale[i] + errors[i] > lowest
        for i in range(products.shape[1] if above else 0):
            height = abs(products[row, i]) * scale[i] + errors[i]
            if height > lowest:
                lowest = _insert(heights, found, row, height, first + i)


_Side = tuple[int, Singles, Singles, Singles, Indices]
"""The first variable's number; and each variable's scale, lowest height, heights and partners."""


@kernel
def _keep_highest_both_ways(products: Singles, down: _Side, across: _Side) -> None:
    """The same for a tile's rows and its columns at once, above the matrix's diagonal."""
    first_row, row_scale, row_floors, row_heights, row_found = down
    first_column, scale, floors, heights, found = across
    for row in range(len(products)):
        own, lowest = row_scale[row], row_floors[row]
        for start in range(max(first_row + row + 1 - first_column, 0), products.shape[1], _RUN):
            cells, sizes = products[row, start : start + _RUN], scale[start : start + _RUN]
            least, above = floors[start : start + _RUN], 0
            for i in range(len(cells)):
                height = abs(cells[i]) * sizes[i] * own
                above += (height > lowest) | (height > least[i])
            for i in range(len(cells) if above else 0):
                height = abs(cells[i]) * sizes[i] * own
                if height > lowest:
                    lowest = _insert(row_heights, row_found, row, height, first_column + start + i)
                if height > least[i]:
                    least[i] = _insert(heights, found, start + i, height, first_row + row)
        row_floors[row] = lowest


@subroutine
def _insert(heights: Singles, found: Indices, row: int, height: np.float32, variable: int) -> np.float32:
    """Into a row that is kept in increasing order, in place of its lowest. Returns the new lowest."""
    slot = 1
    while slot < heights.shape[1] and heights[row, slot] < height:
        heights[row, slot - 1], found[row, slot - 1] = heights[row, slot], found[row, slot]
        slot += 1
    heights[row, slot - 1], found[row, slot - 1] = height, variable
    return heights[row, 0]

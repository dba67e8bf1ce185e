"""Where to draw each node: connected components are laid out one by one, then packed in rows."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial import KDTree

from ipod_cli.arrays import Floats

_ITERATIONS = 60
_GAP = 1.3
"""Between components, in typical edges."""
_ASPECT = 1.4
_SLENDER = 8
"""A component this many times longer than broad is a chain."""
_FILL = 0.6
"""The least distance between nodes, as a share of what an even grid over the picture would give."""


def lay_out(weights: csr_array) -> Floats:
    """An (x, y) for each node of a graph with no isolated node. The same graph gets the same picture."""
    count, labels = connected_components(weights, directed=False)
    members = sorted((np.flatnonzero(labels == label) for label in range(count)), key=len, reverse=True)
    shapes = [_shape(weights[nodes][:, nodes]) for nodes in members]
    positions = np.empty((weights.shape[0], 2))
    for nodes, placed in zip(members, _pack(shapes), strict=True):
        positions[nodes] = placed
    return _spread(positions)


def _shape(weights: csr_array) -> Floats:
    """One component by Fruchterman and Reingold's forces, lying flat, with its typical edge of length 1."""
    import networkx as nx

    points = _classical_scaling(weights)
    if len(points) > 2:
        graph = nx.from_scipy_sparse_array(weights / weights.data.mean())
        start = dict(enumerate(points / np.ptp(points)))
        placed = nx.spring_layout(graph, pos=start, iterations=_ITERATIONS, seed=0, method="energy")
        points = np.array([placed[node] for node in range(len(points))])
    source, target = weights.nonzero()
    points = points - points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points /= np.median(np.linalg.norm(points[source] - points[target], axis=1))
    length, breadth = np.ptp(points, axis=0)
    return _coiled(points) if length > _SLENDER * (breadth + 1) else _rounded(points)


def _coiled(points: Floats) -> Floats:
    """Wind a long chain into a spiral, r = aθ. Its length up to θ is about aθ²/2."""
    along, across = (points - points.min(axis=0)).T
    a = (across.max() + 2 * _GAP) / (2 * np.pi)
    angle = np.sqrt(2 * along / a + np.pi**2)
    return (a * angle + across)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def _rounded(points: Floats) -> Floats:
    """Draw in far-flung nodes, which would set the scale and leave the core tiny. Widen it to suit a page."""
    radii = np.linalg.norm(points, axis=1, keepdims=True)
    reach = 2 * np.median(radii) + 1
    return points / np.sqrt(1 + (radii / reach) ** 2) * (np.sqrt(_ASPECT), 1)


def _classical_scaling(weights: csr_array) -> Floats:
    """Points whose distances are near the path lengths. Forces that start from these leave no tangle."""
    size = weights.shape[0]
    squares = shortest_path(weights, unweighted=True) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(-squares / 2)
    # A hub's leaves land on one spot, and a chain on one line, where no force could part them.
    return axes[:, -2:] * np.sqrt(np.abs(spreads[-2:])) + np.random.default_rng(0).normal(0, 0.1, (size, 2))


def _pack(shapes: Sequence[Floats]) -> list[Floats]:
    """Move the shapes into rows, which fill from the top left like lines of text."""
    boxes = [np.ptp(shape, axis=0) + _GAP for shape in shapes]
    width = max([np.sqrt(_ASPECT * sum(map(np.prod, boxes))), *(box[0] for box in boxes)])
    placed, left, top, row_height = [], 0.0, 0.0, 0.0
    for shape, box in zip(shapes, boxes, strict=True):
        if left + box[0] / 2 > width:
            left, top, row_height = 0.0, top - row_height, 0.0
        placed.append(shape - shape.min(axis=0) + (left, top - box[1]))
        left, row_height = left + box[0], max(row_height, box[1])
    return placed


def _spread(points: Floats) -> Floats:
    """Nudge apart the nodes of tight clusters, which would hide each other and their edges."""
    if not len(points):
        return points
    least = min(_FILL * np.ptp(points, axis=0).max() / np.sqrt(_ASPECT * len(points)), 2 * _GAP)
    for _ in range(_ITERATIONS):
        first, second = KDTree(points).query_pairs(least, output_type="ndarray").T
        offsets = points[first] - points[second]
        pushes = offsets * (least / np.linalg.norm(offsets, axis=1, keepdims=True) - 1) / 3
        np.add.at(points, first, pushes)
        np.subtract.at(points, second, pushes)
    return points

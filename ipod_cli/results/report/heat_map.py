"""Partial correlations among the variables of the strongest edges, clustered."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.network import Network
from ipod_cli.results.report.graph import strongest_part

MAPPED_VARIABLES = 80


def view_heat_map(network: Network, precision: Precision) -> dict[str, Any] | None:
    """What heat_map.js draws: those of Ωε (`residual`) and of Ω (`whole`). None without edges."""
    if not len(network):
        return None
    variables = strongest_part(network, MAPPED_VARIABLES, MAPPED_VARIABLES**2).variables
    pairs = network.source, network.target
    upper = csr_array((network.partial_correlation, pairs), shape=precision.shape)[variables][:, variables]
    residual = (upper + upper.T).toarray()
    block = precision.block(variables, variables)
    root = np.sqrt(np.where(block.diagonal() > 0, block.diagonal(), np.nan))
    whole = -block / np.outer(root, root)

    order = _clustered(np.nan_to_num(np.abs(residual)))
    matrices = {"residual": residual[np.ix_(order, order)], "whole": whole[np.ix_(order, order)]}
    for matrix in matrices.values():
        np.fill_diagonal(matrix, np.nan)
    return {"variables": variables[order], **{name: matrix.round(3) for name, matrix in matrices.items()}}


def _clustered(weights: Floats) -> Indices:
    """An order by average linkage on path lengths, where a strong edge is a short one."""
    lengths = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
    distances = squareform(shortest_path(csr_array(lengths)), checks=False)
    connected = np.isfinite(distances)
    distances[~connected] = 2 * distances[connected].max(initial=1)
    return leaves_list(linkage(distances, "average", optimal_ordering=True))

"""Partial correlations among the variables at the network's core, clustered."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.highlights import hubs
from ipod_cli.results.network import Network
from ipod_cli.results.report.core import Links, find_core

MAPPED_VARIABLES = 60


def view_heat_map(network: Network, precision: Precision) -> dict[str, Any] | None:
    """What heat_map.js draws: those of Ωε (`residual`) and of Ω (`whole`). None without edges."""
    if not len(network):
        return None
    links = Links(len(network.degree), network.source, network.target, network.partial_correlation)
    variables = find_core(links, hubs(network.degree), MAPPED_VARIABLES, MAPPED_VARIABLES**2).variables
    residual = network.matrix(network.partial_correlation)[variables][:, variables].toarray()
    block = precision.block(variables, variables)
    root = np.sqrt(np.where(block.diagonal() > 0, block.diagonal(), np.nan))
    whole = -block / np.outer(root, root)

    order = _clustered(np.nan_to_num(np.abs(residual)))
    matrices = {"residual": residual[np.ix_(order, order)], "whole": whole[np.ix_(order, order)]}
    for matrix in matrices.values():
        np.fill_diagonal(matrix, np.nan)
    return {"variables": variables[order], **matrices}


def _clustered(weights: Floats) -> Indices:
    """An order by average linkage on path lengths, where a strong edge is a short one."""
    lengths = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
    distances = squareform(shortest_path(csr_array(lengths)), checks=False)
    connected = np.isfinite(distances)
    distances[~connected] = 2 * distances[connected].max(initial=1)
    return leaves_list(linkage(distances, "average", optimal_ordering=True))

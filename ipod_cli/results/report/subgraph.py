"""The strongest part of a network, for figures that have room for only so much."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Indices
from ipod_cli.results.network import Network

_LEAST_WEIGHT = 0.02
"""Stands in for a partial correlation that is smaller or undefined, so that its edge still connects."""


@dataclass(frozen=True)
class Subgraph:
    variables: Indices
    """Their positions among all p, ascending."""
    edges: int
    """It holds this many of the network's first edges."""
    weights: csr_array
    """The sizes of their partial correlations, between `variables`. Symmetric."""


def strongest_part(network: Network, most_variables: int, most_edges: int) -> Subgraph:
    """Take edges, strongest first, until one more would pass either limit."""
    ends = np.column_stack([network.source[:most_edges], network.target[:most_edges]])
    arrivals = np.sort(np.unique(ends, return_index=True)[1]) // 2  # The edge that brings each variable in.
    edges = int(arrivals[most_variables]) if len(arrivals) > most_variables else len(ends)
    variables, positions = np.unique(ends[:edges].ravel(), return_inverse=True)
    sizes = np.fmax(np.abs(network.partial_correlation[:edges]), _LEAST_WEIGHT)
    upper = csr_array((sizes, (positions[::2], positions[1::2])), shape=(len(variables), len(variables)))
    return Subgraph(variables, edges, upper + upper.T)

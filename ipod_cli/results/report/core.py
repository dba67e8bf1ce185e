"""The part of a large network that a figure has room for: its hubs and its largest clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ipod_cli.arrays import Floats, Indices

_LEAST_WEIGHT = 0.02
"""Stands in for a partial correlation that is smaller or undefined, so that its edge still connects."""


@dataclass(frozen=True)
class Links:
    """Edges among p variables, the most important first."""

    p: int
    source: Indices
    target: Indices
    partial_correlation: Floats

    @property
    def degree(self) -> Indices:
        return np.bincount(np.concatenate([self.source, self.target]), minlength=self.p)


@dataclass(frozen=True)
class Core:
    variables: Indices
    """Their positions among all p, ascending."""
    edges: Indices
    """Their positions among the links, ascending."""
    weights: csr_array
    """The sizes of their partial correlations, between `variables`. Symmetric."""


def find_core(links: Links, leaders: Indices, most_variables: int, most_edges: int) -> Core:
    """The `leaders` and their neighbours, then the largest components, with the edges among them all."""
    kept = np.zeros(links.p, bool)
    kept[_by_claim(links, leaders, most_variables)[:most_variables]] = True
    edges = np.flatnonzero(kept[links.source] & kept[links.target])[:most_edges]
    variables, ends = np.unique([links.source[edges], links.target[edges]], return_inverse=True)
    sizes = np.fmax(np.abs(links.partial_correlation[edges]), _LEAST_WEIGHT)
    upper = csr_array((sizes, tuple(ends.reshape(2, -1))), shape=(len(variables), len(variables)))
    return Core(variables, edges, upper + upper.T)


def _by_claim(links: Links, leaders: Indices, room: int) -> Indices:
    """Linked variables take turns, a component's best connected first, and each brings its neighbours."""
    degree = links.degree
    if np.count_nonzero(degree) <= room:
        return np.flatnonzero(degree)
    graph = csr_array((np.ones(len(links.source)), (links.source, links.target)), shape=(links.p, links.p))
    component = connected_components(graph, directed=False)[1]
    size = np.bincount(component)[component]
    follows = ~np.isin(np.arange(links.p), leaders)
    turn = np.lexsort((-degree, component, -size, follows)).argsort()
    arrival = turn.copy()
    np.minimum.at(arrival, links.source, turn[links.target])
    np.minimum.at(arrival, links.target, turn[links.source])
    order = np.lexsort((turn, arrival))
    # Lone pairs would only take room from the clusters, if there are any.
    wanted = (size >= min(3, size.max())) | np.isin(component, component[leaders])
    return order[wanted[order]]

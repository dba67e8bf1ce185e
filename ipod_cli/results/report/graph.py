"""The network's picture and its table of edges."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Indices
from ipod_cli.results.highlights import hubs
from ipod_cli.results.network import Network
from ipod_cli.results.report.layout import lay_out

DRAWN_VARIABLES = 1_000
DRAWN_EDGES = 3_000
LISTED_EDGES = 50_000
_NAMED_EDGES = 5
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


@dataclass(frozen=True)
class Agreement:
    """How far the edges follow the groups, among variables that have one."""

    within: float
    """The share of the edges that stay within a group."""
    by_chance: float
    """The share of all pairs that do."""


@dataclass(frozen=True)
class GraphView:
    edges: int
    negative: int
    undefined: int
    """Edges with no partial correlation."""
    linked: int
    """Variables with an edge."""
    strongest: list[tuple[str, str, float]]
    hubs: list[tuple[str, int]]
    agreement: Agreement | None
    drawn: Subgraph
    listed: int
    data: dict[str, Any]
    """What graph.js reads."""


def view_graph(network: Network, names: Sequence[str], groups: Mapping[str, str]) -> GraphView:
    drawn, listed = strongest_part(network, DRAWN_VARIABLES, DRAWN_EDGES), slice(LISTED_EDGES)
    sizes = Counter(groups[name] for name in names if name in groups)
    number_of = {group: number for number, (group, _) in enumerate(sizes.most_common())}
    membership = [number_of[groups[name]] if name in groups else None for name in names]
    first = zip(network.source[:_NAMED_EDGES], network.target, network.partial_correlation, strict=False)
    return GraphView(
        edges=len(network),
        negative=int(np.count_nonzero(network.residual_precision > 0)),
        undefined=int(np.isnan(network.partial_correlation).sum()),
        linked=int(np.count_nonzero(network.degree)),
        strongest=[(names[i], names[j], value) for i, j, value in first if np.isfinite(value)],
        hubs=[(names[j], int(network.degree[j])) for j in hubs(network.degree)],
        agreement=_agreement(network, membership),
        drawn=drawn,
        listed=min(len(network), LISTED_EDGES),
        data={
            "names": names,
            "degree": network.degree,
            "groups": [str(group) for group in number_of],
            "membership": membership,
            "source": network.source[listed],
            "target": network.target[listed],
            "partial": network.partial_correlation[listed].round(4),
            "precision": [float(f"{entry:.4g}") for entry in network.residual_precision[listed]],
            "stability": None if network.stability is None else network.stability[listed].round(3),
            "drawnEdges": drawn.edges,
            "drawnVariables": drawn.variables,
            "positions": lay_out(drawn.weights).round(3),
        },
    )


def _agreement(network: Network, membership: Sequence[int | None]) -> Agreement | None:
    group = np.array(membership, dtype=float)
    differences = group[network.source] - group[network.target]
    differences = differences[np.isfinite(differences)]
    if not len(differences):
        return None
    sizes = np.unique(group[np.isfinite(group)], return_counts=True)[1]
    by_chance = sizes @ (sizes - 1) / (sizes.sum() * (sizes.sum() - 1))
    return Agreement(float(np.mean(differences == 0)), float(by_chance))

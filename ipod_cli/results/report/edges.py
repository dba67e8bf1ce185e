"""What the page of a fit says about its edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipod_cli.results.differences import USUAL_RATE
from ipod_cli.results.highlights import hubs
from ipod_cli.results.network import Network
from ipod_cli.results.report.graph import LISTED_EDGES, GraphView, Pairs, Variables, view_graph

_NAMED_EDGES = 5


@dataclass(frozen=True)
class Agreement:
    """How far the edges follow the groups, among variables that have one."""

    within: float
    """The share of the edges that stay within a group."""
    by_chance: float
    """The share of all pairs that do."""


@dataclass(frozen=True)
class EdgeView:
    negative: int
    undefined: int
    """Edges with no partial correlation."""
    sure: int | None
    """Edges whose q-value is at most the usual rate. None without tests."""
    strongest: list[int]
    hubs: list[int]
    agreement: Agreement | None
    graph: GraphView


def view_edges(network: Network, variables: Variables) -> EdgeView:
    leaders = hubs(network.degree)
    return EdgeView(
        negative=int(np.count_nonzero(network.residual_precision > 0)),
        undefined=int(np.isnan(network.partial_correlation).sum()),
        sure=None if network.tests is None else int(np.sum(network.tests.q_value <= USUAL_RATE)),
        strongest=np.flatnonzero(np.isfinite(network.partial_correlation[:_NAMED_EDGES])).tolist(),
        hubs=leaders.tolist(),
        agreement=_agreement(network, variables.membership),
        graph=view_graph(variables, _pairs(network), network.degree, leaders),
    )


def _pairs(network: Network) -> Pairs:
    columns = {
        "partial_correlation": network.partial_correlation,
        "residual_precision": network.residual_precision,
    }
    if network.stability is not None:
        columns["stability"] = network.stability
    if network.tests is not None:
        columns |= {name: getattr(network.tests, name) for name in ("lower", "upper", "p_value", "q_value")}
    rows = min(len(network), LISTED_EDGES)
    return Pairs(
        source=network.source[:rows],
        target=network.target[:rows],
        columns={name: values[:rows] for name, values in columns.items()},
        rows=rows,
        pictures={"partial_correlation": np.ones(rows, bool)},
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

"""The groups' networks on one layout, with the pairs that differ."""

from dataclasses import dataclass

import numpy as np

from ipod_cli.results.differences import DiffResult
from ipod_cli.results.report.graph import LISTED_EDGES, GraphView, Pairs, Variables, view_graph

DRAWN_GROUPS = 6


@dataclass(frozen=True)
class DifferenceView:
    columns: dict[str, str]
    """Each group's column of partial correlations, with the group's name."""
    pictured: dict[str, str]
    """Those of the largest groups, which get a picture."""
    graph: GraphView


def view_differences(result: DiffResult, variables: Variables) -> DifferenceView:
    # Numbers keep the groups' names out of the page's ids, and the columns in their order.
    columns = {f"network-{number:02}": name for number, name in enumerate(result.groups, 1)}
    by_size = sorted(columns, key=lambda column: -result.groups[columns[column]].summary["n"])
    pictured = {column: columns[column] for column in sorted(by_size[:DRAWN_GROUPS])}
    pairs = _pairs(result, columns, pictured)
    ends = np.array([pairs.source, pairs.target])
    degree = np.bincount(ends[:, pairs.edges].ravel(), minlength=len(result.names))
    graph = view_graph(variables, pairs, degree, leaders=np.unique(ends[:, : pairs.marked]))
    return DifferenceView(columns, pictured, graph)


def _pairs(result: DiffResult, columns: dict[str, str], pictured: dict[str, str]) -> Pairs:
    """A picture has its group's own edges, and the pairs that differ. The table's values come first."""
    import pandas as pd

    tests = result.tests[np.arange(min(len(result.tests.source), LISTED_EDGES))]
    table = pd.DataFrame(tests.partial_correlations, [tests.source, tests.target], list(columns))
    table = table.assign(p_value=tests.p_value, q_value=tests.q_value)
    networks = {column: result.groups[name].network for column, name in pictured.items()}
    own = pd.DataFrame(
        {
            column: pd.Series(network.partial_correlation, [network.source, network.target]).head(
                LISTED_EDGES
            )
            for column, network in networks.items()
        }
    )
    pairs = pd.concat([table, own[~own.index.isin(table.index)]])
    marked = min(result.summary["discoveries"], len(table))
    is_edge = own.reindex(pairs.index).notna()
    is_edge.iloc[:marked] = True
    return Pairs(
        source=pairs.index.get_level_values(0).to_numpy(np.int64),
        target=pairs.index.get_level_values(1).to_numpy(np.int64),
        columns={name: pairs[name].to_numpy(float) for name in pairs},
        rows=len(table),
        pictures={column: is_edge[column].to_numpy() for column in pictured},
        marked=marked,
    )

"""A network's picture and its table: what graph.js reads, for one fit or for several groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.results.report.core import Core, Links, find_core
from ipod_cli.results.report.labels import IN_LISTS, short_labels
from ipod_cli.results.report.layout import lay_out

DRAWN_VARIABLES = 600
DRAWN_EDGES = 3_000
LISTED_EDGES = 50_000


@dataclass(frozen=True)
class Variables:
    names: Sequence[str]
    labels: list[str]
    titles: list[str]
    """The names as figures and as lists have room for them."""
    groups: list[str]
    """Largest first."""
    membership: list[int | None]
    """Each variable's place in `groups`."""


def view_variables(names: Sequence[str], groups: Mapping[str, str]) -> Variables:
    sizes = Counter(groups[name] for name in names if name in groups)
    number_of = {group: number for number, (group, _) in enumerate(sizes.most_common())}
    membership = [number_of[groups[name]] if name in groups else None for name in names]
    return Variables(
        names, short_labels(names), short_labels(names, IN_LISTS), [*map(str, number_of)], membership
    )


@dataclass(frozen=True)
class Pairs:
    """The rows of the table, followed by any edges that it lacks. Numbers are rounded only when shown."""

    source: Indices
    target: Indices
    columns: Mapping[str, Floats]
    """By their names in the result's files."""
    rows: int
    """The table has this many."""
    pictures: Mapping[str, Mask]
    """For each picture, the column of its partial correlations, and the pairs that are its edges."""
    marked: int = 0
    """This many of the first pairs differ between groups."""

    @property
    def edges(self) -> Indices:
        """The pairs that some picture has."""
        return np.flatnonzero(np.any([*self.pictures.values()], axis=0))


@dataclass(frozen=True)
class GraphView:
    edges: int
    linked: int
    """Variables with an edge."""
    drawn: Core
    data: dict[str, Any]


def view_graph(variables: Variables, pairs: Pairs, degree: Indices, leaders: Indices) -> GraphView:
    """`degree` also counts edges that `pairs` has no room for. The `leaders` are drawn before all others."""
    edges = pairs.edges
    sizes = np.fmax.reduce([np.abs(pairs.columns[column][edges]) for column in pairs.pictures])
    links = Links(len(degree), pairs.source[edges], pairs.target[edges], sizes)
    drawn = find_core(links, leaders, DRAWN_VARIABLES, DRAWN_EDGES)
    data = {
        **vars(variables),
        **vars(pairs),
        "groupLabels": short_labels(variables.groups),
        "degree": degree,
        "drawnEdges": edges[drawn.edges],
        "drawnVariables": drawn.variables,
        "positions": lay_out(drawn.weights).round(3),
    }
    return GraphView(int(degree.sum()) // 2, int(np.count_nonzero(degree)), drawn, data)

"""The few variables that each column needs to look at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.linalg.sets import Sets

_MOST_NEIGHBOURS = 64
_BRANCHES = 6


def strongest_neighbours(graph: csr_array, count: int) -> Sets:
    """Each variable with at most `count` of its neighbours, those with the most evidence."""
    edges, p = graph.tocoo(), graph.shape[0]
    kept = np.diff(graph.indptr)[edges.row] <= count
    crowded = np.flatnonzero(~kept)
    ranked = crowded[np.lexsort((-edges.data[crowded], edges.row[crowded]))]
    kept[ranked] = crowded - graph.indptr[edges.row[crowded]] < count
    return Sets.of(p, np.arange(p), edges.row[kept], edges.col[kept])


def regressors(graph: csr_array, n: int) -> Sets:
    """Each variable with as many of its neighbours as n rows can support."""
    return strongest_neighbours(graph, min(_MOST_NEIGHBOURS, n // 3))


@dataclass(frozen=True)
class Neighbourhood:
    """A column's strongest correlations, its neighbours so far, and theirs.

    The last matter because two paths can cancel, and leave linked variables uncorrelated.
    """

    partners: Sets
    graph: csr_array | None
    """The last round's edges, symmetric, with their evidence on a χ²₁ scale. None in the first round."""
    neighbours: Sets
    near: Sets
    """The variables that share a neighbour with each, through the strongest edges."""

    @classmethod
    def of(cls, partners: Sets, graph: csr_array | None) -> Self:
        p = partners.p
        edges = csr_array((p, p)) if graph is None else graph
        branches = strongest_neighbours(edges, _BRANCHES)
        step = branches.to_sparse(np.where(branches.is_owner, 0.0, 1.0))
        near = Sets.of(p, np.arange(p), *(step @ step).nonzero())
        return cls(partners, graph, strongest_neighbours(edges, _MOST_NEIGHBOURS), near)

    @cached_property
    def working(self) -> Sets:
        return self.partners | self.neighbours | self.near

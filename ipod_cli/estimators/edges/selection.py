"""What every way of choosing edges is given, and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.latent.information import Information
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.sets import Sets, strongest_neighbours
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime import Certificate

_MOST_NEIGHBOURS = 64
_BRANCHES = 6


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
    inflation_factors: Floats | None
    """Of each variable's likelihood ratios with unrelated ones. None in the first round."""
    information: Information | None
    """What expected rows hold. With None they are taken for observed ones."""

    @classmethod
    def of(
        cls,
        partners: Sets,
        graph: csr_array | None,
        inflation_factors: Floats | None = None,
        information: Information | None = None,
    ) -> Self:
        p = partners.p
        edges = csr_array((p, p)) if graph is None else graph
        branches = strongest_neighbours(edges, _BRANCHES)
        step = branches.to_sparse(np.where(branches.is_owner, 0.0, 1.0))
        near = Sets.of(p, np.arange(p), *(step @ step).nonzero())
        return cls(
            partners,
            graph,
            strongest_neighbours(edges, _MOST_NEIGHBOURS),
            near,
            inflation_factors,
            information,
        )

    @cached_property
    def working(self) -> Sets:
        return self.partners | self.neighbours | self.near


def ridge(n: int) -> float:
    """The share by which C's diagonal is raised. It keeps duplicates finite, and stays below the noise."""
    return min(max(0.5 / n, 1e-5), 1e-3)


@dataclass(frozen=True)
class Selection:
    graph: csr_array | None = None
    """Symmetric, with an empty diagonal. A larger value is a surer edge. None before the first round."""
    lambdas: Floats | None = None
    certificate: Certificate | None = None


class Selector(Protocol):
    def __call__(
        self, covariance: Covariance, n: int, neighbourhood: Neighbourhood, final: bool, workers: Workers
    ) -> Selection:
        """Choose edges from the residual covariance of n rows. The `final` choice is the one reported."""


def joined_by_or(evidence: csr_array) -> csr_array:
    """Link two variables when either chose the other."""
    evidence.eliminate_zeros()
    return evidence.maximum(evidence.T).tocsr().sorted_indices()

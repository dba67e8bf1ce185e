"""What the ways of choosing edges have in common."""

from dataclasses import dataclass
from typing import Protocol

from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.clime.types import Certificate
from ipod_cli.estimators.neighbourhood import Neighbourhood
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.runtime.workers import Workers


def ridge(n: int) -> float:
    """The share by which C's diagonal is raised. It keeps duplicates finite, and stays below the noise."""
    return min(max(0.5 / n, 1e-5), 1e-3)


@dataclass(frozen=True)
class Selection:
    graph: csr_array
    """Symmetric, with an empty diagonal. A larger value is a surer edge."""
    lambdas: Floats | None = None
    certificate: Certificate | None = None


class Selector(Protocol):
    def __call__(
        self, covariance: Covariance, n: int, neighbourhood: Neighbourhood, final: bool, workers: Workers
    ) -> Selection:
        """Choose edges from the residual covariance of n rows. The `final` choice is the one reported."""

    def lenient(self) -> "Selector | None":
        """A selector that also takes the doubtful edges, if this one weighs evidence."""


def joined_by_or(evidence: csr_array) -> csr_array:
    """Link two variables when either chose the other."""
    evidence.eliminate_zeros()
    return evidence.maximum(evidence.T).tocsr().sorted_indices()

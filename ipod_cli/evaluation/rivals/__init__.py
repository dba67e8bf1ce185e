"""The estimators that `compare` sets against ours. Each takes centred rows and returns an `Estimate`."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.linalg.precision import Precision


@dataclass(frozen=True)
class Estimate:
    precision: Precision
    tuning: dict[str, float | int | str] = field(default_factory=dict)
    """What was chosen from the data."""
    graph: csr_array | None = None
    """Ωε, where its zeros mean something."""
    loadings: Floats | None = None

    @classmethod
    def from_graph(
        cls, graph: csr_array, loadings: Floats | None = None, **tuning: float | int | str
    ) -> Self:
        """The inverse of BB′ + Ωε⁻¹."""
        factors = np.empty((graph.shape[0], 0)) if loadings is None else loadings
        return cls(Precision.from_factors(graph, factors), tuning, graph, loadings)

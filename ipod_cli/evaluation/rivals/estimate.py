"""What a rival returns."""

from dataclasses import dataclass, field
from typing import Self

from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.precision import Precision


@dataclass(frozen=True)
class Estimate:
    precision: Precision
    tuning: dict[str, float | int | str] = field(default_factory=dict)
    """What was chosen from the data."""
    graph: csr_array | None = None
    """Ωε, where its zeros mean something."""
    loadings: Floats | None = None

    @classmethod
    def from_factors(cls, graph: csr_array, loadings: Floats, **tuning: float | int | str) -> Self:
        return cls(Precision.from_factors(graph, loadings), tuning, graph, loadings)

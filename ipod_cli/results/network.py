"""A fit as a graph: its named variables, their degrees, and its edges, strongest first."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, triu

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.fit import Fit


@dataclass(frozen=True, eq=False)
class Network:
    """One entry for each linked pair, with source < target."""

    source: Indices
    target: Indices
    partial_correlation: Floats
    """−ωᵢⱼ/√(ωᵢᵢωⱼⱼ) of Ωε. NaN where a diagonal entry is not positive; those edges come last."""
    residual_precision: Floats
    stability: Floats | None
    degree: Indices
    """Of each of the p variables."""

    def __len__(self) -> int:
        return len(self.source)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NamedFit(Fit):
    names: list[str]
    """The variables, in the order of the matrices."""
    row_labels: list[str] | Indices | None = None
    """The labels of the rows of `scores`; their positions from 1 where the input has none."""
    row_label_name: str = "row"
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """What the input says about each variable, such as a gene's description."""

    @cached_property
    def network(self) -> Network:
        """The edges as arrays of positions."""
        upper = csr_array(triu(self.residual_precision, k=1))
        upper.eliminate_zeros()
        pairs = upper.tocoo()
        diagonal = self.residual_precision.diagonal()
        root = np.sqrt(np.where(diagonal > 0, diagonal, np.nan))
        partial = -pairs.data / (root[pairs.row] * root[pairs.col])
        order = np.argsort(-np.abs(partial), kind="stable")
        source, target = pairs.row[order].astype(np.int64), pairs.col[order].astype(np.int64)
        stability = None
        if self.stability is not None:
            stability = self.stability[source, target] if len(order) else np.empty(0)
        degree = np.bincount(np.concatenate([source, target]), minlength=len(diagonal))
        return Network(source, target, partial[order], pairs.data[order], stability, degree)

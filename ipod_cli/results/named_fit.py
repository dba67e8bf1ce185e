"""A fit with the input's names on it."""

from dataclasses import dataclass, field

from ipod_cli.arrays import Indices
from ipod_cli.estimators.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NamedFit(Fit):
    names: list[str]
    """The variables, in the order of the matrices."""
    row_labels: list[str] | Indices | None = None
    """The labels of the rows of `scores`; their positions from 1 where the input has none."""
    row_label_name: str = "row"
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """What the input says about each variable, such as a gene's description."""

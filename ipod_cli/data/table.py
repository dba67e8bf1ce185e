"""A data matrix with its labels, as read and as prepared."""

from dataclasses import dataclass, field

import pyarrow as pa

from ipod_cli.arrays import Floats
from ipod_cli.data.notes import Note
from ipod_cli.estimators.types import Observations


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """Observations in rows and variables in columns."""

    values: Floats
    """n × p, NaN at the gaps, in either memory order. It may be the caller's array, so is never modified."""
    names: list[str]
    """The p variables' names, all different."""
    row_labels: pa.Array
    """n strings; or, where the input has no labels, the rows' positions in it as integers from 1."""
    row_label_name: str = "row"
    text: dict[str, pa.Array] = field(default_factory=dict)
    """The columns that are not variables, as n strings each."""
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """What the input says about each variable, such as a gene's description: p strings each."""
    source: str = "the data"
    """What to call the input in a message."""
    digest: str = ""
    """Of the input's bytes, as `algorithm:hex`."""
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared:
    """What an estimator takes, with the labels for its result. The fields are those of `Table`."""

    observations: Observations
    names: list[str]
    row_labels: pa.Array | None
    """None for a covariance matrix."""
    row_label_name: str
    annotations: dict[str, list[str]]
    source: str
    digest: str
    notes: tuple[Note, ...]
    """From reading and from preparation, in order."""

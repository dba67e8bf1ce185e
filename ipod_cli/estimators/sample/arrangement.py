"""Which rows the estimator reads, and in what order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.order import canonical_order, is_informative
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.estimators.sample.standardisation import Standardisation
from ipod_cli.runtime.workers import Workers

_EXAMINED_CELLS, _EXAMINED_RUNS = 1_000_000, 10


@dataclass(frozen=True)
class Arrangement:
    values: Floats
    """The observations or, given covariates, the independent contrasts that these leave."""
    order: Indices
    """To read them in: as they came if `is_ordered`, and otherwise canonical."""
    is_ordered: bool
    row_order: Indices
    """Of the observations themselves, which differs where contrasts were made of them."""
    panel: Panel | None
    """In the order of reading."""

    @classmethod
    def of(cls, observations: Observations, workers: Workers) -> Self:
        given, design, panel = observations.values, observations.design, observations.panel
        values = given if design is None else design.contrasts(given)
        examined = values[examined_positions(*values.shape)]
        is_ordered = is_informative(Standardisation.of(examined, workers).apply(examined, workers))
        rows = np.arange(len(given)) if is_ordered else canonical_order(given, workers)
        if design is None:
            return cls(values, rows, is_ordered, rows, panel and panel[rows])
        if not is_ordered:  # A contrast mixes its row with the first of the group, so the order comes first.
            values = (design := design[rows]).contrasts(given[rows])
        return cls(values, np.arange(len(values)), is_ordered, rows, panel and panel[rows[design.kept]])


def examined_positions(n: int, p: int) -> Indices:
    """All the rows or, of a great many, some evenly spaced runs."""
    length = max(200, _EXAMINED_CELLS // p // _EXAMINED_RUNS)
    if n <= 2 * length * _EXAMINED_RUNS:
        return np.arange(n)
    return np.add.outer(np.linspace(0, n - length, _EXAMINED_RUNS, dtype=int), np.arange(length)).ravel()

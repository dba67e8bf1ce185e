"""Whose each row is, and which rows follow each other. Folds, weights, tests and lags all read this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Indices, Mask

LEAST_SUBJECTS = 5
"""A variance across fewer would be too noisy for any test, and some folds would be empty."""


@dataclass(frozen=True, eq=False)
class Panel:
    subjects: Indices
    """A number that stands for the subject's name, and so is the same in every table."""
    steps: Indices
    """One more than the row before's where a row directly follows it. A night or a new subject adds more."""

    @classmethod
    def of_series(cls, n: int) -> Self:
        return cls(np.zeros(n, np.int64), np.arange(n))

    @classmethod
    def stacked(cls, panels: Sequence[Panel | None]) -> Self | None:
        """For one table's rows after another's. None unless each has a panel."""
        if len(known := [panel for panel in panels if panel]) < len(panels):
            return None
        starts = np.cumsum([0, *(panel.steps.max() + 2 for panel in known)])
        steps = [panel.steps + start for panel, start in zip(known, starts, strict=False)]
        return cls(np.concatenate([panel.subjects for panel in known]), np.concatenate(steps))

    def __getitem__(self, rows: Indices | slice) -> Self:
        return type(self)(self.subjects[rows], self.steps[rows])

    @cached_property
    def firsts(self) -> Indices:
        """For each row, the first of its subject."""
        _, firsts, labels = np.unique(self.subjects, return_index=True, return_inverse=True)
        return firsts[labels]

    @cached_property
    def labels(self) -> Indices:
        """The subjects, numbered from 0 as they first appear."""
        return np.unique(self.firsts, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.labels)

    @cached_property
    def members(self) -> csr_array:
        """Subjects × rows, with 1 at each subject's own."""
        return csr_array((np.ones(n := len(self.labels)), (self.labels, np.arange(n))))

    @property
    def is_clustered(self) -> bool:
        """Whether there are enough subjects to take variances across them, and some have several rows."""
        return LEAST_SUBJECTS <= len(self.sizes) < len(self.labels)

    @cached_property
    def follows(self) -> Mask:
        """Which rows directly follow the one before."""
        return np.diff(self.steps, prepend=self.steps[:1]) == 1

    def has_past(self, lags: int) -> Mask:
        """Which rows directly follow this many others."""
        rows = np.arange(len(self.steps))
        return rows - np.maximum.accumulate(rows * ~self.follows) >= lags

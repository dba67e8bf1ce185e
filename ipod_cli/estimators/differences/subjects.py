"""Tests of differences in which the subject is the unit. A subject in several groups is its own control."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import block_diag, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import fdtrc

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.differences.permutation import PERMUTATIONS
from ipod_cli.estimators.sample.panel import LEAST_SUBJECTS, Panel

_PRIOR_ROWS = 10
"""A subject's variances are shrunk towards the group's, as if it had this many more typical rows."""


@dataclass(frozen=True)
class Subjects:
    """A visit is one subject's rows in one group."""

    rows: csr_array
    """Visits × the pool's rows, with 1 at each one's own."""
    subjects: Indices
    groups: Indices
    """Of each visit, numbered from 0."""

    @classmethod
    def of(cls, panels: list[Panel] | None) -> Self | None:
        """From each group's. None where a group has too few subjects."""
        if panels is None or min(len(panel.sizes) for panel in panels) < LEAST_SUBJECTS:
            return None
        names = np.concatenate([panel.subjects[np.unique(panel.firsts)] for panel in panels])
        groups = np.arange(len(panels)).repeat([len(panel.sizes) for panel in panels])
        rows = csr_array(block_diag([panel.members for panel in panels]))
        return cls(rows, np.unique(names, return_inverse=True)[1], groups)

    def standardised(self, layers: Floats) -> Floats:
        """With about unit variance in each visit, since the people who vary most would otherwise decide."""
        variances = (self.rows @ (layers**2).sum(axis=0) + _PRIOR_ROWS) / (self._sizes + _PRIOR_ROWS)[:, None]
        return layers / np.sqrt(self.rows.T @ variances)

    def p_values(self, influences: Floats) -> Floats:
        """For each pair, an F test of the groups' mean influences, with a cluster-robust variance.

        For two groups it is Welch's t test of the subjects, or the paired t test.
        """
        totals, sums = np.bincount(self.groups, self._sizes), self.rows @ influences.T
        means, shares = _indicators(self.groups) @ sums / totals[:, None], self._sizes / totals[self.groups]
        between = totals @ (means - totals @ means / totals.sum()) ** 2
        # What each subject adds to that sum of squares by chance: its own part, less the common mean's.
        errors = (sums - self._sizes[:, None] * means[self.groups]) / np.sqrt(1 - shares)[:, None]
        expected = (1 / totals[self.groups]) @ errors**2 - ((self._visits @ errors) ** 2).sum(
            axis=0
        ) / totals.sum()
        return fdtrc(len(totals) - 1, self._degrees_of_freedom(shares), between / (expected + 1e-100))

    def overall_p_value(self, influences: Floats) -> float:
        """Of the sum of many pairs' statistics, by permuting the groups' labels.

        A subject in several groups has its labels permuted among its own visits, and its mean taken out.
        A visit's product with itself is left out, so that a group that is only noisier does not count.
        """
        sums, visits = self.rows @ influences.T, np.bincount(self.subjects)
        is_paired = visits[self.subjects] > 1
        own_means = (self._visits @ sums) / (self._visits @ self._sizes)[:, None]
        sums -= (is_paired * self._sizes)[:, None] * own_means[self.subjects]
        sums /= np.linalg.norm(sums, axis=0) + 1e-100
        strata = np.where(is_paired, self.subjects, -1)
        keys = strata + np.random.default_rng(0).random((PERMUTATIONS, len(strata)))
        labels = np.tile(self.groups, (PERMUTATIONS + 1, 1))
        labels[1:, strata.argsort(kind="stable")] = self.groups[keys.argsort(axis=1)]
        squares, totals = (sums**2).sum(axis=1), np.zeros(len(labels))
        for group, count in enumerate(np.bincount(self.groups)):
            members = (labels == group).astype(float)
            totals += (((members @ sums) ** 2).sum(axis=1) - members @ squares) / count
        return float(np.mean(totals >= totals[0] - 1e-9))

    @cached_property
    def _sizes(self) -> Floats:
        return self.rows.sum(axis=1)

    @cached_property
    def _visits(self) -> csr_array:
        return _indicators(self.subjects)

    def _degrees_of_freedom(self, shares: Floats) -> float:
        """Satterthwaite's, less one for each set of groups that shares no subject with the others."""
        weights, meetings = self._visits @ shares**2, _indicators(self.groups) @ self._visits.T
        return max(
            weights.sum() ** 2 / (weights @ weights) - connected_components(meetings @ meetings.T)[0], 1
        )


def count_subjects(panels: list[Panel]) -> dict[str, int]:
    """For the summary: those of all the groups, and those in several."""
    visits = np.unique(np.concatenate([np.unique(panel.subjects) for panel in panels]), return_counts=True)[1]
    return {"subjects": len(visits), "paired_subjects": int(np.sum(visits > 1))}


def _indicators(labels: Indices) -> csr_array:
    return csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))

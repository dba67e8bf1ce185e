"""Least squares on covariates, with the levels of one categorical covariate absorbed as group means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag, qr
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices

_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Design:
    """The span of an indicator for each group, and of some other columns. NaN in any argument is a gap."""

    groups: Indices
    """Each row's group, numbered from 0 with none empty. A single group is the intercept."""
    basis: Floats
    """Q, n × q: orthonormal, and orthogonal to the indicators."""

    @classmethod
    def of(cls, groups: Indices, columns: Floats) -> Self:
        """`columns` are centred, and of about unit size. Those that the rest determine add nothing."""
        left, sizes, _ = np.linalg.svd(cls(groups, columns[:, :0]).within(columns), full_matrices=False)
        return cls(groups, left[:, sizes > _NEGLIGIBLE * np.sqrt(len(groups))])

    @classmethod
    def of_intercept(cls, n: int) -> Self:
        return cls(np.zeros(n, np.int64), np.empty((n, 0)))

    @classmethod
    def side_by_side(cls, designs: Sequence[Self]) -> Self:
        """For their rows in turn, each with coefficients of its own."""
        firsts = np.cumsum([0, *(len(design.sizes) for design in designs)])
        groups = np.concatenate(
            [design.groups + first for design, first in zip(designs, firsts, strict=False)]
        )
        return cls(groups, block_diag(*(design.basis for design in designs)))

    def __getitem__(self, order: Indices) -> Self:
        """For the same rows in another order."""
        return type(self)(self.groups[order], self.basis[order])

    def of_some(self, rows: Indices) -> Self:
        """For these rows alone."""
        return self.of(
            np.unique(self.groups[rows], return_inverse=True)[1], self.basis[rows] * np.sqrt(len(rows))
        )

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.groups)

    @property
    def rank(self) -> int:
        """The degrees of freedom that a regression spends, the intercept included."""
        return len(self.sizes) + self.basis.shape[1]

    @cached_property
    def kept(self) -> Indices:
        """The n − rank rows that have a contrast, in order."""
        return np.delete(self._followers, self._rotation[0])

    def group_means(self, values: Floats) -> Floats:
        """A row for each group, with NaN where it has no value."""
        sums = self._indicators @ values
        if not np.isnan(sums).any():
            return sums / self.sizes[:, None]
        counts = self._indicators @ ~np.isnan(values)
        return self._indicators @ np.nan_to_num(values) / np.where(counts > 0, counts, np.nan)

    def within(self, values: Floats) -> Floats:
        """Less the groups' means."""
        means = self.group_means(values)[self.groups]
        return np.subtract(values, means, out=means)

    def coordinates(self, values: Floats) -> Floats:
        """Each column's coefficients on `basis`, by least squares on its own observed cells."""
        if not self.basis.size:
            return np.empty((0, values.shape[1]))
        within, gaps = self.within(values), np.isnan(values)
        within[gaps] = 0
        coordinates = self.basis.T @ within
        for column in np.flatnonzero(gaps.any(axis=0)):
            strengths, axes = np.linalg.eigh(self._gram_without(np.flatnonzero(gaps[:, column])))
            seen = strengths > _NEGLIGIBLE
            coordinates[:, column] = axes[:, seen] @ (
                coordinates[:, column] @ axes[:, seen] / strengths[seen]
            )
        return coordinates

    def residuals(self, values: Floats) -> Floats:
        return self.within(values - self.basis @ self.coordinates(values))

    def contrasts(self, residuals: Floats) -> Floats:
        """The rows `kept`, after a rotation that empties the `rank` others. A column's mean is ignored.

        So C′C = R′R, and where the errors are independent Gaussian rows, the contrasts are too, with the same
        covariance. Each is its row's residual plus a small multiple of the pivot rows', as in Theil's BLUS.

        A column's gaps stay. Under groups alone its other cells are still exact contrasts; with a basis too,
        they are scaled to the variance that its residuals estimate.
        """
        rows = self._group_contrasts(residuals)
        if not self.basis.size:
            return rows
        pivots, correction = self._rotation
        contrasts = np.delete(rows, pivots, axis=0)
        contrasts -= correction @ np.nan_to_num(rows[pivots])
        gappy = np.isnan(rows).any(axis=0)
        wanted, found = _mean_squares(rows[:, gappy], len(pivots)), _mean_squares(contrasts[:, gappy], 0)
        contrasts[:, gappy] *= np.sqrt(wanted / np.where(found > 0, found, 1))
        return contrasts

    def _group_contrasts(self, values: Floats) -> Floats:
        """A Householder reflection in each group of m cells: cell − first cell / (√m + 1), about their mean.

        Where a column lacks a group's first row, the first cell that it has is the pivot, and becomes a gap.
        """
        within = self.within(values)
        corrections = within[self._firsts] / (np.sqrt(self.sizes) + 1)[:, None]
        for column in np.flatnonzero(np.isnan(within).any(axis=0)):
            seen = np.flatnonzero(~np.isnan(within[:, column]))
            groups, firsts, counts = np.unique(self.groups[seen], return_index=True, return_counts=True)
            corrections[groups, column] = within[seen[firsts], column] / (np.sqrt(counts) + 1)
            within[seen[firsts], column] = np.nan
        within = within[self._followers]
        within -= corrections[self.groups[self._followers]]
        return within

    @cached_property
    def _rotation(self) -> tuple[Indices, Floats]:
        """The q pivots P among the groups' contrasts, and the multiples of them that the other rows K lose.

        With Q_P = USV′ these are Q_K V(I + S)⁻¹U′, which is small when the pivots have the most leverage.
        """
        if not self.basis.size:
            return np.empty(0, np.int64), np.empty((len(self._followers), 0))
        basis = self._group_contrasts(self.basis)
        pivots = qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]].astype(np.int64)
        left, sizes, right = np.linalg.svd(basis[pivots])
        return pivots, np.delete(basis, pivots, axis=0) @ (right.T / (1 + sizes) @ left.T)

    def _gram_without(self, rows: Indices) -> Floats:
        """Q′Q over the other rows, about their own groups' means. The cost follows len(rows)."""
        lost, groups = self.basis[rows], self.groups[rows]
        sums = np.zeros((len(self.sizes), lost.shape[1]))
        np.add.at(sums, groups, lost)
        remaining = (self.sizes - np.bincount(groups, minlength=len(self.sizes))).clip(1)
        return np.eye(lost.shape[1]) - lost.T @ (lost + sums[groups] / remaining[groups, None])

    @cached_property
    def _indicators(self) -> csr_array:
        n = len(self.groups)
        return csr_array((np.ones(n), (self.groups, np.arange(n))))

    @cached_property
    def _firsts(self) -> Indices:
        return np.unique(self.groups, return_index=True)[1]

    @cached_property
    def _followers(self) -> Indices:
        """The rows that are not the first of their group."""
        return np.delete(np.arange(len(self.groups)), self._firsts)


def _mean_squares(values: Floats, spent: int) -> Floats:
    return np.nansum(values**2, axis=0) / (np.count_nonzero(~np.isnan(values), axis=0) - spent).clip(1)

"""Fill gaps by draws from their conditional distribution under a shrunk covariance.

Each round estimates the covariance from the filled matrix, then redraws every row's gaps given its
observed cells (stochastic EM). Conditional means would leave the filled cells too well explained by their
neighbours, and column means too little.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.values.shrinkage import shrunk_precision
from ipod_cli.runtime.workers import Workers, blocks

_ROUNDS = 10
# Four rounds bring most of the gain. They must do where gaps are few, or a round takes seconds.
_QUICK_ROUNDS, _FEW_GAPS, _COSTLY = 4, 0.02, 1e9
_LEAST_UNIT = 0.03
# With more variables than rows, the smaller eigenvalues all shrink to about the same value.
_WIDE_RANK = 100
_BLOCK_CELLS = 1 << 21


def fill_gaps(values: Floats, seed: int = 0, workers: Workers | None = None) -> Floats:
    """A copy of `values` with each NaN replaced by a seeded draw. Every column must vary."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values.copy()
    workers, rng = workers or Workers(), np.random.default_rng(seed)
    mean, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scores = (values - mean) / scale
    scores[gaps] = 0
    n, p = values.shape
    # Tall data learns from some of its rows, and only the last round visits them all.
    some = slice(None, None, max(1, n // max(20_000, 50 * p)))
    quick = gaps.mean(axis=0).max() < _FEW_GAPS or scores[some].size * min(n, p) > _COSTLY
    units = np.ones(p)
    for remaining in reversed(range(_QUICK_ROUNDS if quick else _ROUNDS)):
        model = _Gaussian.fit(scores[some], units, workers)
        rows = some if remaining else slice(None)
        _redraw(scores[rows], gaps[rows], model, rng, workers)
        units = model.next_units()
    scores *= scale
    scores += mean
    np.copyto(scores, values, where=~gaps)
    return scores


@dataclass(frozen=True)
class _Gaussian:
    """The rows (x − mean) / units have precision Ω = I + U diag(d) U′, with U orthonormal."""

    mean: Floats
    units: Floats
    basis: Floats
    weights: Floats

    @classmethod
    def fit(cls, values: Floats, units: Floats, workers: Workers) -> Self:
        n, p = values.shape
        rows = Rows.of(values / units)
        sample = Sample.of(rows, np.ones(p), workers, least_spread=0.1)
        precision, eigenvalues = shrunk_precision(sample, rows, workers), sample.eigenvalues
        level, kept = precision.sparse[0, 0], slice(_WIDE_RANK if p >= n else None)
        basis = precision.basis[:, kept] / np.sqrt(eigenvalues[kept])
        weights = (precision.weights * eigenvalues / level)[kept]
        return cls(sample.mean * units, units / np.sqrt(level), basis, weights)

    def next_units(self) -> Floats:
        """Each variable's deviation given the others.

        Shrinkage pulls towards equal variances. In these units that suits the residuals, whereas in
        standard units it would blur them by how much each variable loads on the factors.
        """
        return (self.units / np.sqrt(1 + self.basis**2 @ self.weights)).clip(_LEAST_UNIT)

    def draw(self, rows: Floats, columns: Indices, rng: np.random.Generator) -> Floats:
        """For each row, its cells m = `columns[row]` given the rest: Ω_mm⁻¹ (Ω^½ ε − Ω_mo x_o)."""
        known = (rows - self.mean) / self.units
        np.put_along_axis(known, columns, 0, axis=1)
        noise = rng.standard_normal(rows.shape)
        along = noise @ self.basis * (np.sqrt(1 + self.weights) - 1) - known @ self.basis * self.weights
        pull = np.take_along_axis(noise + along @ self.basis.T, columns, axis=1)
        return self.mean[columns] + self.units[columns] * self._solve(columns, pull[..., None])[..., 0]

    def _solve(self, columns: Indices, right: Floats) -> Floats:
        p, rank = self.basis.shape
        if rank == p:
            blocks_of_gaps = self._precision[columns[:, :, None], columns[:, None, :]]
            return np.asarray(np.linalg.solve(blocks_of_gaps, right), float)
        basis = self.basis[columns]  # Woodbury, so that no system is larger than the rank.
        weighted = (basis * self.weights).mT
        return right - basis @ np.linalg.solve(np.eye(rank) + weighted @ basis, weighted @ right)

    @cached_property
    def _precision(self) -> Floats:
        return self.basis * (1 + self.weights) @ self.basis.T


def _redraw(scores: Floats, gaps: Mask, model: _Gaussian, rng: np.random.Generator, workers: Workers) -> None:
    """In place. Rows with equally many gaps are solved together."""
    counts, (p, rank) = gaps.sum(axis=1), model.basis.shape
    batches = []
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        cells = p + (count * count if rank == p else (count + rank) * rank)
        batches += [rows[part] for part in blocks(len(rows), max(1, _BLOCK_CELLS // cells))]

    def redraw(batch: tuple[Indices, np.random.Generator]) -> None:
        rows, stream = batch
        columns = gaps[rows].nonzero()[1].reshape(len(rows), -1)
        scores[rows[:, None], columns] = model.draw(scores[rows], columns, stream)

    workers.map(redraw, list(zip(batches, rng.spawn(len(batches)), strict=True)))

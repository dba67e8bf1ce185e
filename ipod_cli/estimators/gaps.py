"""Fill gaps by draws from their conditional distribution under a shrunk covariance.

Each round estimates the covariance from the filled matrix, then redraws every row's gaps given its
observed cells (stochastic EM). Conditional means alone would leave filled cells too well explained by
their neighbours, and the columns' means too little.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.runtime.workers import Workers, blocks

_ROUNDS = 10
_FEW_GAPS, _ROUNDS_FOR_FEW = 0.02, 3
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
    rounds = _ROUNDS if gaps.mean(axis=0).max() > _FEW_GAPS else _ROUNDS_FOR_FEW
    units = np.ones(p)
    for remaining in reversed(range(rounds)):
        model = _Gaussian.fit(scores[some], units)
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
    def fit(cls, rows: Floats, units: Floats) -> "_Gaussian":
        n, p = rows.shape
        mean = rows.mean(axis=0)
        scaled = (rows - mean) / units
        eigenvalues, vectors = np.linalg.eigh(scaled @ scaled.T if p >= n else scaled.T @ scaled)
        eigenvalues, vectors = eigenvalues[::-1][: n - 1] / (n - 1), vectors[:, ::-1][:, : n - 1]
        eigenvalues = eigenvalues.clip(1e-4 * np.median(eigenvalues) + 1e-9 * eigenvalues[0])
        variances = _shrunk(eigenvalues, n - 1, p)
        if p < n:
            return cls(mean, units, vectors, 1 / variances - 1)
        rank = min(_WIDE_RANK, len(variances))
        rest = max(eigenvalues.sum() - variances[:rank].sum(), 1e-6 * eigenvalues[0]) / (p - rank)
        basis = scaled.T @ vectors[:, :rank] / np.sqrt((n - 1) * eigenvalues[:rank])
        return cls(mean, units * np.sqrt(rest), basis, rest / variances[:rank] - 1)

    def next_units(self) -> Floats:
        """Each variable's deviation given the others.

        Shrinkage pulls towards equal variances. In these units that suits the residuals, whereas in
        standard units it would blur them by how much each variable loads on the factors.
        """
        return self.units / np.sqrt(1 + self.basis**2 @ self.weights)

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
            return np.linalg.solve(self._precision[columns[:, :, None], columns[:, None, :]], right)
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


def _shrunk(eigenvalues: Floats, n: int, p: int) -> Floats:
    """Ledoit and Wolf's quadratic-inverse shrinkage (2022) of the nonzero eigenvalues."""
    ratio, inverses = p / n, 1 / eigenvalues
    bandwidth = min(ratio, 1 / ratio) ** 0.7 / p**0.35
    transform = (inverses / (inverses * (1 - 1j * bandwidth) - inverses[:, None])).mean(axis=1)
    return eigenvalues / np.abs(max(0, 1 - ratio) + min(1, ratio) * transform) ** 2

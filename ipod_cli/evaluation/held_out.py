"""Score an estimate on rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from math import isqrt
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Mask
from ipod_cli.linalg.precision import Precision


@dataclass(frozen=True)
class RowScores:
    """One value for each held-out row."""

    loss: Floats
    """x′Ωx − log det Ω over the row's observed cells. NaN if Ω is not positive definite."""
    cells: Floats
    """How many cells were observed."""
    portfolio: Floats
    """The return of the minimum-variance portfolio of the observed variables, about its training mean."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


def score_rows(precision: Precision, rows: Floats, scale: Floats, observed: Mask | None = None) -> RowScores:
    """`rows` are centred by the training rows, and the loss is in units of their `scale`.

    A row with gaps M is scored under its marginal, whose precision matrix is the Schur complement
    Ω_OO − Ω_OM Ω_MM⁻¹ Ω_MO, with log determinant log det Ω − log det Ω_MM.
    """
    if observed is None:
        observed = np.ones(rows.shape, dtype=bool)
    rows, ones = np.where(observed, rows, 0), observed.astype(float)
    weighted_rows, weighted_ones = rows @ precision, ones @ precision
    # Each row's 2 × 2 Gram matrix of (x, 1) under Ω.
    gram = np.einsum("aij,bij->iab", np.stack([rows, ones]), np.stack([weighted_rows, weighted_ones]))
    log_det = np.full(len(rows), precision.log_det() if precision.is_positive_definite() else np.nan)
    for i in np.flatnonzero(~observed.all(axis=1)):
        gaps = np.flatnonzero(~observed[i])
        block, links = precision.block(gaps, gaps), np.c_[weighted_rows[i, gaps], weighted_ones[i, gaps]]
        gram[i] -= links.T @ np.linalg.solve(block, links)
        log_det[i] -= np.linalg.slogdet(block)[1]
    loss = gram[:, 0, 0] - log_det - 2 * ones @ np.log(scale)
    return RowScores(loss, ones.sum(axis=1), gram[:, 0, 1] / gram[:, 1, 1])


def mean_per_cell(totals: Floats, cells: Floats) -> tuple[float, float]:
    """Σ totals / Σ cells and its standard error, from runs of √n rows, since neighbours may be dependent."""
    n, mean = len(totals), totals.sum() / cells.sum()
    runs = max(2, isqrt(n))
    deviations = np.bincount(np.arange(n) * runs // n, totals - mean * cells)
    return float(mean), float(np.sqrt(deviations @ deviations * runs / (runs - 1)) / cells.sum())

"""Make rows that are serially correlated or unequally volatile more like independent Gaussian ones.

Either flaw floods a graph with false edges. Both are judged on residuals, since factors that are persistent
or heavy-tailed do no such harm, and each remedy is used only on clear evidence.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats

_MOST_COLUMNS = 1000
_MOST_FACTORS = 10
_LEAST_AUTOCORRELATION, _LEAST_RELIABILITY = 0.05, 0.2
_LEAST_VOLATILITY = 0.25
"""As a share of the median row's variance. It keeps near-empty rows, such as holidays, from dominating."""


@dataclass(frozen=True)
class Weighting:
    """Replace each row xₜ by (xₜ − a·xₜ₋₁) / σₜ, where σₜ² follows the squared norm of its residuals."""

    stride: int
    """Residuals are those of every `stride`-th variable."""
    axes: Floats
    damping: Floats
    """A residual is a row with its score on each leading axis reduced by this share."""
    autocorrelation: float = 0.0
    reliability: float = 0.0
    """The share of the variation in the rows' norms that Gaussian noise does not explain."""
    median_norm: float = 1.0

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Learn from some consecutive, standardised rows."""
        n, stride = len(rows), -(-rows.shape[1] // _MOST_COLUMNS)
        rows = rows[:, ::stride]
        weighting = cls(1, *_leading_axes(rows / np.sqrt(_norms(rows) + np.median(_norms(rows)))[:, None]))
        cosines = _cosines(weighting._residuals(rows), lag=1)
        # Centring alone makes neighbours correlate at −1/n.
        a = float(cosines.mean()) + 1 / n
        if abs(a) > max(_LEAST_AUTOCORRELATION, 4 * cosines.std() / np.sqrt(n)):
            weighting = replace(weighting, autocorrelation=min(max(a, -0.99), 0.99))
            rows = weighting.apply(rows, None)[0]

        # Gaussian residuals of effective dimension d have cosines of variance 1/d, and log squared norms of
        # variance ψ′(d/2) ≈ 2/d + 2/d² + 4/(3d³). Whatever is beyond that is volatility.
        residuals = weighting._residuals(rows)
        share = np.mean([(_cosines(residuals, lag) ** 2).mean() for lag in range(n // 2, 0, -n // 8 or -1)])
        norms = _norms(residuals)
        median = float(np.median(norms))
        variance = np.log(norms + 1e-3 * median).var() + 1e-12
        reliability = 1 - 2 * share * (1 + share + 2 * share**2 / 3) / variance
        if reliability > max(_LEAST_RELIABILITY, 1 - 1 / (1 + 4 * np.sqrt(3 / n))):
            weighting = replace(weighting, reliability=float(reliability), median_norm=median)
        return replace(weighting, stride=stride)

    @property
    def is_needed(self) -> bool:
        return bool(self.autocorrelation or self.reliability)

    def apply(self, rows: Floats, before: Floats | None) -> tuple[Floats, Floats]:
        """A run of rows, given the row `before` it, and what becomes of a column of ones."""
        intercept = np.ones(len(rows))
        if a := self.autocorrelation:
            previous = np.vstack([rows[0] if before is None else before, rows[:-1]])
            shares = np.full(len(rows), a)
            if before is None:  # The first row has no past, and is scaled to an innovation's variance.
                shares[0] = 1 - np.sqrt(1 - a * a)
            rows, intercept = rows - shares[:, None] * previous, 1 - shares
        if self.reliability:
            norms = _norms(self._residuals(rows[:, :: self.stride])) / self.median_norm
            weights = np.maximum(1 + self.reliability * (norms - 1), _LEAST_VOLATILITY) ** -0.5
            rows, intercept = rows * weights[:, None], intercept * weights
        return rows, intercept

    def noise(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each variable's excess kurtosis and lag-1 autocorrelation, in the weighted rows' residuals."""
        rows, intercept = self.apply(rows, None)
        rows = rows - np.outer(intercept, intercept @ rows / (intercept @ intercept))
        axes, damping = _leading_axes(rows[:, :: self.stride])
        factors = rows[:, :: self.stride] @ axes
        rows -= (factors * damping / _norms(factors.T)) @ (factors.T @ rows)
        squares = rows * rows
        total = squares.sum(axis=0) + 1e-100
        kurtosis = len(rows) * np.einsum("ij,ij->j", squares, squares) / total**2 - 3
        return kurtosis.clip(0), np.einsum("ij,ij->j", rows[1:], rows[:-1]) / total

    def _residuals(self, rows: Floats) -> Floats:
        return rows - (rows @ self.axes * self.damping) @ self.axes.T


def _leading_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The leading right singular vectors, roughly, and the shares that cut each to the size of the last."""
    n, p = rows.shape
    # A random start among the rows, not the columns, leaves the result blind to the columns' signs.
    scores = np.random.default_rng(0).standard_normal((n, min(_MOST_FACTORS, p // 3, n // 10) + 1))
    for _ in range(3):
        axes = np.linalg.qr(rows.T @ scores)[0]
        scores = rows @ axes
    spreads, rotation = np.linalg.eigh(scores.T @ scores)
    spreads = spreads.clip(1e-6 * spreads[-1] + 1e-100)
    return axes @ rotation, 1 - np.sqrt(spreads[0] / spreads)


def _norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows) + 1e-100


def _cosines(rows: Floats, lag: int) -> Floats:
    lengths = np.sqrt(_norms(rows))
    return np.einsum("ij,ij->i", rows[lag:], rows[:-lag]) / (lengths[lag:] * lengths[:-lag])

"""Make rows that are serially correlated or unequally volatile more like independent Gaussian ones.

Either flaw floods a graph with false edges. Both are judged on residuals, since factors that are persistent
or heavy-tailed do no such harm. Each remedy grows smoothly from nothing with the evidence for it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import polygamma

from ipod_cli.arrays import Floats
from ipod_cli.estimators.sample.dependence import lag_one_coefficient, lagged_cosines, serial_inflation
from ipod_cli.linalg.components import leading_subspace
from ipod_cli.linalg.dense import column_blocks
from ipod_cli.runtime.workers import Workers

_MOST_COLUMNS = 1000
_MOST_FACTORS = 10
_NEGLIGIBLE_INFLATION = 0.02
_MARGIN = 3.0


@dataclass(frozen=True)
class Weighting:
    """Replace each row xₜ by (xₜ − a·xₜ₋₁) / σₜ, where σₜ² follows the squared norm of its residuals.

    These are the weights of a multivariate t. Rows may have gaps, and a gap spreads to the row after it.
    """

    stride: int
    """Residuals are those of every `stride`-th variable."""
    axes: Floats
    damping: Floats
    """A residual is a row with its score on each leading axis reduced by this share."""
    autocorrelation: float = 0.0
    reliability: float = 0.0
    """The share of the variation in the rows' norms that Gaussian noise does not explain."""
    median_norm: float = 1.0
    inflation: float = 1.0
    """The factor by which a covariance would be noisier without these remedies."""

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Learn from some consecutive, standardised rows."""
        stride = -(-rows.shape[1] // _MOST_COLUMNS)
        some = np.ascontiguousarray(rows[:, ::stride])
        tamed = _zeroed(some)
        tamed /= np.sqrt(_norms(tamed) + np.median(_norms(tamed)))[:, None]
        weighting = cls(1, *_leading_axes(tamed))._with_autocorrelation(some)._with_volatility(some)
        return replace(weighting, stride=stride)

    def _with_autocorrelation(self, rows: Floats) -> Self:
        """Rows are a time series to the extent that prewhitening cures their dependence. Blocks resist it."""
        directions = self.directions(rows)
        if (before := serial_inflation(directions)) == 1:
            return self
        a = lag_one_coefficient(directions)
        after = serial_inflation(self.directions(replace(self, autocorrelation=a).prewhitened(rows)))
        cured = (before - after) / (before - 1 + _NEGLIGIBLE_INFLATION)
        return replace(self, autocorrelation=a * float(np.interp(cured, (0.5, 0.8), (0, 1))))

    def _with_volatility(self, rows: Floats) -> Self:
        # Gaussian residuals of effective dimension d have cosines of variance 1/d, and log squared norms of
        # variance ψ′(d/2). Whatever is beyond that, and beyond its sampling error, is volatility.
        n, rows = len(rows), self.prewhitened(rows)
        directions, norms = self.directions(rows), self._mean_squares(rows)
        lags = range(n // 2, 0, -n // 8 or -1)
        dimension = 1 / (np.mean([(lagged_cosines(directions, lag) ** 2).mean() for lag in lags]) + 1e-12)
        observed = np.mean(np.isfinite(rows))
        expected = polygamma(1, dimension * observed / 2) * (1 + _MARGIN * np.sqrt(3 / n))
        median = float(np.median(norms))
        reliability = 1 - expected / (np.log(norms + 1e-3 * median).var() + 1e-12)
        weighting = replace(self, reliability=max(float(reliability), 0.0), median_norm=median)
        # The median variable's, so that a few splits don't count.
        some, a = _zeroed(rows), self.autocorrelation
        tails = np.median(
            (_kurtosis(some) - 1) / (_kurtosis(some / weighting.volatilities(rows)[:, None]) - 1 + 1e-9)
        )
        return replace(weighting, inflation=max(float(tails), 1.0) * (1 + a * a) / (1 - a * a))

    @property
    def is_needed(self) -> bool:
        return bool(self.autocorrelation or self.reliability)

    def prewhitened(self, rows: Floats, before: Floats | None = None) -> Floats:
        """Without a row `before` them, the first has no past, and is scaled to an innovation's variance."""
        if not (a := self.autocorrelation):
            return rows
        first = rows[0] * np.sqrt(1 - a * a) if before is None else rows[0] - a * before
        return np.vstack([first, rows[1:] - a * rows[:-1]])

    def volatilities(self, prewhitened: Floats) -> Floats:
        if not self.reliability:
            return np.ones(len(prewhitened))
        excess = self._mean_squares(prewhitened) / self.median_norm - 1
        return np.sqrt(1 + self.reliability * excess)

    def directions(self, rows: Floats) -> Floats:
        """The rows' residuals, of unit length."""
        residuals = self._residuals(rows)
        residuals /= np.sqrt(_norms(residuals))[:, None]
        return residuals

    def column_noise(self, rows: Floats, workers: Workers) -> Floats:
        """Each variable's excess kurtosis and lag-1 autocorrelation, in the weighted rows' residuals."""
        rows = self.prewhitened(rows)
        intercept = 1 / self.volatilities(rows)

        def centred(columns: slice) -> Floats:
            block = _zeroed(rows[:, columns]) * intercept[:, None]
            return block - np.outer(intercept, intercept @ block / (intercept @ intercept))

        axes, damping = _leading_axes(some := centred(slice(0, None, self.stride)))
        factors = some @ axes

        def noise(columns: slice) -> Floats:
            block, observed = centred(columns), ~np.isnan(rows[:, columns])
            block -= (factors * damping / _norms(factors.T)) @ (factors.T @ block)
            block *= observed
            kurtosis = _kurtosis(block) * observed.mean(axis=0) - 3
            return np.array(
                [kurtosis.clip(0), np.einsum("ij,ij->j", block[1:], block[:-1]) / _norms(block.T)]
            )

        return np.hstack(workers.map(noise, column_blocks(rows)))

    def _residuals(self, rows: Floats) -> Floats:
        """Zero at the gaps."""
        rows = rows[:, :: self.stride]
        gaps = np.isnan(rows)
        residuals = np.where(gaps, 0, rows)
        residuals -= (residuals @ self.axes * self.damping) @ self.axes.T
        residuals[gaps] = 0
        return residuals

    def _mean_squares(self, rows: Floats) -> Floats:
        return _norms(self._residuals(rows)) / np.isfinite(rows[:, :: self.stride]).sum(axis=1).clip(1)


def _leading_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The leading right singular vectors, roughly, and the shares that cut each to the size of the last."""
    n, p = rows.shape
    axes, scores = leading_subspace(rows, min(_MOST_FACTORS, p // 3, n // 10) + 1, steps=3)
    spreads, rotation = np.linalg.eigh(scores.T @ scores)
    spreads = spreads.clip(1e-6 * spreads[-1] + 1e-100)
    return axes @ rotation, 1 - np.sqrt(spreads[0] / spreads)


def _zeroed(rows: Floats) -> Floats:
    """A copy with 0 at the gaps. nan_to_num would also look for infinities."""
    return np.where(np.isnan(rows), 0, rows)


def _kurtosis(rows: Floats) -> Floats:
    squares = rows * rows
    return len(rows) * (_norms(squares.T) / _norms(rows.T)) / _norms(rows.T)


def _norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows) + 1e-100

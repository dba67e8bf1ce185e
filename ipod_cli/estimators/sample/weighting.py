"""Make rows that are serially correlated or unequally volatile more like independent Gaussian ones.

Either flaw gives a graph many false edges. Both are judged on residuals, since factors that are persistent or
heavy-tailed do no such harm. Each remedy is applied only as far as the evidence for it goes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import polygamma

from ipod_cli.arrays import Floats
from ipod_cli.estimators.sample.dependence import lag_one_coefficient, lagged_cosines, serial_inflation
from ipod_cli.linalg.components import leading_axes
from ipod_cli.linalg.dense import column_blocks
from ipod_cli.runtime.workers import Workers

_MOST_COLUMNS = 1000
LEADING_COMPONENTS = 10
"""Residuals are what this many principal components leave."""
STANDARD_ERRORS = 3.0
"""A departure counts only as far as it exceeds this many."""


@dataclass(frozen=True)
class Weighting:
    """Replace each row xₜ by (xₜ − a·xₜ₋₁) / σₜ, where σₜ² follows the squared norm of its residuals.

    These are the weights of a multivariate t. Where there are gaps, σₜ comes from the variables that both
    rows have.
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
    def none(cls, rows: Floats) -> Self:
        """It only finds the residuals of such standardised rows."""
        stride = -(-rows.shape[1] // _MOST_COLUMNS)
        some = np.ascontiguousarray(rows[:, ::stride])
        axes, spreads = leading_axes(some, min(LEADING_COMPONENTS, some.shape[1] // 3, len(some) // 10) + 1)
        spreads = spreads.clip(1e-3 * spreads[0] + 1e-100)
        return cls(stride, axes, 1 - spreads[-1] / spreads)

    @classmethod
    def fit(cls, rows: Floats, is_ordered: bool) -> Self:
        """Learn from some consecutive, standardised rows."""
        weighting = cls.none(rows)
        return (weighting._with_autocorrelation(rows) if is_ordered else weighting)._with_volatility(rows)

    def _with_autocorrelation(self, rows: Floats) -> Self:
        """Rows are a time series to the extent that prewhitening cures their dependence. Blocks resist it."""
        directions = self.directions(rows)
        if (before := serial_inflation(directions)) == 1:
            return self
        a = lag_one_coefficient(directions, np.isfinite(rows[:, :: self.stride]))
        after = serial_inflation(self.directions(replace(self, autocorrelation=a).prewhitened(rows)))
        cured = (before - after) / (before - 1)
        return replace(self, autocorrelation=a * float(np.interp(cured, (0.5, 0.8), (0, 1))))

    def _with_volatility(self, rows: Floats) -> Self:
        # Gaussian residuals of effective dimension d have cosines of variance 1/d, and log squared norms of
        # variance ψ′(d/2). Whatever is beyond that, and beyond its sampling error, is volatility.
        n, rows = len(rows), self.prewhitened(rows)
        directions, norms = self.directions(rows), self._mean_squares(rows)
        lags = range(n // 2, 0, -n // 8 or -1)
        dimension = 1 / (np.mean([(lagged_cosines(directions, lag) ** 2).mean() for lag in lags]) + 1e-12)
        observed = np.mean(np.isfinite(rows))
        expected = polygamma(1, dimension * observed / 2) * (1 + STANDARD_ERRORS * np.sqrt(3 / n))
        median = float(np.median(norms))
        reliability = 1 - expected / (np.log(norms + 1e-3 * median).var() + 1e-12)
        weighting = replace(self, reliability=max(float(reliability), 0.0), median_norm=median)
        # The median variable's, so that a few splits don't count.
        some, a = zeroed(rows[:, :: self.stride]), self.autocorrelation
        tails = np.median(
            (_kurtosis(some) - 1) / (_kurtosis(some / weighting.volatilities(rows)[:, None]) - 1 + 1e-9)
        )
        return replace(weighting, inflation=max(float(tails), 1.0) * (1 + a * a) / (1 - a * a))

    @property
    def is_needed(self) -> bool:
        return bool(self.autocorrelation or self.reliability)

    def prewhitened(self, rows: Floats) -> Floats:
        """The first row has no past, and is scaled to an innovation's variance."""
        if not (a := self.autocorrelation):
            return rows
        return np.vstack([rows[0] * np.sqrt(1 - a * a), rows[1:] - a * rows[:-1]])

    def volatilities(self, prewhitened: Floats) -> Floats:
        if not self.reliability:
            return np.ones(len(prewhitened))
        excess = self._mean_squares(prewhitened) / self.median_norm - 1
        return np.sqrt(1 + self.reliability * excess)

    def directions(self, rows: Floats) -> Floats:
        """The rows' residuals, of unit length."""
        residuals = self.residuals(rows)
        residuals /= np.sqrt(_norms(residuals))[:, None]
        return residuals

    def column_noise(self, rows: Floats, workers: Workers) -> Floats:
        """Each variable's excess kurtosis and lag-1 autocorrelation, in the weighted rows' residuals."""
        rows = self.prewhitened(rows)
        intercept = 1 / self.volatilities(rows)

        def centred(columns: slice) -> Floats:
            block = zeroed(rows[:, columns]) * intercept[:, None]
            return block - np.outer(intercept, intercept @ block / (intercept @ intercept))

        factors, sizes, _ = np.linalg.svd(
            centred(slice(0, None, self.stride)) @ self.axes, full_matrices=False
        )
        damping = 1 - sizes[-1] / (sizes + 1e-100)

        def noise(columns: slice) -> Floats:
            block, observed = centred(columns), ~np.isnan(rows[:, columns])
            block -= factors * damping @ (factors.T @ block)
            block *= observed
            kurtosis = _kurtosis(block) * observed.mean(axis=0) - 3
            return np.array(
                [kurtosis.clip(0), np.einsum("ij,ij->j", block[1:], block[:-1]) / _norms(block.T)]
            )

        return np.hstack(workers.map(noise, column_blocks(rows)))

    def residuals(self, rows: Floats) -> Floats:
        """Zero at the gaps."""
        rows = rows[:, :: self.stride]
        gaps = np.isnan(rows)
        residuals = np.where(gaps, 0, rows)
        residuals -= (residuals @ self.axes * self.damping) @ self.axes.T
        residuals[gaps] = 0
        return residuals

    def _mean_squares(self, rows: Floats) -> Floats:
        return _norms(self.residuals(rows)) / np.isfinite(rows[:, :: self.stride]).sum(axis=1).clip(1)


def zeroed(rows: Floats) -> Floats:
    """A copy with 0 at the gaps. nan_to_num would also look for infinities."""
    return np.where(np.isnan(rows), 0, rows)


def _kurtosis(rows: Floats) -> Floats:
    squares = rows * rows
    return len(rows) * (_norms(squares.T) / _norms(rows.T)) / _norms(rows.T)


def _norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows) + 1e-100

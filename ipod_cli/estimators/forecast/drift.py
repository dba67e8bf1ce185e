"""Betas and correlations that drift: the recent rows get a share in the matrix.

A row's products xx′ are a noisy reading of that day's covariance. How alike two rows' products are, at each
lag, gives the best linear forecast of the next from the window's mean and a moving average, as in kriging.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import toeplitz

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.forecast.ewma import HORIZON, MARKET_CAP, pretest_share
from ipod_cli.estimators.forecast.volatility import Devolatilised, Volatility
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.estimators.sample.dependence import PAIRED_ROWS
from ipod_cli.linalg.components import project
from ipod_cli.linalg.dense import principal_root
from ipod_cli.linalg.mixing import Mixing
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_HALF_LIFE = 60
_MOST_SHARE = 0.8
_LEAST_COVERED = 0.1


@dataclass(frozen=True)
class Drift:
    """A row is z = βf + e, for the market f = v′z of unit variance. Recent rows renew β, and then Σ."""

    axis: Floats
    caps: Floats
    market_spread: float
    betas: Floats
    information: Floats
    """What the window's mean row tells of each beta."""
    half_life: float
    beta_share: float
    residual_share: float

    @classmethod
    def learn(cls, devolatilised: Devolatilised, volatility: Volatility) -> Self:
        rows, volatility_ratios, axis = devolatilised.rows, devolatilised.volatility_ratios, volatility.axis
        caps = np.sqrt(MARKET_CAP) * np.nanstd(rows, axis=0)
        rows = rows.clip(-caps, caps)
        market = project(rows, axis)[0][:, 0]
        spread = float(np.sqrt(np.mean(market**2)))
        market /= spread
        betas = market @ np.nan_to_num(rows) / (market**2 @ ~np.isnan(rows))
        market, half_life = market[-PAIRED_ROWS:], min(_HALF_LIFE, len(rows) / 4)
        residuals = np.nan_to_num(rows[-PAIRED_ROWS:] - np.outer(market, betas), copy=False)
        markets, rest = np.outer(market, market), residuals @ residuals.T
        blocks = markets * (markets + 2 * rest), rest**2
        shares, evidence = np.transpose([_recent_share(block, half_life) for block in blocks])
        # Where volatilities move, so do betas. Elsewhere drift must prove itself, in the better of two tries.
        shares = (shares * (volatility.moves or pretest_share(evidence.max() - 2))).tolist()
        information = np.einsum("ij,ij->j", volatility_ratios, volatility_ratios) / len(volatility_ratios)
        return cls(axis, caps, spread, betas, information, half_life, *shares)

    def new_betas(self, devolatilised: Devolatilised) -> Mixing:
        """It gives rows like the window's the recent rows' share in the betas."""
        weights, share = self._weights(len(devolatilised.rows)), self.beta_share
        rows = devolatilised.rows[-len(weights) :].clip(-self.caps, self.caps)
        market, seen = project(rows, self.axis)[0][:, 0] / self.market_spread, ~np.isnan(rows)
        residuals = np.where(seen, rows - np.outer(market, self.betas), 0)

        # It is betas that last, not correlations. So turbulent days tell most about them, and feel them most.
        volatility_ratios = devolatilised.volatility_ratios[-len(rows) - 1 :]
        drivers = market[:, None] * volatility_ratios[:-1] * seen
        information = (1 - share) * self.information + share * weights @ drivers**2
        change = share * weights @ (drivers * residuals) / information * volatility_ratios[-1]
        variance = 1 + share * (weights @ market**2 - 1)
        moved = np.sqrt(variance) * (self.betas + change) - self.betas
        return Mixing(np.ones(len(moved)), moved[:, None], self.axis / self.market_spread)

    def with_recent_rows(
        self, precision: Precision, rows: Floats, model: Precision
    ) -> tuple[Precision, float]:
        """(1 − share)·Σ + share·S, for the moving average S of these rows' products.

        `model` fills their gaps. Also returns the factor by which S's noise lengthens a new row's distance.
        """
        if not (share := self.residual_share):
            return precision, 1.0
        weights = self._weights(len(rows))
        rows, p = rows[-len(weights) :], rows.shape[1]
        covered = (weights @ ~np.isnan(rows)).clip(_LEAST_COVERED)
        rows = with_gaps_filled(rows, np.zeros(p), model)
        # A filled cell has no error given the rest of its row, so the observed cells' errors make up for it.
        rows = rows + (rows @ model) / model.diagonal() * (covered**-0.5 - 1)
        units = np.sqrt(model.diagonal())
        root = principal_root(rows * units * np.sqrt(share * weights)[:, None], Workers())[1] / units[:, None]
        precision = precision.scaled(np.full(p, (1 - share) ** -0.5)).with_factors(root)
        absorbed = np.sum(1 + precision.weights[-root.shape[1] :])
        return precision, (1 - absorbed / p) / (1 - share)

    def _weights(self, n: int) -> Floats:
        """Of the last few half-lives' rows, the latest last."""
        return _recent_weights(min(n, round(4 * self.half_life)), self.half_life)[::-1]


def _recent_weights(n: int, half_life: float) -> Floats:
    """The latest row first."""
    weights = 0.5 ** (np.arange(n) / half_life)
    return weights / weights.sum()


def _recent_share(inner_products: Floats, half_life: float) -> tuple[float, float]:
    """The moving average's weight and its evidence in standard errors, from the readings' inner products."""
    n = len(inner_products)
    means = (inner_products.sum(axis=1) - inner_products.diagonal()) / (n - 1)
    inner_products = inner_products - means - means[:, None] + means.mean()
    lags, contrast = toeplitz(np.arange(n)), _recent_weights(n, half_life) - 1 / n
    ahead = np.add.outer(np.arange(n), np.arange(1, HORIZON + 1))
    # Few pairs of rows lie very far apart, so these share one lag.
    lags, ahead = lags.clip(max=(far := 2 * n // 3)), ahead.clip(max=far)

    def by_lag(which: Indices, values: Floats) -> Floats:
        return np.bincount(which.ravel(), np.broadcast_to(values, which.shape).ravel(), far + 1).astype(float)

    pairs = by_lag(lags, np.ones(1))
    covariances = by_lag(lags, inner_products) / pairs
    # What moving weight from the window to the average gains at first, as a sum over the lags.
    gradients = by_lag(ahead, contrast[:, None]) / HORIZON - by_lag(lags, contrast[:, None]) / n
    gain, cost = gradients @ covariances, contrast @ covariances[lags] @ contrast
    error = np.sqrt(2 * np.sum((gradients / pairs)[1:] ** 2 * by_lag(lags, inner_products**2)[1:]))
    return float(np.clip(gain / (cost + 1e-100), 0, _MOST_SHARE)), gain / (error + 1e-100)

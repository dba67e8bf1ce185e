"""Volatilities that move: the market's, the residuals' common and own ones, and the next few factors'."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.forecast.ewma import MARKET_CAP, EwmaMixture
from ipod_cli.linalg.components import leading_axes, project
from ipod_cli.linalg.mixing import Mixing

_FURTHER_FACTORS, _VARIABLES_PER_FACTOR = 4, 6
_JOINT_VARIABLES, _ROWS_PER_VARIABLE = 100, 10


@dataclass(frozen=True)
class Devolatilised:
    """Rows divided by their volatilities, each as forecast from the rows before it."""

    rows: Floats
    mixing: Mixing
    """It will devolatilise the next row, or the mean one of a horizon."""
    volatility_ratios: Floats
    """σ_f/σ_e for each cell, and for those of the next row: the factor on a beta in these rows."""


@dataclass(frozen=True)
class Volatility:
    """A standardised row is vf + e, for the market f. Devolatilised, it is vf/σ_f + e/σ_e, with that day's σ.

    The next few components are then devolatilised in turn. Taken out sooner, they would carry off a part of
    their largest variables' own volatility.
    """

    mean: Floats
    unit: Floats
    axis: Floats
    """v, a column of unit length that points the way most variables move."""
    residual_variances: Floats
    market: EwmaMixture
    common: EwmaMixture
    own: EwmaMixture
    total: EwmaMixture
    """Of the whole variables."""
    further_axes: Floats | None = None
    further: EwmaMixture | None = None

    @classmethod
    def learn(cls, values: Floats) -> Self:
        mean, unit = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        rows = (values - mean) / unit
        axis = leading_axes(rows, 1)[0]
        axis *= np.copysign(1, axis.sum())
        market, squares = project(rows, axis)
        squares **= 2
        variances, falls = np.nanmean(squares, axis=0) + 1e-12, market[:, 0] < 0
        squares /= variances
        common = EwmaMixture.learn(sizes := _row_sizes(squares), MARKET_CAP, falls)
        squares /= common.levels(sizes, falls)[:-1]
        mixtures = EwmaMixture.learn(market**2, MARKET_CAP, falls), common, EwmaMixture.learn(squares)
        total = EwmaMixture.learn(rows**2, MARKET_CAP)
        volatility = cls(mean, unit, axis, variances, *mixtures, total)
        if not volatility.own.weights.any():
            return volatility._with_further_factors(values)
        without_own = replace(volatility, own=replace(volatility.own, weights=0 * volatility.own.weights))
        likelier = min(volatility, without_own, key=lambda each: each._joint_loss(values))
        return likelier._with_further_factors(values)

    def _joint_loss(self, values: Floats) -> float:
        """The Gaussian loss of the variables that follow the market most closely, with a free covariance.

        Where these are nearly collinear, as yields are, their own volatilities would break their relations.
        """
        closest = np.argsort(self.residual_variances)[
            : min(len(values) // _ROWS_PER_VARIABLE, _JOINT_VARIABLES)
        ]
        devolatilised = self.devolatilised(values)
        rows = np.nan_to_num(devolatilised.rows[:, closest])
        log_det = np.linalg.slogdet(rows.T @ rows / len(rows) + 1e-10 * np.eye(len(closest)))[1]
        # The Jacobian, but for the market's part, which does not depend on the own volatilities.
        logs = np.log(devolatilised.volatility_ratios[:-1, closest]).mean(axis=0)
        return log_det - 2 * logs @ (1 - self.axis[closest, 0] ** 2)

    def _with_further_factors(self, values: Floats) -> Self:
        if not (count := min(min(values.shape) // _VARIABLES_PER_FACTOR, _FURTHER_FACTORS)):
            return self
        residuals = project(self.devolatilised(values).rows, self.axis)[1]
        axes = leading_axes(residuals, count)[0]
        return replace(self, further_axes=axes, further=EwmaMixture.learn(project(residuals, axes)[0] ** 2))

    @property
    def moves(self) -> bool:
        """Whether the market's volatility moves, and the variables' too."""
        variables = self.common, self.own, self.total
        return bool(self.market.weights.any() and any(each.weights.any() for each in variables))

    def rescaled(self, values: Floats, horizon: int) -> Floats:
        """The deviations, each taken from its variable's volatility on that day to the forecast one."""
        rows = (values - self.mean) / self.unit
        spreads, cap = np.sqrt(self.total.levels(rows**2, None, horizon)), np.sqrt(MARKET_CAP)
        return (rows / spreads[:-1]).clip(-cap, cap) * spreads[-1] * self.unit

    def devolatilised(self, values: Floats, horizon: int = 1) -> Devolatilised:
        market, rows = project((values - self.mean) / self.unit, self.axis)
        squares, falls = rows**2 / self.residual_variances, market[:, 0] < 0
        common = self.common.levels(_row_sizes(squares), falls, horizon)
        squares /= common[:-1]
        damping = (common * self.own.levels(squares, None, horizon)) ** -0.5
        market_damping = self.market.levels(market**2, falls, horizon) ** -0.5
        rows *= damping[:-1]
        rows += market * market_damping[:-1] @ self.axis.T
        left = self.axis * (market_damping[-1] - damping[-1, :, None])
        mixing = Mixing(damping[-1] / self.unit, left, self.axis / self.unit[:, None])
        if self.further and (axes := self.further_axes) is not None:
            scores = project(project(rows, self.axis)[1], axes)[0]
            changes = self.further.levels(scores**2, None, horizon) ** -0.5 - 1
            rows += scores * changes[:-1] @ axes.T
            mixing = Mixing(np.ones(len(axes)), axes * changes[-1], axes).after(mixing)
        damping /= market_damping
        return Devolatilised(rows, mixing, damping)


def _row_sizes(squares: Floats) -> Floats:
    """Each row's mean square, as a column. Cells are capped, the second time by their own row's level."""
    counts = np.isfinite(squares).sum(axis=1, keepdims=True)
    sizes = np.ones(counts.shape)
    for _ in range(2):
        capped = np.minimum(squares, MARKET_CAP * sizes.clip(1))
        sizes = np.nansum(capped, axis=1, keepdims=True) / np.where(counts, counts, np.nan)
    return sizes

"""Devolatilise the rows, fit them, and give the fit the next row's volatilities and betas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Covariates, Fit, Observations
from ipod_cli.estimators.forecast.drift import Drift
from ipod_cli.estimators.forecast.ewma import MARKET_CAP, EwmaMixture
from ipod_cli.estimators.forecast.volatility import Devolatilised, Volatility
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.mixing import Mixing
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_KEPT_ROWS = 2000
"""Some fifteen of the longest half-lives."""


@dataclass(frozen=True)
class Forecaster:
    """What was learnt from one window. It can follow the rows that come after, and learns no more."""

    fit: Fit
    """For the row after the window."""
    _base: Precision
    _volatility: Volatility
    _drift: Drift
    _window: Floats

    @classmethod
    def learn(
        cls, observations: Observations, estimate: Callable[[Observations], Fit], workers: Workers
    ) -> Self:
        values = observations.values
        with workers.stage("following the volatilities"):
            volatility = Volatility.learn(values)
            devolatilised = volatility.devolatilised(values)
            drift, rows = Drift.learn(devolatilised, volatility), devolatilised.rows
            covariates = observations.covariates and _next_covariates(observations.covariates)
            mixed = covariates and replace(covariates, loadings=devolatilised.mixing @ covariates.loadings)
            direction = (devolatilised.mixing @ np.ones((observations.p, 1)))[:, 0]
        base = estimate(replace(observations, values=rows, covariates=mixed, direction=direction))
        with workers.stage("forecasting"):
            precision, mixing, stretch = _next_row(base.precision, drift, devolatilised)
            model = Model(base.loadings, base.residual_precision).divided_by(mixing.scale)
            model = replace(model, loadings=mixing.inverse() @ base.loadings)
            assert base.calibration is not None
            fit = replace(
                base,
                precision=precision,
                residual_precision=model.residual,
                loadings=model.loadings,
                mean=volatility.mean,
                scale=base.scale / np.nanstd(rows, axis=0) * volatility.unit,
                scores=model.scores(
                    with_gaps_filled(values, volatility.mean, model.precision), volatility.mean, workers
                ),
                covariates=covariates,
                calibration=replace(base.calibration, level=base.calibration.level * stretch),
                details=base.details | _details(volatility, drift),
            )
        return cls(fit, base.precision, volatility, drift, values[-_KEPT_ROWS:])

    def after(self, later: Floats) -> Precision:
        """Ω for the row that follows these further rows."""
        rows = np.vstack([self._window, later])[-_KEPT_ROWS:]
        return _next_row(self._base, self._drift, self._volatility.devolatilised(rows))[0]


def _next_row(base: Precision, drift: Drift, devolatilised: Devolatilised) -> tuple[Precision, Mixing, float]:
    """Its precision matrix, the map from it to a row like those that were fitted, and the drift's stretch."""
    renewed = drift.renewed(base, devolatilised)
    mixing = renewed.mixing.inverse().after(devolatilised.mixing)
    return mixing.pulled_back(renewed.precision), mixing, renewed.stretch


def _next_covariates(covariates: Covariates) -> Covariates:
    """Known drivers have moving volatilities too. The effects of categories stay as they are."""
    if covariates.scores is None or not (q := covariates.scores.shape[1]):
        return covariates
    spreads = np.ones(covariates.loadings.shape[1])
    squares = covariates.scores**2
    spreads[:q] = np.sqrt(EwmaMixture.learn(squares, MARKET_CAP).levels(squares)[-1])
    return replace(covariates, loadings=covariates.loadings * spreads)


def _details(volatility: Volatility, drift: Drift) -> dict[str, float]:
    mixtures = {
        "market": volatility.market,
        "factor": volatility.further,
        "common": volatility.common,
        "own": volatility.own,
    }
    shares = {
        f"{name}_volatility_share": float(each.weights.sum()) if each else 0.0
        for name, each in mixtures.items()
    }
    return shares | {
        "recent_beta_share": drift.beta_share,
        "recent_residual_share": drift.residual_share,
    }

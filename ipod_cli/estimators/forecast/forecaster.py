"""Devolatilise the rows, fit them, and give the fit the next row's volatilities and betas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.estimators.fit import Covariates, Fit, Observations
from ipod_cli.estimators.forecast.drift import Drift
from ipod_cli.estimators.forecast.ewma import MARKET_CAP, EwmaMixture
from ipod_cli.estimators.forecast.volatility import Volatility
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.estimators.search import Model
from ipod_cli.runtime.workers import Workers

_HISTORY = 2000
"""The most past rows that are kept for the tails."""


@dataclass(frozen=True)
class Forecaster:
    """What was learnt from one window. It can forecast from a later window too, and learns no more."""

    _base: Fit
    """Of the devolatilised rows, but with the observations' own mean and scale."""
    _volatility: Volatility
    _drift: Drift

    @classmethod
    def learn(
        cls, observations: Observations, estimate: Callable[[Observations], Fit], workers: Workers
    ) -> Self:
        values, covariates = observations.values, observations.covariates
        with workers.stage("following the volatilities"):
            volatility = Volatility.learn(values)
            devolatilised = volatility.devolatilised(values)
            drift, rows = Drift.learn(devolatilised, volatility), devolatilised.rows
            if covariates:
                covariates = _next_covariates(covariates, 1)
                covariates = replace(covariates, loadings=devolatilised.mixing @ covariates.loadings)
            direction = (devolatilised.mixing @ np.ones((observations.p, 1)))[:, 0]
        base = estimate(replace(observations, values=rows, covariates=covariates, direction=direction))
        base = replace(
            base,
            mean=volatility.mean,
            scale=base.scale / np.nanstd(rows, axis=0) * volatility.unit,
            details=base.details | _details(volatility, drift),
        )
        return cls(base, volatility, drift)

    def after(self, observations: Observations, workers: Workers, horizon: int = 1) -> Fit:
        """The fit for the row that follows these, or for the mean one of the next few."""
        base, values = self._base, observations.values
        devolatilised = self._volatility.devolatilised(values, horizon)
        mixing = self._drift.new_betas(devolatilised).inverse().after(devolatilised.mixing)
        fitted = Model(base.loadings, base.residual_precision)
        model = replace(fitted.divided_by(mixing.scale), loadings=mixing.inverse() @ base.loadings)
        precision, stretch = self._drift.with_recent_rows(
            mixing.pulled_back(base.precision), self._volatility.rescaled(values, horizon), model.precision
        )
        past = with_gaps_filled(devolatilised.rows[-_HISTORY:], np.zeros(observations.p), fitted.precision)
        history = (devolatilised.mixing.inverse() @ past.T).T
        covariates = observations.covariates and _next_covariates(observations.covariates, horizon)
        if covariates and covariates.scores is not None:
            history += covariates.effects(covariates.scores[-_HISTORY:])
        principal = base.principal_factors
        assert base.calibration is not None
        return replace(
            base,
            precision=precision,
            residual_precision=model.residual,
            loadings=model.loadings,
            scores=model.scores(with_gaps_filled(values, base.mean, model.precision), base.mean, workers),
            covariates=covariates,
            calibration=base.calibration.raised(stretch),
            principal_factors=principal and replace(principal, portfolios=mixing.T @ principal.portfolios),
            history=history,
        )


def _next_covariates(covariates: Covariates, horizon: int) -> Covariates:
    """Known drivers have moving volatilities too. The effects of categories stay as they are."""
    if covariates.scores is None or not (q := covariates.scores.shape[1]):
        return covariates
    squares = covariates.scores**2
    spreads = np.sqrt(EwmaMixture.learn(squares, MARKET_CAP).levels(squares, None, horizon))
    loadings = covariates.loadings.copy()
    loadings[:, :q] *= spreads[-1]
    return replace(covariates, loadings=loadings, scores=covariates.scores / spreads[:-1])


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

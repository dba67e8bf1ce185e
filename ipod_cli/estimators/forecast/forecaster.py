"""Steady the rows, fit them, and give the fit the next row's volatilities and betas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Covariates, Fit, Observations
from ipod_cli.estimators.forecast.drift import Drift
from ipod_cli.estimators.forecast.memory import MARKET_CAP, Memory
from ipod_cli.estimators.forecast.volatility import Steadied, Volatility
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.mixing import Mixing
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_REMEMBERED_ROWS = 2000
"""Some fifteen of the longest half-lives."""


@dataclass(frozen=True)
class Forecaster:
    """What was learnt from one window. It can follow the rows that come after, and learns no more."""

    fit: Fit
    """For the row after the window."""
    _steady: Precision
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
            steadied = volatility.steadied(values)
            drift, rows = Drift.learn(steadied, volatility), steadied.rows
            budget = (steadied.mixing @ np.ones((observations.p, 1)))[:, 0]
            covariates = observations.covariates and _next_covariates(observations.covariates)
            mixed = covariates and replace(covariates, loadings=steadied.mixing @ covariates.loadings)
        steady = estimate(replace(observations, values=rows, budget=budget, covariates=mixed))
        with workers.stage("forecasting"):
            precision, mixing, stretch = _next_row(steady.precision, drift, steadied)
            model = Model(steady.loadings, steady.residual_precision).divided_by(mixing.scale)
            model = replace(model, loadings=mixing.inverse() @ steady.loadings)
            assert steady.prospects is not None
            fit = replace(
                steady,
                precision=precision,
                residual_precision=model.residual,
                loadings=model.loadings,
                mean=volatility.mean,
                scale=steady.scale / np.nanstd(rows, axis=0) * volatility.unit,
                scores=model.scores(_completed(values, volatility.mean, model), volatility.mean, workers),
                covariates=covariates,
                prospects=replace(steady.prospects, level=steady.prospects.level * stretch),
                details=steady.details | _details(volatility, drift),
            )
        return cls(fit, steady.precision, volatility, drift, values[-_REMEMBERED_ROWS:])

    def after(self, later: Floats) -> Precision:
        """Ω for the row that follows these further rows."""
        rows = np.vstack([self._window, later])[-_REMEMBERED_ROWS:]
        return _next_row(self._steady, self._drift, self._volatility.steadied(rows))[0]


def _next_row(steady: Precision, drift: Drift, steadied: Steadied) -> tuple[Precision, Mixing, float]:
    """Its precision matrix, the map from it to a row like those that were fitted, and the drift's stretch."""
    renewed = drift.renewed(steady, steadied)
    mixing = renewed.mixing.inverse().after(steadied.mixing)
    return mixing.pulled_back(renewed.precision), mixing, renewed.stretch


def _completed(values: Floats, mean: Floats, model: Model) -> Floats:
    if not np.isnan(values.sum()):
        return values
    return Filler(mean, model.precision).means(Rows.of(values))


def _next_covariates(covariates: Covariates) -> Covariates:
    """Known drivers have moving volatilities too. The effects of categories stay as they are."""
    if covariates.scores is None or not (q := covariates.scores.shape[1]):
        return covariates
    spreads = np.ones(covariates.loadings.shape[1])
    squares = covariates.scores**2
    spreads[:q] = np.sqrt(Memory.learn(squares, MARKET_CAP).levels(squares)[-1])
    return replace(covariates, loadings=covariates.loadings * spreads)


def _details(volatility: Volatility, drift: Drift) -> dict[str, float]:
    memories = {
        "market": volatility.market,
        "factor": volatility.further,
        "common": volatility.common,
        "own": volatility.own,
    }
    shares = {
        f"{name}_volatility_share": float(each.weights.sum()) if each else 0.0
        for name, each in memories.items()
    }
    return shares | {
        "recent_beta_share": drift.beta_share,
        "recent_residual_share": drift.residual_share,
    }

"""Fit the autoregression and the model of its innovations in turn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.fit import Fit, Lags, Observations, PairTests
from ipod_cli.estimators.lags.autoregression import Autoregression
from ipod_cli.estimators.lags.regression import Regression
from ipod_cli.estimators.lags.selection import Links
from ipod_cli.estimators.lags.series import Series
from ipod_cli.estimators.lags.tests import tested
from ipod_cli.estimators.pipeline import choose_factors, search_under
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.standardisation import Standardisation
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.workers import Workers

_ROUNDS = (False, False), (False, False, True)
"""Whether each round of choosing links is final: under a model of the rows, then of their innovations."""


def fit_with_lags(
    observations: Observations, estimator: Callable[[Observations], Fit], options: Options, workers: Workers
) -> tuple[Fit, Indices]:
    """The estimator's fit of the innovations, with the lags; and the rows that have innovations."""
    series = Series.of(observations, options.lags, workers)
    links, autoregression, model, independence = choose_lags(series, options, workers)
    standardisation = series.standardisation
    with workers.stage("testing lagged links"):
        regression = Regression.of(series, autoregression, model, workers)
        tests = tested(links, regression, series.kept_panel, independence, options.fdr)
        innovations = series.innovations(autoregression, model.precision)
    values = standardisation.restored(innovations.values)
    fit = estimator(replace(innovations, values=values, covariates=observations.covariates))
    assert links.certificate and fit.calibration
    # With d coefficients, these rows' errors are too small by a share d/n, and new rows' as much too large.
    optimism = 1 + 2 * (links.degrees_of_freedom + autoregression.on_scores.shape[1]) / regression.n
    calibration = fit.calibration.raised(optimism)
    lags = _restored(autoregression, tests, standardisation)
    certificate = links.certificate.worst(fit.certificate)
    return replace(fit, lags=lags, certificate=certificate, calibration=calibration), series.kept


def choose_lags(
    series: Series, options: Options, workers: Workers
) -> tuple[Links, Autoregression, Model, float]:
    """In standard form: the links, their filter, a model of its innovations, and what a row is worth."""
    n, p = series.deviations.shape
    links, precision = Links.own(p, series.lags, n), Precision.identity(p)
    autoregression = Autoregression(csr_array((p, p * series.lags)), *np.empty((3, p, 0)))
    for rounds in _ROUNDS:
        with workers.stage("choosing lagged links"), series.standardisation.naming_errors():
            model, independence = _rough_model(
                series.innovations(autoregression, precision), options, workers
            )
            autoregression = Autoregression.under(autoregression.coefficients, model.loadings, model.residual)
            for final in rounds:
                regression = Regression.of(series, autoregression, model, workers)
                rows = regression.n * independence / regression.heteroscedasticity
                links = links.reselected(regression.correlation, rows, final, workers)
                autoregression = replace(autoregression, coefficients=regression.coefficients(links.sets))
            autoregression = series.with_slopes_on_scores(autoregression, precision := model.precision)
    return links, autoregression, model, independence


def _rough_model(innovations: Observations, options: Options, workers: Workers) -> tuple[Model, float]:
    """B and Ωε; and what a row is worth."""
    with Problem.of(innovations, replace(options, standardize=True), workers) as problem:
        problem, factors = choose_factors(problem)
        model = search_under(factors.k, problem, factors, problem.nodewise).definite_model(workers)
        return problem.restored_model(model), problem.sample.rows.independence


def _restored(standard: Autoregression, tests: PairTests, standardisation: Standardisation) -> Lags:
    """In the observations' units and order."""
    order, unit = standardisation.order, standardisation.unit
    sources = np.add.outer(len(order) * np.arange(standard.lags), order).ravel()
    units = np.tile(unit, standard.lags)
    (i, j), values = standard.coefficients.tocoo().coords, standard.coefficients.data

    def by_variable(matrix: Floats, power: int) -> Floats:
        return (matrix * unit[:, None] ** power)[np.argsort(order)]

    autoregression = Autoregression(
        csr_array((values * unit[i] / units[j], (order[i], sources[j])), shape=standard.coefficients.shape),
        by_variable(standard.on_scores, 1),
        by_variable(standard.loadings, 1),
        by_variable(standard.weights, -1),
    )
    tests = tests.scaled(unit[tests.target] / units[tests.source])
    tests = replace(tests, source=sources[tests.source], target=order[tests.target])
    return Lags(autoregression, tests, abs(unit)[np.argsort(order)])

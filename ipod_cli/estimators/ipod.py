"""IPOD: remove common factors, then estimate the residuals' precision matrix with CLIME."""

from dataclasses import replace

import numpy as np

from ipod_cli.estimators.edges.common_lambda import CommonLambda, best_lambda, bic
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.pipeline import choose_factors, refit_and_blend
from ipod_cli.estimators.plain import Inverter, held_out_loss, plain_fit
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.runtime.workers import Workers


def fit_ipod(observations: Observations, options: IpodOptions, workers: Workers) -> Fit:
    with Problem.of(observations, options, workers) as problem:
        k, search = choose_factors(problem, workers)
        select: Selector = problem.nodewise
        if options.gamma is not None:
            select = replace(problem.nodewise, gamma=options.gamma)
        if options.plain or options.lam or options.tune in ("bic", "cv"):
            select = clime = CommonLambda(
                options.lam or _tune(problem, k, options, workers), options.standardize
            )
        if not options.plain:
            return refit_and_blend("ipod", problem, k, search, select, observations, workers)

        with workers.stage("solving the columns"):
            covariance = problem.raw.without_components(k)
            residual, columns = clime.solve(covariance, workers)
        model = Model(covariance.loadings, residual)
        fit = plain_fit("ipod-plain", problem, model, clime.traced, observations, workers)
        return replace(fit, lambdas=np.full(covariance.p, clime.lam), certificate=columns.certificate)


def _tune(problem: Problem, k: int, options: IpodOptions, workers: Workers) -> float:
    first, p = CommonLambda(1.0, options.standardize, grown={}), problem.raw.p

    def inverter(lam: float) -> Inverter:
        clime = replace(first, lam=lam)
        return clime.traced if options.plain else clime.refitted

    with workers.stage("tuning λ"):
        if options.tune == "cv":
            loss = held_out_loss(problem, k, Precision.gaussian_loss, workers)
            return best_lambda(lambda lam: loss(inverter(lam)), p)
        covariance, n = problem.weighted.without_components(k), problem.weighted.n
        return best_lambda(lambda lam: bic(covariance, inverter(lam)(covariance, n, workers), n), p)

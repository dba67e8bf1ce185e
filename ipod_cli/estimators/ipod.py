"""IPOD: remove common factors, then estimate the residuals' precision matrix with CLIME."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Mask
from ipod_cli.estimators.edges.common_lambda import CommonLambda, best_lambda, bic
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.pipeline import choose_factors, fit_default
from ipod_cli.estimators.plain import Inverter, fit_plain, held_out_loss
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.runtime.workers import Workers


def fit_ipod(
    observations: Observations, options: IpodOptions, workers: Workers, paired: Mask | None = None
) -> Fit:
    with Problem.of(observations, options, workers) as problem:
        one_lambda = options.plain or options.lam or options.tune in ("bic", "cv")
        problem, factors = choose_factors(problem)
        if not one_lambda:
            nodewise = (
                problem.nodewise if options.gamma is None else replace(problem.nodewise, gamma=options.gamma)
            )
            return fit_default("ipod", problem, factors, nodewise, paired)
        clime = CommonLambda(options.lam or _tune(problem, factors.k, options, workers), options.standardize)
        if not options.plain:
            return fit_default("ipod", problem, factors, clime, paired)

        with workers.stage("solving the columns"):
            covariance = problem.raw.without_components(factors.k)
            residual, columns = clime.solve(covariance, workers)
        fit = fit_plain("ipod-plain", problem, Model(covariance.loadings, residual), clime.traced)
        return replace(fit, lambdas=np.full(covariance.p, clime.lam), certificate=columns.certificate)


def _tune(problem: Problem, k: int, options: IpodOptions, workers: Workers) -> float:
    first, p = CommonLambda(1.0, options.standardize, grown={}), problem.sample.p

    def inverter(lam: float) -> Inverter:
        clime = replace(first, lam=lam)
        return clime.traced if options.plain else clime.refitted

    with workers.stage("tuning λ"):
        if options.tune == "cv":
            loss = held_out_loss(problem, k, Precision.gaussian_loss)
            return best_lambda(lambda lam: loss(inverter(lam)), p)
        covariance, n = problem.sample.without_components(k), problem.sample.n
        return best_lambda(lambda lam: bic(covariance, inverter(lam)(covariance, n, workers), n), p)

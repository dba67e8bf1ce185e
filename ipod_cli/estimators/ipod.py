"""IPOD: remove common factors, then estimate the residuals' precision matrix with CLIME."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Mask
from ipod_cli.estimators.edges.common_lambda import CommonLambda, best_lambda, bic
from ipod_cli.estimators.factors.choice import FactorChoice
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.pipeline import choose_factors, fit_default
from ipod_cli.estimators.plain import Inverter, fit_plain, held_out_loss
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.runtime.workers import Workers


def fit_ipod(
    observations: Observations, options: IpodOptions, workers: Workers, paired: Mask | None = None
) -> Fit:
    with Problem.of(observations, options, workers) as problem:
        return solve_ipod(*choose_factors(problem), options, paired)


def solve_ipod(
    problem: Problem, factors: FactorChoice, options: IpodOptions, paired: Mask | None = None
) -> Fit:
    """Once K is known."""
    workers, k = problem.workers, factors.k
    if not (options.plain or options.lam or options.tune in ("bic", "cv")):
        nodewise = (
            problem.nodewise if options.gamma is None else replace(problem.nodewise, gamma=options.gamma)
        )
        return fit_default("ipod", problem, factors, nodewise, paired)
    covariance = problem.sample.without_components(k)
    clime = (
        CommonLambda(options.lam, options.standardize)
        if options.lam
        else _tuned(problem, covariance, options)
    )
    if not options.plain:
        return fit_default("ipod", problem, factors, replace(clime, traced_so_far=None), paired)

    with workers.stage("solving the columns"):
        residual, columns = clime.solve(covariance, workers)
    invert = replace(clime, traced_so_far=None).traced
    fit = fit_plain("ipod-plain", problem, Model(covariance.loadings, residual), invert)
    return replace(fit, lambdas=np.full(covariance.p, clime.lam), certificate=columns.certificate)


def _tuned(problem: Problem, covariance: Covariance, options: IpodOptions) -> CommonLambda:
    first, workers = CommonLambda(1.0, options.standardize, traced_so_far={}), problem.workers
    n, p = problem.sample.n, problem.sample.p

    def inverter(lam: float) -> Inverter:
        clime = replace(first, lam=lam)
        return clime.traced if options.plain else clime.refitted

    def by_bic(invert: Inverter) -> float | None:
        return bic(covariance, invert(covariance, n, workers), n)

    with workers.stage("tuning λ"):
        loss = (
            held_out_loss(problem, covariance.k, Precision.gaussian_loss) if options.tune == "cv" else by_bic
        )
        return replace(first, lam=best_lambda(lambda lam: loss(inverter(lam)), p, not options.plain))

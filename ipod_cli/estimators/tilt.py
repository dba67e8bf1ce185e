"""Pairwise tilting (Huang and Fryzlewicz), after common factors are removed as IPOD removes them."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.edges.pairwise import Tilted, null_threshold
from ipod_cli.estimators.factors.choice import FactorChoice
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.pipeline import choose_factors, fit_default
from ipod_cli.estimators.plain import fit_plain, held_out_loss
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import TiltOptions
from ipod_cli.runtime.workers import Workers

_MULTIPLES = (1.0, 0.4, 0.55, 0.7, 0.85, 1.25, 1.6, 2.2, 3.0)
"""Of the null threshold, for cross-validation. The first wins a tie."""


def fit_tilt(
    observations: Observations, options: TiltOptions, workers: Workers, paired: Mask | None = None
) -> Fit:
    with Problem.of(observations, options, workers) as problem:
        return solve_tilt(*choose_factors(problem), options, paired)


def solve_tilt(
    problem: Problem, factors: FactorChoice, options: TiltOptions, paired: Mask | None = None
) -> Fit:
    """Once K is known."""
    k, n, workers = factors.k, problem.sample.n, problem.workers
    threshold = None if isinstance(options.threshold, str) else options.threshold
    tilted = Tilted(options.type, threshold, options.max_controls, problem.noise)
    if options.threshold == "cv":
        tilted = _cross_validated(tilted, problem, k, workers)
    if options.plain:
        with workers.stage("tilting"):
            covariance = problem.raw.without_components(k)
            model = Model(covariance.loadings, tilted.raw(covariance, n, workers))
        fit = fit_plain("tilt-plain", problem, model, tilted.raw)
    else:
        fit = fit_default("tilt", problem, factors, tilted, paired)
    used = null_threshold(n, problem.sample.p) if tilted.threshold is None else tilted.threshold
    return replace(fit, details=fit.details | {"type": options.type, "threshold": used})


def _cross_validated(tilted: Tilted, problem: Problem, k: int, workers: Workers) -> Tilted:
    with workers.stage("tuning the threshold"):
        loss = held_out_loss(problem, k, _quadratic_loss)
        null, plain = null_threshold(problem.sample.n, problem.sample.p), problem.options.plain
        candidates = [replace(tilted, threshold=min(multiple * null, 1.0)) for multiple in _MULTIPLES]
        return min(candidates, key=lambda each: loss(each.raw if plain else each.refitted) or 0.0)


def _quadratic_loss(precision: Precision, deviations: Floats, count: int) -> float:
    """½ tr(ΩSΩ) − tr Ω. It is least at Σ⁻¹ and, unlike the likelihood, takes the indefinite raw estimates."""
    return float(np.sum((precision @ deviations.T) ** 2) / (2 * count) - precision.diagonal().sum())

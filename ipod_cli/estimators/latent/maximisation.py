"""EM on one graph. The M step is the default estimator's refit, on the expected rows."""

import numpy as np

from ipod_cli.estimators.factors.loadings import MOST_STEPS, reestimate_factors
from ipod_cli.estimators.latent.expectation import Expectation, Incomplete
from ipod_cli.estimators.latent.propagation import Imputation
from ipod_cli.estimators.latent.scoring import Parameters, Scoring
from ipod_cli.estimators.search import Model
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.acceleration import Anderson
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.runtime.workers import Workers

_PATIENCE = 5
"""EM gives up once this many passes have not halved its distance."""
TOLERANCE, LOOSE_TOLERANCE = 0.02, 0.1
"""On the mean square of the parameters' distances from their limit, in standard errors. The first is
the aim, and the second counts as converged."""
_EFFECT_SPREAD = 3
"""Of the prior of a category's effect, in residual standard deviations. It keeps an all-zero one finite."""


def likeliest_parameters(
    incomplete: Incomplete,
    refit: Refit,
    parameters: Parameters,
    imputation: Imputation,
    tolerance: float,
    workers: Workers,
) -> tuple[Parameters, Expectation, bool]:
    """With the expected rows under them, and whether they converged. `parameters` are on the refit's graph.

    Each step is lengthened to that of Fisher scoring, and then extrapolated by Anderson's method.
    """

    def expect(parameters: Parameters, start: Imputation) -> Expectation:
        return incomplete.expect(parameters.coefficients, parameters.model.precision, start, True, workers)

    anderson, distances, best = Anderson(), [np.inf] * _PATIENCE, (parameters, imputation)
    while True:
        expected = expect(parameters, imputation)
        following = _maximised(incomplete, refit, parameters, expected, workers)
        point, reached = parameters.flattened(refit), following.flattened(refit)
        scoring, step = Scoring.of(incomplete, parameters, expected), reached - point
        further = scoring.lengthening(point, step, following.model)
        distances.append(expected.rows.n * float(np.mean(((step + further) * scoring.weights) ** 2)))
        if distances[-1] < tolerance:
            return parameters, expected, True
        imputation = expected.imputation
        best = (parameters, imputation) if distances[-1] == min(distances) else best
        del expected
        if not min(distances) < min(distances[:-_PATIENCE]) / 2:
            return best[0], expect(*best), min(distances) < LOOSE_TOLERANCE
        aim = anderson.next_point(point, step + parameters.bounded(further, incomplete), scoring.weights)
        parameters = following.moved_to(reached + following.bounded(aim - reached, incomplete), refit)


def with_loadings_near(model: Model, covariance: Covariance, workers: Workers) -> Covariance:
    """S − BB′, for the likeliest loadings given the model's Ωε."""
    directions = covariance.root.T @ (model.precision @ model.loadings)
    return reestimate_factors(covariance.without_factors(directions, model.loadings), model.residual, workers)


def _maximised(
    incomplete: Incomplete, refit: Refit, parameters: Parameters, expected: Expectation, workers: Workers
) -> Parameters:
    # The rows are not divided by √n, so the model is multiplied by it.
    root, n = expected.rows.values.T, expected.rows.divisor
    before = parameters.model.divided_by(np.full(len(root), n**-0.5))
    squares = np.einsum("ij,ij->i", root, root) + expected.prior_squares
    covariance = with_loadings_near(before, Covariance.from_root(root, squares), workers)
    residual, _ = refit.by_likelihood(covariance, MOST_STEPS, workers, before.residual)
    # Extrapolation needs one rotation throughout, so the loadings are turned towards the old (Procrustes).
    left, _, right = np.linalg.svd(covariance.loadings.T @ (before.residual @ before.loadings))
    loadings = covariance.loadings @ (left @ right)
    if (depth := incomplete.evidence.depth) is not None and depth.all():
        # Depth would hide a shift of all the loadings, which could then drift.
        loadings -= np.outer(depth, (loadings / depth[:, None]).mean(axis=0))
    scale = np.sqrt(np.where(incomplete.has_fixed_variance, squares / incomplete.variances, n))
    coefficients = parameters.coefficients + expected.shifts
    if design := incomplete.design:
        missing = 1 - expected.reliabilities.mean(axis=1, keepdims=True)
        effects = coefficients[:, : len(design.sizes)]
        effects -= (
            missing * (effects - effects.mean(axis=1, keepdims=True)) / (_EFFECT_SPREAD**2 * design.sizes)
        )
    return Parameters(coefficients, Model(loadings, residual).divided_by(scale))

"""EM on one graph. The M step is the default estimator's refit, on the expected rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.factors.loadings import MOST_STEPS, reestimate_factors
from ipod_cli.estimators.latent.expectation import Expectation, Incomplete
from ipod_cli.estimators.latent.propagation import Imputation
from ipod_cli.estimators.sample.rows import AMPLE_ROWS
from ipod_cli.estimators.search import Model
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.acceleration import Anderson
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import scale_symmetric
from ipod_cli.runtime.workers import Workers

_PATIENCE = 5
"""EM gives up once this many passes have not halved its distance."""
TOLERANCE, LOOSE_TOLERANCE = 0.02, 0.1
"""On the mean square of the parameters' distances from their limit, in standard errors. The first is
the aim, and the second counts as converged."""
_EFFECT_SPREAD = 3
"""Of the prior of a category's effect, in residual standard deviations. It keeps an all-zero one finite."""
_LONGEST_MOVE = 0.5
"""Of any parameter, in standard errors from one complete row."""
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Parameters:
    coefficients: Floats
    """Variables × regressors."""
    model: Model

    def flattened(self) -> Floats:
        """The coefficients, the loadings, ln √ωⱼⱼ, and Ωε scaled to a unit diagonal."""
        roots = np.sqrt(self.model.residual.diagonal())
        links = scale_symmetric(self.model.residual, 1 / roots).data
        return np.concatenate([self.coefficients.ravel(), self.model.loadings.ravel(), np.log(roots), links])

    def shaped(self, flat: Floats) -> Self:
        """Others on the same graph."""
        shape, pattern = self.model.loadings.shape, self.model.residual
        cuts = np.cumsum([self.coefficients.size, self.model.loadings.size, shape[0]])
        coefficients, loadings, logs, links = np.split(flat, cuts)
        residual = scale_symmetric(csr_array((links, pattern.indices, pattern.indptr)), np.exp(logs))
        return type(self)(coefficients.reshape(shape[0], -1), Model(loadings.reshape(shape), residual))


def likeliest_parameters(
    incomplete: Incomplete,
    refit: Refit,
    parameters: Parameters,
    imputation: Imputation,
    tolerance: float,
    workers: Workers,
) -> tuple[Parameters, Expectation, bool]:
    """With the expected rows under them, and whether they converged. `parameters` are on the refit's graph.

    EM moves each parameter only by the share of its information that is observed. So steps are lengthened
    where that share is low, and then extrapolated.
    """

    def expect(parameters: Parameters, start: Imputation) -> Expectation:
        return incomplete.expect(parameters.coefficients, parameters.model.precision, start, True, workers)

    anderson, metric, distances, best = Anderson(), None, [np.inf] * _PATIENCE, (parameters, imputation)
    while True:
        expected = expect(parameters, imputation)
        following = _maximised(incomplete, refit, parameters, expected, workers)
        metric = metric or _Metric.of(incomplete, following, expected)
        step = following.flattened() - (point := parameters.flattened())
        distances.append(expected.rows.n * float(np.mean((step * metric.units) ** 2 / metric.shares)))
        if distances[-1] < tolerance:
            return parameters, expected, True
        imputation = expected.imputation
        best = (parameters, imputation) if distances[-1] == min(distances) else best
        del expected
        if not min(distances) < min(distances[:-_PATIENCE]) / 2:
            return best[0], expect(*best), min(distances) < LOOSE_TOLERANCE
        move = anderson.next_point(point, step * metric.gains, metric.units * np.sqrt(metric.shares)) - point
        move /= np.maximum(abs(move * metric.units) / _LONGEST_MOVE, 1)
        candidates = (parameters.shaped(point + share * move) for share in (1, 0.5, 0.25))
        parameters = next((each for each in candidates if refit.is_definite(each.model.residual)), following)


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


@dataclass(frozen=True)
class _Metric:
    """Rough figures for each of the flattened parameters."""

    units: Floats
    """The inverse of its standard error from one complete row."""
    shares: Floats
    """Of its information that is observed."""
    gains: Floats
    """What its steps are multiplied by. The variables that are best observed set the pace."""

    @classmethod
    def of(cls, incomplete: Incomplete, parameters: Parameters, expected: Expectation) -> Self:
        residual, k = parameters.model.residual, parameters.model.loadings.shape[1]
        cells = expected.reliabilities[:, :: -(-len(incomplete.clusters) // AMPLE_ROWS)].astype(float)
        single = expected.reliabilities.mean(axis=1, dtype=float).clip(_LEAST_SHARE)
        i, j = residual.tocoo().coords
        both = (Covariance.from_root(cells).entries(i, j) / cells.shape[1]).clip(_LEAST_SHARE)
        roots, sizes = np.sqrt(residual.diagonal()), np.sqrt((incomplete.regressors**2).mean(axis=0))
        # Each edge is listed twice.
        units = [
            np.outer(roots, sizes).ravel(),
            roots.repeat(k),
            np.full(len(roots), 2**0.5),
            np.full(len(i), 0.5**0.5),
        ]
        linear, best = np.append(single.repeat(len(sizes)), single.repeat(k)), np.quantile(single, 0.9)
        scales = np.where(~incomplete.has_fixed_variance, best**2 / both[i == j], 1)
        gains = np.concatenate([best / linear, scales, best**2 / both]).clip(1)
        return cls(np.concatenate(units), np.concatenate([linear, both[i == j], both]), gains)

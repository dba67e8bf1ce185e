"""Rivals with common factors and a diagonal or sparse residual covariance."""

from collections.abc import Callable
from functools import cache
from itertools import product

from scipy.sparse import diags_array

from ipod_cli.arrays import Floats
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.masks import THRESHOLDS, soft_threshold
from ipod_cli.evaluation.rivals.spectral import diagonal, factor_counts, principal_loadings
from ipod_cli.evaluation.rivals.tuning import held_out_losses, invert, second_moments, tune
from ipod_cli.linalg.precision import Precision


def strict_factor_model(rows: Floats, k: int | None) -> Estimate:
    """Maximum likelihood with independent residuals. Cross-validation picks K within the criteria's range."""

    counts = factor_counts(rows, k)
    grid = sorted({*counts, sum(counts) // len(counts)})

    def losses(training: Floats, held_out: Floats) -> list[float]:
        return [_factor_analysis(training, k).precision.gaussian_loss(held_out) for k in grid]

    return _factor_analysis(rows, grid[held_out_losses(losses, rows).argmin() if len(grid) > 1 else 0])


def _factor_analysis(rows: Floats, k: int) -> Estimate:
    from sklearn.decomposition import FactorAnalysis

    if k == 0:
        return diagonal(rows)
    model = FactorAnalysis(k).fit(rows)
    return Estimate.from_graph(diags_array(1 / model.noise_variance_, format="csr"), model.components_.T)


def poet(rows: Floats, k: int | None) -> Estimate:
    """Principal components, plus the rest of S thresholded (Fan, Liao and Mincheva 2013)."""
    counts = factor_counts(rows, k)

    def candidates(rows: Floats) -> Callable[[tuple[int, float]], Floats]:
        covariance, loadings = second_moments(rows), principal_loadings(rows, max(counts))
        common = cache(lambda k: loadings[:, :k] @ loadings[:, :k].T)

        def estimate(setting: tuple[int, float]) -> Floats:
            k, threshold = setting
            return invert(common(k) + soft_threshold(covariance - common(k), threshold))

        return estimate

    precision, (k, threshold) = tune(candidates, list(product(counts, THRESHOLDS)), rows)
    loadings = principal_loadings(rows, k)
    return Estimate(Precision.from_matrix(precision), {"threshold": threshold}, loadings=loadings)

"""Rivals that shrink or zero entries by their size or their distance from the diagonal."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve, toeplitz
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.spectral import factor_counts, principal_loadings
from ipod_cli.evaluation.rivals.tuning import invert, second_moments, tune
from ipod_cli.linalg.precision import Precision

THRESHOLDS = np.geomspace(1, 0.01, 16).tolist()


def soft_threshold(covariance: Floats, threshold: float) -> Floats:
    """Move each correlation towards zero by `threshold` (Rothman, Levina and Zhu 2009)."""
    deviations = np.sqrt(covariance.diagonal().clip(0))
    limits = threshold * np.outer(deviations, deviations)
    np.fill_diagonal(limits, 0)
    return covariance - covariance.clip(-limits, limits)


def poet(rows: Floats, k: int | None) -> Estimate:
    """Principal components, plus the rest of S thresholded (Fan, Liao and Mincheva 2013).

    With K = 0 it is plain thresholding.
    """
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


def tapering(rows: Floats) -> Estimate:
    """Weigh the covariance at lag d by min(1, 2 − 2d/width), down to zero (Cai, Zhang and Zhou 2010)."""

    def candidates(rows: Floats) -> Callable[[int], Floats]:
        covariance, lags = second_moments(rows), np.arange(rows.shape[1])
        return lambda width: invert(covariance * toeplitz(np.clip(2 - 2 * lags / width, 0, 1)))

    precision, width = tune(candidates, _widths(2 * rows.shape[1]), rows)
    return Estimate(Precision.from_matrix(precision), {"width": width})


def banding(rows: Floats) -> Estimate:
    """Regress each variable on those just before it, which bands Ω (Bickel and Levina 2008)."""

    def candidates(rows: Floats) -> Callable[[int], Floats]:
        covariance = second_moments(rows)
        return lambda width: _banded_precision(covariance, width)

    n, p = rows.shape
    precision, width = tune(candidates, [0, *_widths(min(p - 1, n // 4, 100))], rows)
    return Estimate.from_graph(csr_array(precision), width=width)


def _banded_precision(covariance: Floats, width: int) -> Floats:
    precision = np.zeros_like(covariance)
    for j in range(len(covariance)):
        window = slice(max(0, j - width), j + 1)
        block = covariance[window, window]
        # The last column of the block's inverse is (−β, 1)/σ² for the regression of j on the rest.
        column = cho_solve(cho_factor(block), np.eye(len(block))[-1])
        precision[window, window] += np.outer(column, column) / column[-1]
    return precision


def _widths(widest: int) -> list[int]:
    return sorted({round(width) for width in np.geomspace(1, max(1, widest), 16)})

"""Principal components as factors, the first step of POET and of the factor graphical lasso."""

import numpy as np

from ipod_cli.arrays import Floats


def principal_loadings(rows: Floats, k: int) -> Floats:
    """B with BB′ = Σⱼ≤K μⱼξⱼξⱼ′."""
    _, singular, vectors = np.linalg.svd(rows, full_matrices=False)
    return vectors[:k].T * singular[:k] / np.sqrt(len(rows))


def residual_correlation(rows: Floats, loadings: Floats) -> tuple[Floats, Floats]:
    """S − BB′ rescaled to a unit diagonal, and the residuals' standard deviations."""
    covariance = rows.T @ rows / len(rows) - loadings @ loadings.T
    deviations = np.sqrt(covariance.diagonal())
    return covariance / np.outer(deviations, deviations), deviations


def factor_counts(rows: Floats) -> list[int]:
    """K by the eigenvalue ratio."""
    n, p = rows.shape
    m = min(n - 1, p)
    mu = np.linalg.svd(rows, compute_uv=False)[:m] ** 2
    top = min((mu > mu.mean()).sum(), m // 5, 50)
    mu = np.r_[mu.sum() / np.log(m), mu]
    return [int(np.argmax(mu[: top + 1] / mu[1 : top + 2]))]

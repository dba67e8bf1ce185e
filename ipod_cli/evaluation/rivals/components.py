"""Principal components, which most rivals start from."""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError


def spectrum(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of S that are not zero, largest first, and their eigenvectors as columns."""
    n, p = rows.shape
    values, vectors = np.linalg.eigh((rows.T @ rows if p <= n else rows @ rows.T) / n)
    kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, vectors if p <= n else rows.T @ vectors / np.sqrt(n * values)


def principal_loadings(rows: Floats, k: int) -> Floats:
    """B with BB′ = Σⱼ≤K μⱼξⱼξⱼ′."""
    values, vectors = spectrum(rows)
    return vectors[:, :k] * np.sqrt(values[:k])


def residual_correlation(rows: Floats, loadings: Floats) -> tuple[Floats, Floats]:
    """S − BB′ rescaled to a unit diagonal, and the residuals' standard deviations."""
    covariance = rows.T @ rows / len(rows) - loadings @ loadings.T
    deviations = np.sqrt(covariance.diagonal())
    return covariance / np.outer(deviations, deviations), deviations


def factor_counts(rows: Floats, k: int | None = None) -> list[int]:
    """The values of K worth trying: a given one, or the eigenvalue ratio's and then Bai and Ng's IC2."""
    n, p = rows.shape
    if k is not None:
        if k >= min(p, n - 2):
            raise InputError(f"--k must be under {min(p, n - 2)} for {n:,} rows of {p:,} variables")
        return [k]
    m = min(n - 1, p)
    mu = spectrum(rows)[0]
    top = min((mu > mu.mean()).sum(), m // 5, 50)
    left = mu[::-1].cumsum()[::-1][: top + 1]
    ic = int(np.argmin(np.log(left) + np.arange(top + 1) * (n + p) / (n * p) * np.log(m)))
    mu = np.r_[mu.sum() / np.log(m), mu]
    return list(dict.fromkeys([int(np.argmax(mu[: top + 1] / mu[1 : top + 2])), ic]))

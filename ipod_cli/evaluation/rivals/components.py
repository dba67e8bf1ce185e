"""Principal components, which most rivals start from."""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError
from ipod_cli.estimators import criteria
from ipod_cli.estimators.rows import Rows
from ipod_cli.estimators.sample import Sample
from ipod_cli.linalg.dense import principal_root
from ipod_cli.runtime.workers import Workers


def spectrum(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of S that are not zero, largest first, and their eigenvectors as columns."""
    values, root = principal_root(rows / np.sqrt(len(rows)), Workers())
    return values, root / np.sqrt(values)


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
    sample = Sample.of(Rows(rows, np.ones(n), np.ones(n)), np.ones(p), Workers())
    most = criteria.most_factors(sample.eigenvalues)
    return list(dict.fromkeys([criteria.ratio(sample.eigenvalues, most), criteria.bai_ng(2, sample, most)]))

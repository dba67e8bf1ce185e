"""Rivals that keep the sample eigenvectors and change only the eigenvalues. None makes a p × p array."""

import numpy as np
from scipy.sparse import diags_array, eye_array

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError
from ipod_cli.estimators.factors import criteria
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.linalg.dense import principal_root
from ipod_cli.linalg.precision import Precision
from ipod_cli.linalg.spectrum import shrunk_eigenvalues
from ipod_cli.runtime.workers import Workers


def diagonal(rows: Floats) -> Estimate:
    return Estimate.from_graph(diags_array(1 / rows.var(axis=0), format="csr"))


def sample_inverse(rows: Floats) -> Estimate:
    n, p = rows.shape
    if n <= p:
        raise InputError(f"needs more rows than variables, and has {n:,} for {p:,}")
    values, vectors = spectrum(rows)
    if len(values) < p:
        raise InputError("the sample covariance is singular")
    return Estimate(_from_spectrum(vectors, values, values[0]))


def ledoit_wolf(rows: Floats) -> Estimate:
    """(1 − δ)S + δ·(tr S/p)·I (Ledoit and Wolf 2004)."""
    from sklearn.covariance import ledoit_wolf_shrinkage

    shrinkage = float(ledoit_wolf_shrinkage(rows, assume_centered=True))
    values, vectors = spectrum(rows)
    floor = shrinkage * values.sum() / rows.shape[1]
    return Estimate(
        _from_spectrum(vectors, (1 - shrinkage) * values + floor, floor), {"shrinkage": shrinkage}
    )


def nonlinear_shrinkage(rows: Floats) -> Estimate:
    """Quadratic-inverse shrinkage, which needs no tuning and allows p > n. The trace is kept."""
    (n, p), (values, vectors) = rows.shape, spectrum(rows)
    rank, (shrunk, null) = len(values), shrunk_eigenvalues(values, n, p)
    keep_trace = values.sum() * n / (n - 1) / (shrunk.sum() + (p - rank) * null)
    return Estimate(_from_spectrum(vectors, keep_trace * shrunk, keep_trace * null))


def _from_spectrum(vectors: Floats, values: Floats, null: float) -> Precision:
    """Invert the covariance with these eigenpairs, and the variance `null` in all other directions."""
    p, rank = vectors.shape
    level = 1 / (null if rank < p else values.max())
    return Precision(level * eye_array(p, format="csr"), vectors, 1 / values - level)


def spectrum(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of S that are not zero, largest first, and their eigenvectors as columns."""
    values, root = principal_root(rows / np.sqrt(len(rows)), Workers())
    return values, root / np.sqrt(values)


def principal_loadings(rows: Floats, k: int) -> Floats:
    """B with BB′ = Σⱼ≤K μⱼξⱼξⱼ′."""
    if not k:
        return np.empty((rows.shape[1], 0))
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
    sample = Sample.of(Rows.of(rows), np.ones(p), Workers())
    most = criteria.most_factors(sample.eigenvalues)
    return list(dict.fromkeys([criteria.ratio(sample.eigenvalues, most), criteria.bai_ng(2, sample, most)]))

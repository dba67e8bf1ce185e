"""The loadings B: their likeliest values, and a rotation that can be read."""

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import product
from ipod_cli.runtime.workers import Workers

_PRIOR_STEPS = 20
_MOST_TURNS, _TOLERANCE = 200, 1e-8


def reestimate_factors(covariance: Covariance, residual: csr_array, workers: Workers) -> Covariance:
    """The likeliest loadings given Ωε: B = Wu·√(1 − 1/θ), for the top eigenpairs (θ, u) of W′ΩεW.

    The eigenvectors are one Rayleigh–Ritz step from the present ones. S − BB′ is then the expected residual
    covariance, and unlike that of principal components it is not singular along B.
    """
    k, root = covariance.k, covariance.root
    if not k:
        return covariance
    basis = np.linalg.qr(np.hstack([covariance.directions, root.T @ (residual @ covariance.loadings)]))[0]
    loadings = product(root, basis, workers)
    strengths, rotation = np.linalg.eigh(loadings.T @ (residual @ loadings))
    # A factor that explains nothing keeps a trace, so that its direction is not lost.
    shares = np.maximum(1 - 1 / strengths[::-1][:k].clip(1), 1e-8)
    rotation = rotation[:, ::-1][:, :k] * np.sqrt(shares)
    return covariance.without_factors(basis @ rotation, loadings @ rotation)


def quartimax(loadings: Floats) -> Floats:
    """The rotation with the greatest Σb⁴, strongest factor first.

    It gives each variable few large loadings. Unlike varimax it leaves a market whole, beside its sectors.
    """
    rotation, reached = np.eye(loadings.shape[1]), 0.0
    for _ in range(_MOST_TURNS if len(rotation) > 1 else 0):
        rotated = loadings @ rotation
        left, sizes, right = np.linalg.svd(loadings.T @ (rotated * rotated * rotated))
        rotation, gain, reached = left @ right, sizes.sum() - reached, sizes.sum()
        if gain <= _TOLERANCE * reached:
            break
    return rotation[:, np.argsort(-((loadings @ rotation) ** 2).sum(axis=0), kind="stable")]


def oriented(loadings: Floats) -> Floats:
    """Give each factor the sign of its large loadings."""
    return loadings * np.copysign(1, (loadings**3).sum(axis=0))


def rotated_and_shrunk(covariance: Covariance, n: int) -> Floats:
    """Quartimax loadings at their posterior means, under a spike and a slab learnt for each factor.

    A factor that drives one module would otherwise carry noise on every other variable.
    """
    sizes = np.sqrt(covariance.total_variances)[:, None]
    loadings = covariance.loadings @ quartimax(covariance.loadings / sizes)
    squares = loadings**2 * n / covariance.variances[:, None]
    share, slab = np.full(covariance.k, 0.5), np.maximum(2 * squares.mean(axis=0), 2)
    for _ in range(_PRIOR_STEPS):
        odds_against = (1 - share) / share * np.sqrt(slab) * np.exp(-squares / 2 * (1 - 1 / slab))
        in_slab = 1 / (1 + odds_against)
        total = in_slab.sum(axis=0) + 1e-12
        share, slab = (total / covariance.p).clip(0, 1), ((in_slab * squares).sum(axis=0) / total).clip(1)
    return loadings * in_slab * (1 - 1 / slab)

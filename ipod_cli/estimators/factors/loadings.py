"""The loadings B: their likeliest values, and a rotation that can be read."""

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import product
from ipod_cli.runtime.workers import Workers

_PRIOR_STEPS = 20
_TOLERANCE = 1e-8
MOST_STEPS = 1000
"""A guard on loops that stop by their own tolerance."""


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
    for _ in range(MOST_STEPS if len(rotation) > 1 else 0):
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
    loadings = _rotated(covariance)
    in_slab, _, slab = _spike_and_slab(loadings**2 * n / covariance.variances[:, None])
    return loadings * in_slab * (1 - 1 / slab)


def loadings_penalty(covariance: Covariance, residual: csr_array, n: int) -> float:
    """What integrating the loadings over that prior adds to the deviance: Σ −2 ln(density of z · √2π) − 1.

    A loading's z-score allows for the reliability θ/(1 + θ) of its factor's scores, where θ = b′Ωεb.
    """
    loadings = _rotated(covariance)
    strengths = np.einsum("ik,ik->k", loadings, residual @ loadings)
    squares = loadings**2 * n / covariance.variances[:, None] * strengths / (1 + strengths)
    _, share, slab = _spike_and_slab(squares)
    densities = np.logaddexp(
        np.log1p(-share) - squares / 2, np.log(share / np.sqrt(slab)) - squares / (2 * slab)
    )
    return float(np.sum(-2 * densities - 1))


def _rotated(covariance: Covariance) -> Floats:
    return covariance.loadings @ quartimax(covariance.loadings / np.sqrt(covariance.total_variances)[:, None])


def _spike_and_slab(squares: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit z ~ (1 − π)N(0, 1) + πN(0, s) to each column of z², by EM (Johnstone and Silverman 2004).

    Returns each loading's probability of the slab, and each factor's π and s.
    """
    share, slab = np.full(squares.shape[1], 0.5), np.maximum(2 * squares.mean(axis=0), 2)
    for _ in range(_PRIOR_STEPS):
        in_slab = 1 / (1 + (1 - share) / share * np.sqrt(slab) * np.exp(-squares / 2 * (1 - 1 / slab)))
        total = in_slab.sum(axis=0) + 1e-12
        share, slab = (
            (total / len(squares)).clip(max=1 - 1e-12),
            ((in_slab * squares).sum(axis=0) / total).clip(1),
        )
    return in_slab, share, slab

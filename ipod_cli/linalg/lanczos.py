"""The log determinant of a sparse matrix from products alone, for when its factor would fill in."""

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import csr_array, eye_array

from ipod_cli.linalg.precision import scale_symmetric

_TOLERANCE = 1e-5
_PROBES, _STEPS = 8, 30


def estimate_log_det(matrix: csr_array) -> float | None:
    """By stochastic Lanczos quadrature, to within about √p / 3. None unless clearly positive definite."""
    from scipy.sparse.linalg import eigsh

    p, diagonal, rng = matrix.shape[0], matrix.diagonal(), np.random.default_rng(0)
    unit = scale_symmetric(matrix, diagonal**-0.5)
    current = rng.choice([-1, 1], (p, _PROBES)) / np.sqrt(p)
    previous, (alphas, betas) = np.zeros_like(current), np.zeros((2, _STEPS, _PROBES))
    for step in range(_STEPS):
        following = unit @ current - betas[step - 1] * previous
        alphas[step] = np.einsum("ij,ij->j", following, current)
        following -= alphas[step] * current
        betas[step] = np.linalg.norm(following, axis=0) + 1e-100
        previous, current = current, following / betas[step]
    quadratures = [eigh_tridiagonal(alpha, beta[:-1]) for alpha, beta in zip(alphas.T, betas.T, strict=True)]
    if min(nodes[0] for nodes, _ in quadratures) <= 0:
        return None
    # So few steps can miss a negative eigenvalue. The shift makes ARPACK's tolerance absolute near zero.
    least = eigsh(unit + eye_array(p), 1, which="SA", v0=rng.standard_normal(p), tol=_TOLERANCE)[0][0] - 1
    if least <= 2 * _TOLERANCE:
        return None
    mean_log = np.mean([vectors[0] ** 2 @ np.log(nodes) for nodes, vectors in quadratures])
    return float(np.log(diagonal).sum() + p * mean_log)

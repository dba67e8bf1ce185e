"""What can be learnt of a sparse symmetric matrix from products alone, when it is too dense to factorise."""

from itertools import count

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import csr_array, diags_array, eye_array

from ipod_cli.precision import scale_symmetric

_LEAST_EIGENVALUE = 2e-4
_LOCAL_ATTEMPTS = 8
_PROBES, _STEPS = 16, 40


def make_definite(matrix: csr_array) -> csr_array:
    """Raise the diagonal where the matrix is indefinite, or nearly so, and leave the rest alone."""
    from scipy.sparse.linalg import eigsh

    p = matrix.shape[0]
    start = np.random.default_rng(0).standard_normal(p)
    for attempt in count():
        diagonal = matrix.diagonal()
        # The shift turns ARPACK's relative tolerance into an absolute one near zero.
        shifted = scale_symmetric(matrix, diagonal**-0.5) + eye_array(p)
        values, vectors = eigsh(shifted, min(1 + 8 * attempt, 32, p - 1), which="SA", v0=start, tol=1e-4)
        values -= 1
        if values[0] > _LEAST_EIGENVALUE:
            break
        # Adding d·v²/Σv⁴ to the diagonal lifts v's eigenvalue by d, at the least cost elsewhere.
        lifts = np.where(values > _LEAST_EIGENVALUE, 0, 2 * abs(values) + 5 * _LEAST_EIGENVALUE)
        raised = (vectors**2 * lifts / (vectors**4).sum(axis=0)).max(axis=1)
        raised += lifts[0] * (attempt >= _LOCAL_ATTEMPTS)
        matrix = csr_array(matrix + diags_array(raised * diagonal))
    return matrix


def estimate_log_det(matrix: csr_array) -> float:
    """Stochastic Lanczos quadrature, for a positive definite matrix. The error is about √p / 4."""
    p, diagonal = matrix.shape[0], matrix.diagonal()
    unit = scale_symmetric(matrix, diagonal**-0.5)
    current = np.random.default_rng(0).choice([-1, 1], (p, _PROBES)) / np.sqrt(p)
    previous, alphas, betas = np.zeros_like(current), np.zeros((_STEPS, _PROBES)), np.zeros((_STEPS, _PROBES))
    for step in range(_STEPS):
        following = unit @ current - betas[step - 1] * previous
        alphas[step] = np.einsum("ij,ij->j", following, current)
        following -= alphas[step] * current
        betas[step] = np.linalg.norm(following, axis=0) + 1e-100
        previous, current = current, following / betas[step]
    quadratures = [eigh_tridiagonal(alpha, beta[:-1]) for alpha, beta in zip(alphas.T, betas.T, strict=True)]
    mean_log = np.mean([vectors[0] ** 2 @ np.log(nodes.clip(1e-12)) for nodes, vectors in quadratures])
    return float(np.log(diagonal).sum() + p * mean_log)

"""A function of a positive definite matrix times a vector, from products with the matrix alone."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ipod_cli.arrays import Floats, Singles
from ipod_cli.runtime.kernels import kernel

_MOST_STEPS = 40


def function_times(
    multiply: Callable[[Singles], Singles],
    function: Callable[[Floats], Floats],
    vector: Singles,
    error: float,
) -> Singles:
    """By Lanczos's method, until a step changes the answer by less than `error` in length.

    The vector may have any shape, and the matrix has a unit diagonal. scipy's `funm_multiply_krylov` tests
    for convergence only between restarts, and these products need just a few steps.
    """
    if not (length := np.sqrt(np.vdot(vector, vector))):
        return vector
    basis, diagonal, beside, weights = (
        [np.divide(vector, length, order="C")],
        list[float](),
        list[float](),
        np.empty(0),
    )
    for step in range(_MOST_STEPS):
        following = multiply(basis[step])
        diagonal.append(float(np.vdot(following, basis[step])))
        values, vectors = eigh_tridiagonal(diagonal, beside)
        before, weights = np.append(weights, 0), length * vectors @ (function(values.clip(1e-6)) * vectors[0])
        if np.linalg.norm(weights - before) < error:
            break
        _add(following, -diagonal[step], basis[step])
        if step:
            _add(following, -beside[-1], basis[step - 1])
        beside.append(float(np.vdot(following, following)) ** 0.5)
        if beside[-1] < 1e-6:
            break
        following *= 1 / beside[-1]
        basis.append(following)
    answer = np.zeros_like(basis[0])
    for weight, direction in zip(weights.tolist(), basis, strict=False):
        _add(answer, weight, direction)
    return answer


def _add(total: Singles, weight: float, vector: Singles) -> None:
    _add_flat(total.reshape(-1, copy=False), np.float32(weight), vector.reshape(-1))


@kernel
def _add_flat(total: Singles, weight: np.float32, vector: Singles) -> None:
    """numpy would take two passes, and scipy's axpy would hold the GIL."""
    for i in range(len(total)):
        total[i] += weight * vector[i]

"""The maximum-likelihood precision matrix with a given pattern of zeros."""

from collections import deque

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.elimination import Elimination
from ipod_cli.runtime.kernels import kernel

_MEMORY = 12


def maximum_likelihood(
    target: Floats, start: csr_array, elimination: Elimination, tolerance: float, most_steps: int
) -> tuple[csr_array, bool]:
    """Minimise tr(CΩ) − log det Ω on the pattern of `start`, where C is `target`.

    L-BFGS, whose first guess of the inverse Hessian is G ↦ ΩGΩ: exact when the pattern is full. Library
    versions take no such guess, and cannot step back from an indefinite matrix. `start` and every later
    iterate are positive definite. It stops when a step promises less than `tolerance` for each variable,
    and says whether it came to that.
    """
    p, bounds, columns = start.shape[0], start.indptr.astype(np.int64), start.indices.astype(np.int64)
    mirror = np.argsort(columns, kind="stable")
    values, factor = start.data, elimination.factorise(start.data)
    assert factor is not None
    loss, gradient = target @ values - factor.log_det, target - factor.into_inverse()

    def guess(vector: Floats) -> Floats:
        product = np.empty(len(vector))
        _sandwich(bounds, columns, values, vector, np.zeros(p), product)
        return (product + product[mirror]) / 2

    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    stride, converged = 0.5, True
    for _ in range(most_steps):
        direction, shares = -gradient, []
        for moved, changed, curvature in reversed(history):
            shares.append(moved @ direction / curvature)
            direction -= shares[-1] * changed
        direction = stride * guess(direction)
        for (moved, changed, curvature), share in zip(history, reversed(shares), strict=True):
            direction += (share - changed @ direction / curvature) * moved

        while (promise := -gradient @ direction) > tolerance * p:
            factor = elimination.factorise(values + direction)
            if factor and target @ (values + direction) - factor.log_det <= loss - 1e-4 * promise:
                break
            direction /= 2
        else:
            break
        values, changed = values + direction, target - factor.into_inverse() - gradient
        loss, gradient = target @ values - factor.log_det, gradient + changed
        if (curvature := float(direction @ changed)) <= 0:  # Only rounding is left.
            break
        history.append((direction, changed, curvature))
        stride = curvature / float(changed @ guess(changed))
    else:
        converged = False
    return csr_array((values, start.indices, start.indptr), shape=start.shape), converged


@kernel
def _sandwich(
    bounds: Indices, columns: Indices, outer: Floats, inner: Floats, row: Floats, product: Floats
) -> None:
    """ΩGΩ on the pattern that Ω and G share."""
    for i in range(len(row)):
        for e in range(bounds[i], bounds[i + 1]):
            for f in range(bounds[columns[e]], bounds[columns[e] + 1]):
                row[columns[f]] += outer[e] * inner[f]
        for e in range(bounds[i], bounds[i + 1]):
            total = 0.0
            for f in range(bounds[columns[e]], bounds[columns[e] + 1]):
                total += row[columns[f]] * outer[f]
            product[e] = total
        for e in range(bounds[i], bounds[i + 1]):
            for f in range(bounds[columns[e]], bounds[columns[e] + 1]):
                row[columns[f]] = 0.0

"""Slow, direct versions of what the package does quickly. Tests and benchmarks compare against them."""

import numpy as np
from scipy.optimize import linprog

from ipod_cli.arrays import Floats


def full_lp(covariance: Floats, column: int, lam: float) -> float:
    """The least ‖b‖₁ of a CLIME column, from the LP on all 2p variables."""
    unit, both = np.eye(1, len(covariance), column)[0], np.hstack([covariance, -covariance])
    return linprog(np.ones(both.shape[1]), np.vstack([both, -both]), np.append(lam + unit, lam - unit)).fun


def tilted_block(
    centred: Floats, correlation: Floats, i: int, j: int, kind: str, threshold: float, most: int
) -> Floats:
    """Block (i, j) of the tilting estimate, by least squares on the rows."""
    with_i, with_j = abs(correlation[i]), abs(correlation[j])
    shared = np.maximum(with_i, with_j) if kind == "single" else np.minimum(with_i, with_j)

    def residuals(targets: list[int], strengths: Floats) -> Floats:
        eligible = np.setdiff1d(np.flatnonzero(strengths > threshold), [i, j])
        controls = centred[:, eligible[np.argsort(-strengths[eligible])[:most]]]
        return centred[:, targets] - controls @ np.linalg.lstsq(controls, centred[:, targets])[0]

    if kind == "separate":
        pair = np.hstack([residuals([i], with_i), residuals([j], with_j)])
    else:
        pair = residuals([i, j], shared)
    return np.linalg.inv(pair.T @ pair / len(centred))

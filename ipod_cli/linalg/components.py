"""A few principal components of rows that may have gaps, without a full decomposition."""

import numpy as np

from ipod_cli.arrays import Floats

_STEPS, _SPARE = 4, 4
_RIDGE = 1e-3


def leading_axes(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """Orthonormal axes, strongest first, and their singular values, both roughly, by subspace iteration.

    Large rows are scaled down, so that none makes an axis. Each variable's weights come from the rows that
    have it, so that a short series is not taken for calm.
    """
    seen = ~np.isnan(rows)
    scaled = np.where(seen, rows, 0)
    sizes = np.einsum("ij,ij->i", scaled, scaled) / seen.sum(axis=1).clip(1)
    scaled /= np.sqrt(sizes + np.median(sizes) + 1e-100)[:, None]
    scores = np.random.default_rng(0).standard_normal((len(rows), min(count + _SPARE, *rows.shape)))
    for _ in range(_STEPS):
        scores = scaled @ np.linalg.qr(scaled.T @ scores)[0]
    scores = np.linalg.svd(scores, full_matrices=False)[0][:, :count]
    return np.linalg.svd(_regress(scaled.T, seen.T, scores), full_matrices=False)[:2]


def project(rows: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """The scores of each row's observed cells on orthonormal axes, and the residuals, which keep the gaps."""
    seen = ~np.isnan(rows)
    scores = _regress(np.where(seen, rows, 0), seen, axes)
    return scores, rows - scores @ axes.T


def _regress(rows: Floats, seen: np.ndarray, basis: Floats) -> Floats:
    """Each row on an orthonormal basis, by least squares on its cells that are `seen`. The others are 0."""
    coefficients, k = rows @ basis, basis.shape[1]
    if len(gappy := np.flatnonzero(~seen.all(axis=1))):
        products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
        grams = (1 - _RIDGE) * (seen[gappy] @ products).reshape(-1, k, k) + _RIDGE * np.eye(k)
        coefficients[gappy] = np.linalg.solve(grams, coefficients[gappy, :, None])[..., 0]
    return coefficients

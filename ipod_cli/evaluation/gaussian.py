"""Gaussian rows with a given sparse precision matrix, at any size.

A Cholesky factor of a random graph fills in, so rows are drawn as Ω^(−1/2)z through a polynomial in Ω,
which needs only sparse products.
"""

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.random import Generator
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import eigsh

from ipod_cli.arrays import Floats
from ipod_cli.runtime.workers import Workers, blocks

_TOLERANCE = 1e-10
"""Of the polynomial: no sample that fits on a disk could tell it from Ω^(−1/2)."""
_BLOCK_CELLS = 2**17
_PROBE_CELLS = 2**22


def extreme_eigenvalues(matrix: csr_array) -> tuple[float, float]:
    """The least and the greatest eigenvalue of a symmetric matrix; to about 0.1% for a large one."""
    p = matrix.shape[0]
    if p <= 500:
        values = np.linalg.eigvalsh(matrix.toarray())
    else:
        start = np.random.default_rng(0).standard_normal(p)
        values = eigsh(matrix, 2, which="BE", v0=start, tol=1e-3, return_eigenvectors=False)
    return float(values.min()), float(values.max())


class SparseGaussian:
    """The normal distribution with mean zero and precision matrix Ω."""

    def __init__(self, precision: csr_array, workers: Workers) -> None:
        self._p, self._workers = precision.shape[0], workers
        least, greatest = extreme_eigenvalues(precision)
        low, high = 0.9 * least, 1.02 * greatest  # The margins cover the eigensolver's error.
        # The error of a Chebyshev interpolant falls by (√κ − 1)/(√κ + 1) with each degree.
        root = np.sqrt(high / low)
        degree = int(np.log(_TOLERANCE) / np.log((root - 1) / (root + 1))) + 1
        self._coefficients = Chebyshev.interpolate(lambda x: x**-0.5, degree, [low, high]).coef
        # 2X, where X is Ω with its spectrum mapped into [−1, 1].
        self._doubled = csr_array((2 * precision - (high + low) * eye_array(self._p)) * (2 / (high - low)))

    def sample(self, n: int, rng: Generator) -> Floats:
        return self._colour(rng.standard_normal((n, self._p)))

    def variances(self, rng: Generator) -> Floats:
        """The diagonal of Ω⁻¹: exact up to 2,048 variables, and estimated above that.

        It is the squared norm of each column of Ω^(−1/2). For large p the unit vectors share probes, under
        random signs; an estimate is off only where two variables of one probe are close in the graph.
        """
        count = min(self._p, max(128, _PROBE_CELLS // self._p))
        index = np.arange(self._p)
        probes = np.zeros((count, self._p))
        probes[index % count, index] = rng.choice([-1, 1], self._p)
        images = self._colour(probes)
        return np.einsum("ij,ij->j", images, images)

    def _colour(self, rows: Floats) -> Floats:
        """Overwrite each row z with Ω^(−1/2)z."""
        pieces = blocks(len(rows), max(8, _BLOCK_CELLS // self._p))
        self._workers.map(self._clenshaw, [rows[piece] for piece in pieces])
        return rows

    def _clenshaw(self, rows: Floats) -> None:
        columns = np.ascontiguousarray(rows.T)
        current, previous = np.zeros_like(columns), np.zeros_like(columns)
        for coefficient in self._coefficients[:0:-1]:
            following = self._doubled @ current
            following -= previous
            following += np.multiply(columns, coefficient, out=previous)
            current, previous = following, current
        rows[:] = (self._coefficients[0] * columns + self._doubled @ current / 2 - previous).T

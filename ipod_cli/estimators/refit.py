"""Estimate Ωε with zeros off a given graph."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.neighbourhood import strongest_neighbours
from ipod_cli.estimators.selection import ridge
from ipod_cli.linalg.completion import maximum_likelihood
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.elimination import Elimination
from ipod_cli.linalg.lanczos import estimate_log_det, make_definite
from ipod_cli.linalg.regression import regress
from ipod_cli.linalg.screening import tasks
from ipod_cli.linalg.sets import Sets
from ipod_cli.precision import scale_symmetric
from ipod_cli.runtime.workers import Workers

_MOST_REGRESSORS = 64


class Refit:
    """Refits on one graph, for any residual covariance of n rows."""

    def __init__(self, graph: csr_array, n: int) -> None:
        p = graph.shape[0]
        self._n = n
        self._degrees = np.diff(graph.indptr)
        self._neighbours = strongest_neighbours(graph, min(_MOST_REGRESSORS, n // 3))
        self._pattern = csr_array(graph + eye_array(p)).sorted_indices()
        self._rows, self._columns = np.repeat(np.arange(p), self._degrees + 1), self._pattern.indices
        self._on_diagonal = self._rows == self._columns
        self._mirror = np.argsort(self._columns, kind="stable")
        self._places = self._neighbours.find(self._rows, self._columns)

    def by_regressions(self, covariance: Covariance, workers: Workers) -> csr_array:
        """Nearly as accurate as the likelihood and far cheaper, but not surely positive definite."""
        correlation = covariance.correlation(ridge(self._n))
        return scale_symmetric(self._matrix(self._local(correlation, workers)[0]), correlation.scale)

    def by_likelihood(
        self, covariance: Covariance, tolerance: float, workers: Workers, start: csr_array | None = None
    ) -> tuple[csr_array, float]:
        """A positive definite Ωε and its log determinant.

        Where the Cholesky factor would fill in beyond reach, it is the regressions' estimate, made definite.
        """
        correlation = covariance.correlation(ridge(self._n))
        local, target = self._local(correlation, workers)
        if self._elimination is None:
            precision = make_definite(self._matrix(local))
            log_det = estimate_log_det(precision)
        else:
            # A fitted variance is too small by the share of the rows that fitting used up.
            target[self._on_diagonal] += (1 / self._unbiasing(covariance) - 1) / local[self._on_diagonal]
            guess = self._matrix(local) if start is None else scale_symmetric(start, 1 / correlation.scale)
            precision, log_det = maximum_likelihood(target, guess, self._elimination, tolerance)
        return scale_symmetric(precision, correlation.scale), log_det + 2 * np.log(correlation.scale).sum()

    @cached_property
    def _elimination(self) -> Elimination | None:
        # The dense core's cost, its size cubed, may grow in step with p.
        return Elimination.plan(self._pattern, round(90 * len(self._degrees) ** (1 / 3)))

    def _unbiasing(self, covariance: Covariance) -> Floats:
        return np.maximum(1 - (self._degrees + covariance.k + 3) / self._n, 0.5)

    def _local(self, correlation: Covariance, workers: Workers) -> tuple[Floats, Floats]:
        """The regressions' Ω and the correlations, on the pattern.

        An edge averages what its two ends say, trusting the one with fewer neighbours more. The diagonal then
        follows from diag(ΩC) = 1, as the likelihood's does, which offsets the edges' errors where it matters.
        """
        pieces = workers.distribute(_regress, tasks(self._neighbours), correlation)
        implied, correlations = (np.concatenate(part)[self._places] for part in zip(*pieces, strict=True))
        unbiasing, known = self._unbiasing(correlation), self._places >= 0
        if (unseen := ~known).any():
            correlations[unseen] = correlation.entries(self._rows[unseen], self._columns[unseen])
        crowded = self._degrees >= self._neighbours.sizes
        trust = known * (np.where(crowded, 1e-3, 1) / np.maximum(self._degrees, 1))[self._rows]
        said = trust * implied * unbiasing[self._rows]
        values = (said + said[self._mirror]) / np.maximum(trust + trust[self._mirror], 1e-100)
        explained = -np.bincount(self._rows, values * correlations * ~self._on_diagonal)
        values[self._on_diagonal] = unbiasing + explained.clip(0)
        return values, correlations

    def _matrix(self, values: Floats) -> csr_array:
        return csr_array((values, self._pattern.indices, self._pattern.indptr), shape=self._pattern.shape)


def _regress(sets: Sets, correlation: Covariance) -> tuple[Floats, Floats]:
    """Each owner's implied column of Ω, and its correlations with its members."""
    submatrices, sizes = correlation.submatrices(sets), sets.sizes
    first_rows = np.arange(len(sets.keys)) + sets.spread((sizes**2).cumsum() - sizes**2 - sets.bounds[:-1])
    return regress(sets, submatrices, np.zeros(len(sets.keys))).precision, submatrices[first_rows]

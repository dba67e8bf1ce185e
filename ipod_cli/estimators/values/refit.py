"""Estimate Ωε with zeros off a given graph."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.selection import regressors, ridge
from ipod_cli.estimators.fit import Details
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.elimination import Elimination, affordable_core
from ipod_cli.linalg.lanczos import estimate_log_det
from ipod_cli.linalg.likelihood import maximum_likelihood
from ipod_cli.linalg.precision import scale_symmetric
from ipod_cli.linalg.regression import Submatrices
from ipod_cli.linalg.screening import tasks
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

_SHARES = (1.0, 0.95, 0.87, 0.77, 0.65, 0.5, 0.3, 0.0)
_TOLERANCE = 1e-4
"""As a share of the sampling error, which costs each variable about 1/n in likelihood."""
_NEARBY_STEPS, _NEARBY_RATIO = 100, 4


class Refit:
    """Refits on one graph, for any residual covariance of n rows."""

    def __init__(self, graph: csr_array, n: int) -> None:
        p = graph.shape[0]
        self._n = n
        self._degrees = np.diff(graph.indptr)
        self._neighbours = regressors(graph, n)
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
        self, covariance: Covariance, most_steps: int, workers: Workers, start: csr_array | None = None
    ) -> tuple[csr_array, Details]:
        """A positive definite Ωε, from a definite `start` if one is given, and how it came about.

        With no steps, or where the Cholesky factor would fill in beyond reach, it is the regressions'
        estimate, shrunk as far as the likelihood likes.
        """
        correlation = covariance.correlation(ridge(self._n))
        local, target = self._local(correlation, workers)
        unbiasing = self._unbiasing(covariance)
        # A fitted variance is too small by the share of the rows that fitting used up.
        target[self._on_diagonal] += (1 / unbiasing - 1) / local[self._on_diagonal]
        if start is None or not (most_steps and self._elimination):
            precision = self._shrunk(local, unbiasing[self._rows] * self._on_diagonal, target)
        else:
            precision = scale_symmetric(start, 1 / correlation.scale)
        details: Details = {"refit": "regressions"}
        if most_steps and self._elimination:
            precision, converged = maximum_likelihood(
                target, precision, self._elimination, _TOLERANCE / self._n, most_steps
            )
            details = {"refit": "likelihood", "refit_converged": converged}
        return scale_symmetric(precision, correlation.scale), details

    def covariances(self, precision: csr_array) -> Floats:
        """A definite matrix's inverse on this graph; only to first order, where its factor would fill in."""
        factor = self._elimination and self._elimination.factorise(precision.data)
        return factor.into_inverse() if factor else self._first_order_inverse(precision.data)

    def with_covariances(self, covariances: Floats, start: csr_array) -> csr_array:
        """The matrix that has these `covariances` or, if that is nearly singular, one nearer `start`."""
        now = self.covariances(start)
        for share in (1, 0.5, 0.25):
            target = now + share * (covariances - now)
            if self._elimination:
                found, is_valid = maximum_likelihood(
                    target, start, self._elimination, _TOLERANCE / self._n, _NEARBY_STEPS
                )
            else:
                found = self._matrix(self._first_order_inverse(target))
                is_valid = self._log_det(found.data) is not None
            if is_valid and (found.diagonal() < _NEARBY_RATIO * start.diagonal()).all():
                return found
        return start

    def _first_order_inverse(self, values: Floats) -> Floats:
        """This map is its own inverse."""
        diagonal = values[self._on_diagonal]
        return np.where(self._on_diagonal, values, -values) / (diagonal[self._rows] * diagonal[self._columns])

    def log_det(self, precision: csr_array) -> float:
        """Of a definite matrix on this graph."""
        log_det = self._log_det(precision.data)
        assert log_det is not None
        return log_det

    def _shrunk(self, local: Floats, unlinked: Floats, target: Floats) -> csr_array:
        """Move towards the estimate without edges, which is definite, until the likelihood stops rising."""
        tried: list[tuple[float, Floats]] = []
        for share in _SHARES:
            values = share * local + (1 - share) * unlinked
            if (log_det := self._log_det(values)) is not None:
                loss = float(target @ values) - log_det
                if tried and loss >= tried[-1][0]:
                    break
                tried.append((loss, values))
        return self._matrix(tried[-1][1])

    def _log_det(self, values: Floats) -> float | None:
        if self._elimination is None:
            return estimate_log_det(self._matrix(values))
        factor = self._elimination.factorise(values)
        return factor.log_det if factor else None

    @cached_property
    def _elimination(self) -> Elimination | None:
        return Elimination.plan(self._pattern, affordable_core(len(self._degrees)))

    def _unbiasing(self, covariance: Covariance) -> Floats:
        return np.maximum(1 - (self._degrees + covariance.k + 3) / self._n, 0.5)

    def _local(self, correlation: Covariance, workers: Workers) -> tuple[Floats, Floats]:
        """The regressions' Ω and the correlations, on the pattern.

        An edge averages its two ends' estimates, with more weight on the end that has fewer neighbours.
        The diagonal then follows from diag(ΩC) = 1, as the likelihood's does, which offsets the edges' errors
        where it matters.
        """
        columns = workers.distribute(_implied_columns, tasks(self._neighbours), correlation)
        implied, correlations = np.hstack(columns)[:, self._places]
        unbiasing, known = self._unbiasing(correlation), self._places >= 0
        if (unseen := ~known).any():
            correlations[unseen] = correlation.entries(self._rows[unseen], self._columns[unseen])
        crowded = self._degrees >= self._neighbours.sizes
        weights = known * (np.where(crowded, 1e-3, 1) / np.maximum(self._degrees, 1))[self._rows]
        weighted = weights * implied * unbiasing[self._rows]
        values = (weighted + weighted[self._mirror]) / np.maximum(weights + weights[self._mirror], 1e-100)
        explained = -np.bincount(self._rows, values * correlations * ~self._on_diagonal)
        values[self._on_diagonal] = unbiasing + explained.clip(0)
        return values, correlations

    def _matrix(self, values: Floats) -> csr_array:
        return csr_array((values, self._pattern.indices, self._pattern.indptr), shape=self._pattern.shape)


def _implied_columns(sets: Sets, correlation: Covariance) -> Floats:
    """Two rows: the column (1, −β)/RSS of Ω that each owner's regression implies, and its correlations."""
    submatrices, owners = Submatrices.of(correlation, sets.bounds, sets.members), sets.bounds[:-1]
    variances, (coefficients,) = submatrices.regress(owners[None], ~sets.is_owner)
    correlations = submatrices.entries(sets.spread(owners), np.arange(len(sets.keys)))
    return np.array([coefficients / sets.spread(variances[0, 0]), correlations])

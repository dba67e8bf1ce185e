"""Give an estimate from the weighted rows the second moments of the rows as they were observed.

Write a row as x = Lg + r, where g holds its scores on the leading principal components and r is uncorrelated
with g. One linear map of x keeps the estimate's slopes L and its correlations of r. It moves the covariance
of g and the variances of r to the observed ones, as far as they differ by more than sampling error.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.weighting import LEADING_COMPONENTS, STANDARD_ERRORS
from ipod_cli.estimators.search import Model
from ipod_cli.estimators.values.shrinkage import LEAST_VARIANCE
from ipod_cli.linalg.inverse import Inverse
from ipod_cli.linalg.mixing import Mixing
from ipod_cli.linalg.precision import Precision
from ipod_cli.linalg.spectrum import shrunk_eigenvalues
from ipod_cli.runtime.workers import Workers

_MOST_SHRINKAGE = 0.1
"""Of a log variance, so that no standard deviation strays more than a twentieth from the observed one."""


@dataclass(frozen=True)
class _Regression:
    """Of the variables on the scores g = V′x."""

    root: Floats
    """The Cholesky factor of the covariance of g."""
    slopes: Floats
    residual_variances: Floats

    @classmethod
    def of(cls, axes: Floats, covariances: Floats, variances: Floats) -> Self:
        """From V, ΣV and the diagonal of Σ."""
        root = np.linalg.cholesky(axes.T @ covariances + 1e-9 * variances.mean() * np.eye(axes.shape[1]))
        slopes = np.linalg.solve(root @ root.T, covariances.T).T
        explained = np.einsum("ik,ik->i", slopes, covariances)
        return cls(root, slopes, np.maximum(variances - explained, LEAST_VARIANCE * variances))

    def variances(self, given: int) -> Floats:
        """Of the variables, given this many of the first scores."""
        return self.residual_variances + ((self.slopes @ self.root[:, given:]) ** 2).sum(axis=1)


@dataclass(frozen=True)
class Rescaling:
    """Estimates come and go in the units of the weighted `sample`."""

    sample: Sample
    axes: Floats
    weighted: _Regression
    observed: _Regression
    inflation: float
    """The factor by which a covariance of the observed rows is noisier than one of the weighted rows."""

    @classmethod
    def of(cls, weighted: Sample, observed: Sample, k: int, inflation: float) -> Self:
        """On K components, and no fewer than those that the weights disregard."""
        axes = np.linalg.qr(weighted.without_components(max(k, LEADING_COMPONENTS), rough=True).loadings)[0]
        # A jump in one variable, such as a stock's split, must not reach the others through the scores.
        axes[~_is_usual(2 * np.log(observed.spread / weighted.spread), 2 * (inflation - 1) / weighted.n)] *= (
            1e-3
        )

        def within(sample: Sample) -> _Regression:
            root, units = sample.covariance.root, (sample.scale / weighted.scale)[:, None]
            variances = (sample.spread / weighted.scale) ** 2
            return _Regression.of(axes, units * (root @ (root.T @ (units * axes))), variances)

        return cls(weighted, axes, within(weighted), within(observed), inflation)

    def of_model(self, model: Model) -> Model:
        """The graph and the zero loadings stay, so all factors share one change of scale."""
        k, weighted, observed = model.loadings.shape[1], self.weighted, self.observed
        growth = np.linalg.norm(observed.root[:k]) / (np.linalg.norm(weighted.root[:k]) + 1e-100)
        sizes = np.sqrt(self._ratios(weighted, k))
        return Model(growth * model.loadings, model.divided_by(1 / sizes).residual)

    def of_matrix(self, precision: Precision, workers: Workers) -> Precision:
        """A mean of precision matrices understates variances, so this matters for unweighted rows too."""
        inverse, count = Inverse.of(precision, self.axes, workers), self.axes.shape[1]
        diagonal = self.weighted.variances(0) if inverse.diagonal is None else inverse.diagonal
        estimate = _Regression.of(self.axes, inverse.solved, diagonal)
        ratios, units = self._ratios(self.weighted, count), np.ones(len(diagonal))
        target = _Regression(self._root(estimate), estimate.slopes, ratios * estimate.residual_variances)
        if inverse.diagonal is not None:
            # The residuals take what they can. Scaling whole variables would change their slopes on the first
            # component, and spoil every combination that cancels it.
            ratios *= self._ratios(target, 1)
            target = replace(target, residual_variances=ratios * estimate.residual_variances)
            # The inverse of a sample variance is too large by n/(n − 3).
            units = self._ratios(target, 0) / max(1 - 3 / self.sample.n, 0.5)
        slopes = estimate.slopes @ target.root @ np.linalg.inv(estimate.root)
        left = np.sqrt(units)[:, None] * (slopes - np.sqrt(ratios)[:, None] * estimate.slopes)
        return Mixing(np.sqrt(units * ratios), left, self.axes).inverse().pulled_back(precision)

    def _root(self, estimate: _Regression) -> Floats:
        """Of the covariance of g. The first variance moves all the way, and the rest by a garrote."""
        n, count, spectrum = self.sample.n, len(estimate.root), self.sample.spectrum
        # New rows have only a share of a component's variance in the sample (Ledoit and Wolf 2022).
        shares = np.resize(shrunk_eigenvalues(spectrum, n, self.sample.p)[0] / spectrum, count).clip(max=1)
        unweighted = self.observed.root @ np.linalg.solve(self.weighted.root, estimate.root)
        changes = np.linalg.solve(unweighted, np.sqrt(shares)[:, None] * self.observed.root) - np.eye(count)
        changes[1:] *= np.maximum(1 - STANDARD_ERRORS**2 / (n * changes[1:] ** 2 + 1e-100), 0)
        return unweighted + unweighted @ changes

    def _ratios(self, estimate: _Regression, given: int) -> Floats:
        """The observed variances over these, given the first scores, less the noise that weighting removed.

        The log ratios are shrunk towards their mean, within a limit (Efron and Morris 1972).
        """
        logs = np.log(self.observed.variances(given) / estimate.variances(given))
        noise = 2 * (self.inflation - 1) / self.sample.n + 1e-100
        usual = logs[_is_usual(logs, noise)]
        shrinkage = (logs - usual.mean()) * noise / max(usual.var(), noise)
        return np.exp(logs - shrinkage.clip(-_MOST_SHRINKAGE, _MOST_SHRINKAGE))


def _is_usual(logs: Floats, noise: float) -> Mask:
    """Whether each lies near their median, by their own spread or by the variance `noise`."""
    distances = abs(logs - np.median(logs))
    return distances <= STANDARD_ERRORS * max(np.median(distances) / ndtri(0.75), np.sqrt(noise))

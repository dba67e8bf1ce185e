"""Give an estimate from weighted rows the variances and the leading components of the rows as observed.

Volatile or persistent rows make the observed moments noisy, and copying that noise would spoil the hedges
that the estimate has found. So the estimate gives way wherever the difference exceeds sampling error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.values.shrinkage import Shrinkage
from ipod_cli.linalg.dense import column_blocks
from ipod_cli.linalg.inverse import Inverse
from ipod_cli.linalg.mixing import Mixing
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

COMPONENTS = 10
_STANDARD_ERRORS = 3.0
_MOST_REMOVED = 0.1
"""From a log variance: no standard deviation strays more than a twentieth from the sample's."""
_MOST_JUMPS = 50
"""Each adds one to the matrix's rank."""
_LEAST_RESIDUAL = 0.01
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Calibration:
    weighted: Sample
    raw: Sample
    inflation: float
    """The factor by which a covariance of the raw rows is noisier than one of the weighted rows."""
    units: Floats
    """The diagonal D for which DΩD suits the raw sample, where Ω suits the weighted one."""
    jumps: Floats
    """The raw variance that a few variables have beyond that, as from a split. It moves no other variable."""
    variances: Floats
    """The raw ones, without their jumps or their extra noise."""

    @classmethod
    def of(cls, precision: Precision, weighted: Sample, raw: Sample, inflation: float) -> Self:
        if raw is weighted:
            return cls(
                weighted, raw, inflation, np.ones(raw.p), np.zeros(raw.p), raw.covariance.total_variances
            )
        changes = 2 * np.log(raw.spread / weighted.spread)
        changes -= np.median(changes)
        noise = 2 * (inflation - 1) / weighted.n + 1e-100
        limit = _STANDARD_ERRORS * max(_MAD_TO_SD * np.median(abs(changes)), np.sqrt(noise))
        beyond = np.maximum(changes - limit, 0)
        beyond[np.argsort(-beyond)[_MOST_JUMPS:]] = 0
        jumps, usual = -np.expm1(-beyond) * raw.covariance.total_variances, beyond == 0
        changes -= changes[usual].mean()

        # Each variable's own change is shrunk by the share that is noise, within limits (Efron and Morris).
        share = noise / max(np.mean(changes[usual] ** 2), noise)
        removed = beyond + (share * (changes - beyond)).clip(-_MOST_REMOVED, _MOST_REMOVED)
        units = raw.scale / weighted.scale
        excess = np.median(_balances(raw, precision.scaled(units)) / _balances(weighted, precision))
        units = units * np.exp((removed - changes) / 2) / np.sqrt(excess)
        return cls(weighted, raw, inflation, units, jumps, raw.covariance.total_variances * np.exp(-removed))

    def applied(self, precision: Precision, shrinkage: Shrinkage, workers: Workers) -> Precision:
        """An estimate for the weighted rows, as one for the raw rows."""
        count = min(COMPONENTS, self.weighted.n - 1, len(shrinkage.eigenvalues))
        portfolios = shrinkage.portfolios[:, :count] / np.sqrt(shrinkage.eigenvalues[:count])
        precision, inverse = self._with_even_residuals(precision, Inverse.of(precision, portfolios, workers))
        basis, weights, added = self._leading_components(precision, inverse.solved, shrinkage)
        units = self.units
        if inverse.diagonal is not None:
            unbiasing = max(1 - 3 / self.weighted.n, 0.5)  # The inverse of a sample variance is too large.
            units = np.sqrt((inverse.diagonal + added) / self.variances * unbiasing)
        return self._with_jumps(precision.plus(basis, weights, units))

    def _with_even_residuals(self, precision: Precision, inverse: Inverse) -> tuple[Precision, Inverse]:
        """Shrinkage errs in the residual variances by a trend in the first component's share of a variable.

        Left to the rescaling of whole variables, that trend would tilt the betas, and among a thousand stocks
        undo the hedge of the market. So it is taken out of the residuals alone. The inverse's diagonal
        follows, and its products stay as rough loadings.
        """
        if inverse.diagonal is None:
            return precision, inverse
        portfolio = precision @ (loadings := inverse.solved[:, :1])
        loadings, portfolio = np.array([loadings, portfolio]) / np.sqrt(portfolio.T @ loadings)
        root, variances = self.weighted.covariance.root, self.weighted.covariance.total_variances
        returns, own = root.T @ portfolio[:, 0], inverse.diagonal - loadings[:, 0] ** 2
        unmoved = np.maximum(1 - (root @ returns) ** 2 / (returns @ returns) / variances, _LEAST_RESIDUAL)
        errors = np.log(unmoved * variances / np.maximum(own, _LEAST_RESIDUAL * inverse.diagonal))
        if not (trend := _clear_trend(np.log(unmoved), errors)).any():
            return precision, inverse
        sizes = np.exp(trend / 2)
        mixing = Mixing(sizes, (1 - sizes)[:, None] * loadings, portfolio)
        diagonal = inverse.diagonal + (sizes**2 - 1) * own
        return mixing.inverse().pulled_back(precision), Inverse(inverse.solved, diagonal)

    def _with_jumps(self, precision: Precision) -> Precision:
        jumping = np.flatnonzero(self.jumps)
        loadings = np.zeros((len(self.jumps), len(jumping)))
        loadings[jumping, np.arange(len(jumping))] = np.sqrt(self.jumps[jumping])
        return precision.with_factors(loadings)

    def _leading_components(
        self, precision: Precision, loadings: Floats, shrinkage: Shrinkage
    ) -> tuple[Floats, Floats, Floats]:
        """A mean of precision matrices understates risk along whatever one of them leaves out.

        Portfolios V of unit forecast covariance get the covariance exp(G) from Ω + V(exp(−G) − I)V′. How
        the rest of a row follows from them, its `loadings`, stays as it was. Returns that term's basis and
        weights, and what the variables' variances gain.
        """
        weighted, count = self.weighted, loadings.shape[1]
        eigenvalues = shrinkage.eigenvalues[:count]
        portfolios = precision @ loadings  # So V′Ω⁻¹V is exact, however rough the loadings.
        whitening = _of_eigenvalues(lambda values: values**-0.5, portfolios.T @ loadings)

        # New rows keep only a share of a component's variance in the sample.
        kept = shrinkage.variances[:count] / eigenvalues
        scaled = self.units[:, None] * portfolios * np.sqrt(kept) @ whitening
        returns = self.raw.covariance.root.T @ scaled
        gaps = _of_eigenvalues(np.log, returns.T @ returns - scaled.T * self.jumps @ scaled)
        noise = np.full((count, count), self.inflation / weighted.n)
        # Noise in a strong component's variance spoils no hedge, and users quote that risk.
        weakness = (shrinkage.eigenvalues.sum() / weighted.p / eigenvalues).clip(max=1) ** 2
        np.fill_diagonal(noise, 2 * (abs(1 - kept**2) + (self.inflation - 1) * weakness) / weighted.n)
        gaps *= np.maximum(1 - _STANDARD_ERRORS**2 * noise / (gaps**2 + 1e-100), 0)
        exponents, rotation = np.linalg.eigh(gaps)
        whitening = whitening @ rotation
        added = (loadings @ whitening) ** 2 @ np.expm1(exponents)
        return portfolios @ whitening, np.expm1(-exponents), added


def _balances(sample: Sample, precision: Precision) -> Floats:
    """The diagonal of SΩ, which is 1 where Ω has the right size."""
    root = sample.covariance.root
    return np.sum(
        [np.einsum("ij,ij->i", root[:, part], precision @ root[:, part]) for part in column_blocks(root)], 0
    )


def _clear_trend(x: Floats, y: Floats) -> Floats:
    """The line through y on x, about its mean, as far as its slope exceeds sampling error."""
    x, y = x - x.mean(), y - y.mean()
    line = x * (x @ y) / (x @ x + 1e-6)
    noise = np.sum((y - line) ** 2) / max(len(x) - 2, 1)
    return line * max(1 - _STANDARD_ERRORS**2 * noise / (line @ line + 1e-100), 0)


def _of_eigenvalues(function: Callable[[Floats], Floats], definite: Floats) -> Floats:
    values, vectors = np.linalg.eigh(definite)
    return vectors * function(values.clip(1e-8 * values[-1])) @ vectors.T

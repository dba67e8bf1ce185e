"""Give an estimate from weighted rows the variances and the leading components of the rows as observed.

Volatile or persistent rows make the observed moments noisy, and copying that noise would spoil the hedges
that the estimate has found. So the estimate gives way wherever the difference exceeds sampling error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.values.shrinkage import Shrinkage
from ipod_cli.linalg.elimination import affordable_core, factorise
from ipod_cli.linalg.precision import Precision

_COMPONENTS = 10
_STANDARD_ERRORS = 3.0
_MOST_REMOVED = 0.1
"""From a log variance: no standard deviation strays more than a twentieth from the sample's."""
_MOST_JUMPS = 50
"""Each adds one to the matrix's rank."""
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

    def applied(self, precision: Precision, shrinkage: Shrinkage) -> Precision:
        """An estimate for the weighted rows, as one for the raw rows."""
        precision = self._with_leading_components(precision.scaled(self.units), shrinkage)
        if (variances := _inverse_diagonal(precision)) is not None:
            unbiasing = max(1 - 3 / self.weighted.n, 0.5)  # The inverse of a sample variance is too large.
            precision = precision.scaled(np.sqrt(variances / self.variances * unbiasing))
        return self._with_jumps(precision)

    def _with_jumps(self, precision: Precision) -> Precision:
        jumping = np.flatnonzero(self.jumps)
        loadings = np.zeros((len(self.jumps), len(jumping)))
        loadings[jumping, np.arange(len(jumping))] = np.sqrt(self.jumps[jumping])
        return precision.with_factors(loadings)

    def _with_leading_components(self, precision: Precision, shrinkage: Shrinkage) -> Precision:
        """A mean of precision matrices understates risk along whatever one of them leaves out.

        Portfolios V of unit forecast covariance get the covariance exp(G) from Ω + V(exp(−G) − I)V′. How
        the rest of a row follows from them stays as it was.
        """
        weighted = self.weighted
        count = min(_COMPONENTS, len(weighted.spectrum), len(shrinkage.eigenvalues))
        if not count:
            return precision
        eigenvalues, portfolios = shrinkage.eigenvalues[:count], shrinkage.portfolios[:, :count]
        portfolios = portfolios / np.sqrt(eigenvalues) * self.units[:, None]
        loadings = precision.solve(portfolios)
        whitening = _of_eigenvalues(lambda values: values**-0.5, portfolios.T @ loadings)

        # New rows keep only a share of a component's variance in the sample.
        kept = shrinkage.variances[:count] / eigenvalues
        scaled = portfolios * np.sqrt(kept) @ whitening
        returns = self.raw.covariance.root.T @ scaled
        gaps = _of_eigenvalues(np.log, returns.T @ returns - scaled.T * self.jumps @ scaled)
        noise = np.full((count, count), self.inflation / weighted.n)
        # Noise in a strong component's variance spoils no hedge, and users quote that risk.
        weakness = (shrinkage.eigenvalues.sum() / weighted.p / eigenvalues).clip(max=1) ** 2
        np.fill_diagonal(noise, 2 * (abs(1 - kept**2) + (self.inflation - 1) * weakness) / weighted.n)
        gaps *= np.maximum(1 - _STANDARD_ERRORS**2 * noise / (gaps**2 + 1e-100), 0)
        exponents, rotation = np.linalg.eigh(gaps)
        return precision.plus(portfolios @ whitening @ rotation, np.expm1(-exponents))


def _inverse_diagonal(precision: Precision) -> Floats | None:
    """With G = A⁻¹U, Ω⁻¹ = A⁻¹ − G(I + DU′G)⁻¹DG′. None where A would fill in too far."""
    sparse, weights = precision.sparse, precision.weights
    if (factor := factorise(sparse, 2 * affordable_core(sparse.shape[0]))) is None:
        return None
    solved = factor.solve(precision.basis)
    middle = np.linalg.solve(
        np.eye(len(weights)) + weights[:, None] * (precision.basis.T @ solved), np.diag(weights)
    )
    inverse = csr_array((factor.into_inverse(), sparse.indices, sparse.indptr), shape=sparse.shape)
    return inverse.diagonal() - np.einsum("ij,ij->i", solved @ middle, solved)


def _balances(sample: Sample, precision: Precision) -> Floats:
    """The diagonal of SΩ, which is 1 where Ω has the right size."""
    return np.einsum("ij,ij->i", sample.covariance.root, precision @ sample.covariance.root)


def _of_eigenvalues(function: Callable[[Floats], Floats], definite: Floats) -> Floats:
    values, vectors = np.linalg.eigh(definite)
    return vectors * function(values.clip(1e-8 * values[-1])) @ vectors.T

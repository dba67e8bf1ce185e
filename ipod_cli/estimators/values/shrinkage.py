"""Nonlinear shrinkage: the sample's eigenvectors, with the variances that held-out rows have along them.

This is the isotonic cross-validated estimator of Bartz (2016).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import gram, product
from ipod_cli.linalg.precision import Precision
from ipod_cli.linalg.spectrum import HUGE, all_components
from ipod_cli.runtime.workers import Workers

_SINGLE_RANGE = 1e5
"""Where variances differ by more, as beside near duplicates, single precision would lose the largest."""
_MOST_INFLATION = 100
"""The units follow a variable's variance inflation factor up to this."""
LEAST_VARIANCE = 1e-4
"""As a share of an ordinary variance. Exact collinearity would otherwise give an infinite precision."""


@dataclass(frozen=True)
class Components:
    """The principal components of a sample's variables, once these are multiplied by `sizes`."""

    sizes: Floats
    eigenvectors: Floats
    """As weights on the sample's own variables, with the largest eigenvalue first."""

    @classmethod
    def of(cls, sample: Sample, model: Precision, workers: Workers, variances: Floats | None = None) -> Self:
        """Each variable's unit is the geometric mean of its standard deviation and its residual's.

        Shrinkage pulls towards equal variances. That suits the residuals better than the variables, but the
        `model` knows their variances only roughly. The held-out `variances` say if single precision will do.
        """
        covariance = sample.covariance
        sizes = (model.diagonal() * covariance.total_variances).clip(1, _MOST_INFLATION) ** 0.25
        is_graded = variances is not None and variances.max() > _SINGLE_RANGE * variances.min()
        axes = _eigenvectors(covariance, sizes, covariance.root.shape[1] > HUGE and not is_graded, workers)
        axes *= sizes[:, None]
        return cls(sizes, axes)

    def squares(self, deviations: Floats, workers: Workers) -> Floats:
        """The rows' sums of squares along p directions: the components, and then others that share alike."""
        along = (product(deviations, self.eigenvectors, workers) ** 2).sum(axis=0)
        others = len(self.sizes) - len(along)
        outside = np.einsum("ij,ij,j->", deviations, deviations, self.sizes**2) - along.sum()
        return np.append(along, np.full(others, outside / max(others, 1)))

    def precision(self, held_out_variances: Floats) -> Precision:
        """With these variances along the p directions, once they are made to decrease."""
        variances = isotonic_regression(held_out_variances, increasing=False).x
        precisions, rank = (
            1 / variances.clip(LEAST_VARIANCE * variances.mean() + 1e-12),
            self.eigenvectors.shape[1],
        )
        # With all p components any level would do. The least keeps the sum definite whatever their rounding.
        level = precisions[-1] if rank < len(self.sizes) else precisions[0]
        diagonal = diags_array(level * self.sizes**2, format="csr")
        return Precision(diagonal, self.eigenvectors, precisions[:rank] - level)


def _eigenvectors(covariance: Covariance, sizes: Floats, single: bool, workers: Workers) -> Floats:
    """Of S in other units, for its nonzero eigenvalues, from the smaller Gram matrix."""
    if covariance.products is not None and covariance.root.shape[1] >= covariance.p:
        return all_components(covariance.products, single, sizes)[1].astype(float, copy=False)
    root = np.multiply(covariance.root, sizes[:, None], dtype=np.float32 if single else float)
    eigenvalues, vectors = all_components(gram(root, workers), single)
    return product(root, (vectors / np.sqrt(eigenvalues)).astype(root.dtype), workers)

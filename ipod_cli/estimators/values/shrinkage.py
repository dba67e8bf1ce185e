"""Nonlinear shrinkage: the sample's eigenvectors, with the variances that held-out rows have along them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import diags_array

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import gram, principal_root, product
from ipod_cli.linalg.precision import Precision
from ipod_cli.linalg.spectrum import HUGE, LARGE, all_components, shrunk_eigenvalues
from ipod_cli.runtime.workers import Workers

_FOLDS = 5
_INDEPENDENT, _NEAR = 0.9, 0.03
_SINGLE_RANGE = 1e5
"""Where variances differ by more, as beside near duplicates, single precision would lose the largest."""
_MOST_INFLATION = 100
"""Of a variable's variance over its residual's, as far as the units follow it."""
_LEAST_VARIANCE = 1e-4
"""As a share of the mean. Exact collinearity would otherwise give an infinite precision."""


@dataclass(frozen=True)
class Shrinkage:
    sizes: Floats
    """The components are those of the sample's variables multiplied by these."""
    eigenvalues: Floats
    portfolios: Floats
    """The eigenvectors, as weights on the sample's own variables."""
    variances: Floats
    """Along each component and last, where the components are fewer than p, along any other direction."""

    @classmethod
    def of(cls, sample: Sample, rows: Rows, model: Precision, workers: Workers) -> Self:
        """For the sample of these rows.

        Shrinkage pulls towards equal variances. That suits the variables less than their residuals, which
        only the `model` knows, and roughly. So the units lie halfway between the two.
        """
        sizes = (model.diagonal() * sample.covariance.total_variances).clip(1, _MOST_INFLATION) ** 0.25
        if sample.covariance.root.shape[1] > HUGE:
            quick = cls._in_units(sample, rows, sizes, True, workers)
            if quick.variances[0] < _SINGLE_RANGE * quick.variances[-1]:
                return quick
        return cls._in_units(sample, rows, sizes, False, workers)

    @classmethod
    def _in_units(cls, sample: Sample, rows: Rows, sizes: Floats, single: bool, workers: Workers) -> Self:
        p, variances = sample.p, sample.covariance.total_variances
        eigenvalues, axes, turned = _components(sample.covariance, sizes, single, workers)
        rank = len(eigenvalues)
        if rank > LARGE and rows.independence > _INDEPENDENT:
            along = _by_formula(eigenvalues, rows.divisor, p)
        else:
            # In the components' coordinates, the folds cost nothing that grows with p.
            if turned is not None and len(rows.values) <= p:  # The root is the rows themselves.
                scores = replace(rows, values=turned * np.sqrt(rows.divisor))
            else:
                deviations = sample.deviations(rows) * sizes
                scores = replace(rows, values=deviations @ axes if rank < p else deviations)
            squares = workers.map(_held_out_squares, rows.folds(_FOLDS, run_length=1), scores, p)
            along = np.sum(squares, axis=0) / rows.divisor
        directions = np.append(np.ones(rank), p - rank)[:p]
        shrunk = isotonic_regression(along[:p], weights=directions, increasing=False).x
        axes *= sizes[:, None]
        return cls(sizes, eigenvalues, axes, shrunk.clip(_LEAST_VARIANCE * variances.mean()))

    def leading(self, count: int) -> Self:
        """Only the first components, so that the rest need not be kept."""
        return replace(self, portfolios=self.portfolios[:, :count].copy())

    @property
    def precision(self) -> Precision:
        precisions = 1 / self.variances
        # With all p components any level would do. The least keeps the sum definite whatever their rounding.
        level = precisions[-1] if len(self.eigenvalues) < len(self.sizes) else precisions[0]
        diagonal = diags_array(level * self.sizes**2, format="csr")
        return Precision(diagonal, self.portfolios, precisions[: len(self.eigenvalues)] - level)


def _components(
    covariance: Covariance, sizes: Floats, single: bool, workers: Workers
) -> tuple[Floats, Floats, Floats | None]:
    """The nonzero eigenvalues of S in other units, and their eigenvectors V; and W′V, where it comes free."""
    if covariance.products is not None and covariance.root.shape[1] >= covariance.p:
        return *all_components(covariance.products, single, sizes), None
    eigenvalues, vectors = all_components(gram(covariance.root * sizes[:, None], workers), single)
    axes = product(covariance.root, vectors / np.sqrt(eigenvalues), workers)
    axes *= sizes[:, None]
    return eigenvalues, axes, vectors * np.sqrt(eigenvalues)


def _by_formula(eigenvalues: Floats, n: int, p: int) -> Floats:
    """Many independent rows need none held out. Where p is near n, the formula fails for the last few."""
    along = np.append(*shrunk_eigenvalues(eigenvalues, n, p))
    return along.clip(along[round((1 - _NEAR) * len(along))] if abs(p / n - 1) < 2 * _NEAR else 0)


def _held_out_squares(held_out: Mask, scores: Rows, p: int) -> Floats:
    """The fold's sums of squares along the other folds' components, then along a direction outside these."""
    training = scores[~held_out]
    mean = training.mean
    eigenvalues, root = principal_root(training.centred(mean), Workers())
    deviations = scores[held_out].centred(mean)
    along = ((deviations @ root) ** 2).sum(axis=0) / eigenvalues
    outside = ((deviations**2).sum() - along.sum()) / max(p - len(along), 1)
    return np.append(along, np.full(scores.values.shape[1] + 1 - len(along), outside))

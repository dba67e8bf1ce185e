"""Nonlinear shrinkage: the sample's eigenvectors, with the variances that held-out rows have along them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.sample.folds import Split
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import gram, principal_root, product
from ipod_cli.linalg.precision import Precision
from ipod_cli.linalg.spectrum import HUGE, all_components, shrunk_eigenvalues
from ipod_cli.runtime.workers import Workers

_FOLDS = 5
_MANY_COMPONENTS, _INDEPENDENT = 300, 0.95
_NEAR = 1.25
"""Within this ratio of each other, n and p are near."""
_FRAIL = 0.15
"""This last share of the components can depend on single rows."""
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
    def of(cls, sample: Sample, model: Precision, workers: Workers) -> Self:
        """With all the components.

        Shrinkage pulls towards equal variances. That suits the variables less than their residuals, which
        only the `model` knows, and roughly. So the units lie halfway between the two.
        """
        sizes = (model.diagonal() * sample.covariance.total_variances).clip(1, _MOST_INFLATION) ** 0.25
        if sample.covariance.root.shape[1] > HUGE:
            quick = cls._in_units(sample, sizes, True, workers)
            if quick.variances[0] < _SINGLE_RANGE * quick.variances[-1]:
                return quick
        return cls._in_units(sample, sizes, False, workers)

    @classmethod
    def of_leading(cls, sample: Sample, model: Precision, count: int, workers: Workers) -> Self:
        """With only the first. Many independent rows then need no full decomposition."""
        own = sample.eigenvalues[: sample.rows.divisor - 1]  # Any others come from probes.
        if not _is_plenty(own, sample.rows):
            return cls.of(sample, model, workers).leading(count)
        loadings = sample.without_components(count, rough=True).loadings
        lengths = np.linalg.norm(loadings, axis=0)
        eigenvalues = np.append(lengths**2, own[len(lengths) :])
        variances = _monotone(_by_formula(own, None, sample.rows.divisor, sample.p), sample)
        return cls(np.ones(sample.p), eigenvalues, loadings / lengths, variances)

    @classmethod
    def _in_units(cls, sample: Sample, sizes: Floats, single: bool, workers: Workers) -> Self:
        p, rows = sample.p, sample.rows
        eigenvalues, axes, turned = _components(sample.covariance, sizes, single, workers)
        # The probes that stand for gaps move the least eigenvalues, and the formula would believe them.
        if _is_plenty(eigenvalues, rows) and len(rows.values) <= rows.divisor:
            along = _by_formula(eigenvalues, turned, rows.divisor, p)
        else:
            # In the components' coordinates, the folds cost nothing that grows with p.
            if turned is not None and len(rows.values) <= p:  # The root is the rows themselves.
                scores = replace(rows, values=turned * np.sqrt(eigenvalues))
            else:
                resized = rows.values * sizes
                scores = replace(rows, values=resized @ axes if len(eigenvalues) < p else resized)
            squares = workers.map(_held_out_squares, rows.folds(_FOLDS, run_length=1), scores, p)
            along = np.sum(squares, axis=0)
        axes *= sizes[:, None]
        return cls(sizes, eigenvalues, axes, _monotone(along, sample))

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
    """The nonzero eigenvalues of S in other units, and their vectors; and W′W's, where they come free."""
    if covariance.products is not None and covariance.root.shape[1] >= covariance.p:
        values, axes = all_components(covariance.products, single, sizes)
        return values, axes.astype(float, copy=False), None
    root = np.multiply(covariance.root, sizes[:, None], dtype=np.float32 if single else float)
    eigenvalues, vectors = all_components(gram(root, workers), single)
    axes = product(root, (vectors / np.sqrt(eigenvalues)).astype(root.dtype), workers)
    return eigenvalues, axes, vectors


def _is_plenty(eigenvalues: Floats, rows: Rows) -> bool:
    """Whether there are so many independent rows that none need be held out."""
    many = _MANY_COMPONENTS * (2 if _is_nearly_square(rows.divisor, rows.values.shape[1]) else 1)
    return len(eigenvalues) > many and rows.independence > _INDEPENDENT


def _is_nearly_square(n: int, p: int) -> bool:
    return 1 / _NEAR < p / n < _NEAR


def _monotone(along: Floats, sample: Sample) -> Floats:
    """From a variance for each component, and one for all other directions."""
    directions = np.append(np.ones(len(along) - 1), sample.p + 1 - len(along))[: sample.p]
    variances = isotonic_regression(along[: sample.p], weights=directions, increasing=False).x
    return variances.clip(_LEAST_VARIANCE * sample.covariance.total_variances.mean())


def _by_formula(eigenvalues: Floats, turned: Floats | None, n: int, p: int) -> Floats:
    """A variance for each component, and one for all other directions.

    Unless the rows well outnumber p, one that nearly repeats others makes a tiny eigenvalue, and the formula
    would take that for the variables' doing. So the last components are held between safer values.
    """
    along = np.append(*shrunk_eigenvalues(eigenvalues, n, p))
    if n >= _NEAR * p:
        return along
    last = round((1 - _FRAIL) * len(along))
    least = most = along[last]
    if turned is not None and not _is_nearly_square(n, p):
        # Each row's squared distance from the span of the others, which is one of p − rank + 1 dimensions.
        distances = n / np.einsum("ij,ij,j->i", turned, turned, 1 / eigenvalues)
        least = np.median(distances) / (p - len(eigenvalues) + 1)
    along[last:-1], along[-1] = along[last:-1].clip(least, max(least, most)), least
    return along


def _held_out_squares(split: Split, scores: Rows, p: int) -> Floats:
    """The fold's sums of squares along the other folds' components, then along a direction outside these."""
    training, held = (scores[part] for part in split)
    mean = training.mean
    eigenvalues, root = principal_root(training.centred(mean), Workers())
    deviations = held.centred(mean)
    along = ((deviations @ root) ** 2).sum(axis=0) / eigenvalues
    outside = ((deviations**2).sum() - along.sum()) / max(p - len(along), 1)
    return np.append(along, np.full(scores.values.shape[1] + 1 - len(along), outside))

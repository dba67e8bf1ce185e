"""The sample covariance of some rows, in the form that every estimator starts from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.errors import VariableError
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import principal_root
from ipod_cli.runtime.workers import Workers

_LEAST_SPREAD = 0.3
"""A variable that hardly moves in some of the rows is given this share of its spread in all of them."""


@dataclass(frozen=True)
class Sample:
    """S = WW′ for the rows (z − mean) / scale. The columns of W are the principal components' loadings."""

    covariance: Covariance
    eigenvalues: Floats
    mean: Floats
    scale: Floats
    n: int
    """The number of independent rows that would hold as much."""
    units: Floats | None
    """The variables' own units, where they were not standardised."""

    @classmethod
    def of(cls, rows: Rows, units: Floats | None, workers: Workers, least_spread: Floats | float = 0) -> Self:
        """Standardise the rows or, given the `units` that they were divided by, restore these."""
        mean = rows.mean
        deviations = rows.centred(mean)
        spread = np.maximum(
            np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / rows.divisor), least_spread
        )
        if not spread.all():
            raise VariableError(int(spread.argmin()), "is constant")
        deviations /= spread * np.sqrt(rows.divisor)
        eigenvalues, root = principal_root(deviations, workers)
        sizes = np.ones(len(root))
        if units is not None:
            # Rotating the standardised root keeps small variables exact beside large ones.
            sizes = spread * units
            root *= sizes[:, None]
            root = root @ np.linalg.eigh(root.T @ root)[1][:, ::-1]
            eigenvalues = np.einsum("ij,ij->j", root, root)
        return cls(Covariance.from_root(root, sizes**2), eigenvalues, mean, spread / sizes, rows.n, units)

    def of_some(self, rows: Rows, workers: Workers) -> Self:
        """The sample of a fold or a subsample of the rows behind this one."""
        return self.of(rows, self.units, workers, _LEAST_SPREAD * self.spread)

    @property
    def spread(self) -> Floats:
        """The rows' standard deviations."""
        return self.scale * np.sqrt(self.covariance.total_variances)

    @property
    def spectrum(self) -> Floats:
        """The eigenvalues that n independent rows can support. Copies and probes add tiny ones."""
        return self.eigenvalues[: self.n - 1]

    @property
    def p(self) -> int:
        return self.covariance.p

    def deviations(self, rows: Rows) -> Floats:
        """Any rows, centred and scaled as this sample's were."""
        deviations = rows.centred(self.mean)
        deviations /= self.scale
        return deviations

    def without_components(self, k: int) -> Covariance:
        """C = S − Σⱼ≤K μⱼξⱼξⱼ′. At least one component stays."""
        rank = len(self.eigenvalues)
        k = max(0, min(k, rank - 1))
        return self.covariance.without_factors(np.eye(rank, k), self.covariance.root[:, :k].copy())

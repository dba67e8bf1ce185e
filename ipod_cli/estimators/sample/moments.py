"""The sample covariance of some rows, in the form that every estimator starts from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.errors import VariableError
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.covariance import Covariance, is_worth_holding
from ipod_cli.linalg.dense import cholesky_root, gram
from ipod_cli.linalg.spectrum import Spectrum
from ipod_cli.runtime.workers import Workers

_LEAST_SPREAD = 0.3
"""A variable that hardly moves in some of the rows is given this share of its spread in all of them."""


@dataclass(frozen=True)
class Sample:
    """S = WW′ for the rows (z − mean) / scale. W is these rows or, if they outnumber p, a Cholesky factor."""

    covariance: Covariance
    components: Spectrum
    """Of W′W, or of S itself where `is_square`."""
    is_square: bool
    mean: Floats
    scale: Floats
    n: int
    """The number of independent rows that would hold as much."""
    units: Floats | None
    """The variables' own units, where they were not standardised."""

    @classmethod
    def of(
        cls,
        rows: Rows,
        units: Floats | None,
        workers: Workers,
        least_spread: Floats | float = 0,
        searched: bool = True,
    ) -> Self:
        """Standardise the rows or, given the `units` that they were divided by, restore these.

        A sample that will not be `searched` for edges has no use for quick access to its entries.
        """
        mean = rows.mean
        deviations = rows.centred(mean)
        spread = np.maximum(
            np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / rows.divisor), least_spread
        )
        if not spread.all():
            raise VariableError(int(spread.argmin()), "is constant")
        deviations /= spread * np.sqrt(rows.divisor)
        n, p = deviations.shape
        products = gram(deviations, workers) if n > p or (searched and is_worth_holding(p, n)) else None
        root = cholesky_root(products) if products is not None and n > p else deviations.T
        del deviations
        sizes = np.ones(p) if units is None else spread * units
        if units is not None:  # Scaling the standardised root keeps small variables exact beside large ones.
            root, products = (
                root * sizes[:, None],
                None if products is None else products * np.outer(sizes, sizes),
            )
        covariance = Covariance.from_root(root, sizes**2, products)
        is_square = products is not None and n >= p and units is None
        components = Spectrum(
            products if products is not None and is_square else gram(covariance.root, workers)
        )
        return cls(covariance, components, is_square, mean, spread / sizes, rows.n, units)

    def of_some(self, rows: Rows, workers: Workers) -> Self:
        """The sample of a fold or a subsample of the rows behind this one."""
        return self.of(rows, self.units, workers, _LEAST_SPREAD * self.spread)

    @property
    def spread(self) -> Floats:
        """The rows' standard deviations."""
        return self.scale * np.sqrt(self.covariance.total_variances)

    @property
    def eigenvalues(self) -> Floats:
        return self.components.values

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

    def without_components(self, k: int, rough: bool = False) -> Covariance:
        """C = S − Σⱼ≤K μⱼξⱼξⱼ′. At least one component stays. `rough` ones will do to start a search."""
        root, (values, vectors) = self.covariance.root, self.components.leading(k, rough)
        directions = root.T @ vectors / np.sqrt(values) if self.is_square else vectors
        return self.covariance.without_factors(directions, root @ directions)

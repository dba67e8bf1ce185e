"""The sample covariance of some rows, in the form that every estimator starts from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import VariableError
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.covariance import Covariance, is_worth_holding
from ipod_cli.linalg.dense import cholesky_root, column_blocks, gram
from ipod_cli.linalg.spectrum import Spectrum
from ipod_cli.runtime.workers import Workers

_LEAST_SPREAD = 0.3
"""A variable that hardly moves in some of the rows is given this share of its spread in all of them."""


@dataclass(frozen=True)
class Sample:
    """S = WW′ for the rows (z − mean) / scale. W is these rows or, if they outnumber p, a Cholesky factor."""

    rows: Rows
    """Also divided by √divisor, so that their products are S. Where they are W, the two share one array."""
    covariance: Covariance
    components: Spectrum
    """Of W′W, or of S itself where `is_square`."""
    is_square: bool
    mean: Floats
    scale: Floats
    is_standardised: bool

    @classmethod
    def of(cls, rows: Rows, units: Floats | None, workers: Workers, searched: bool = True) -> Self:
        """Standardise the rows or, given the `units` that they were divided by, restore these.

        A sample that will not be `searched` for edges has no use for quick access to its entries.
        """
        standard = _standardised(rows, slice(None), np.zeros(rows.values.shape[1]), workers)
        del rows
        return cls._of_standard(*standard, units, searched, workers)

    def of_some(self, kept: Indices, workers: Workers) -> Self:
        """The sample of a fold or a subsample. Its mean and scale apply to this one's `rows`."""
        root_n = np.full(self.p, np.sqrt(self.rows.divisor))
        least = _LEAST_SPREAD * np.sqrt(self.covariance.total_variances) / root_n
        standard = _standardised(self.rows, kept, least, workers)
        return self._of_standard(*standard, None if self.is_standardised else root_n, True, workers)

    @classmethod
    def _of_standard(
        cls, rows: Rows, mean: Floats, spread: Floats, units: Floats | None, searched: bool, workers: Workers
    ) -> Self:
        values, (n, p) = rows.values, rows.values.shape
        products = gram(values, workers) if n > p or (searched and is_worth_holding(p, n)) else None
        root = cholesky_root(products) if products is not None and n > p else values.T
        sizes = np.ones(p) if units is None else spread * units
        if units is not None:  # Scaling the standardised root keeps small variables exact beside large ones.
            values *= sizes
            root = root * sizes[:, None] if n > p else root
            products = None if products is None else products * np.outer(sizes, sizes)
        is_square = products is not None and n >= p and units is None
        components = Spectrum(
            products if products is not None and is_square else gram(root, workers), workers
        )
        covariance = Covariance.from_root(root, sizes**2, products)
        return cls(rows, covariance, components, is_square, mean, spread / sizes, units is None)

    @property
    def n(self) -> int:
        return self.rows.n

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
        """Rows like those that this sample was made from, centred and scaled as they were."""
        deviations = rows.centred(self.mean)
        deviations /= self.scale
        return deviations

    def without_components(self, k: int, rough: bool = False) -> Covariance:
        """C = S − Σⱼ≤K μⱼξⱼξⱼ′. At least one component stays. `rough` ones will do to start a search."""
        root, (values, vectors) = self.covariance.root, self.components.leading(k, rough)
        directions = root.T @ vectors / np.sqrt(values) if self.is_square else vectors
        return self.covariance.without_factors(directions, root @ directions)


def _standardised(
    rows: Rows, kept: Indices | slice, least_spread: Floats, workers: Workers
) -> tuple[Rows, Floats, Floats]:
    """The `kept` rows, centred and with columns of unit length; and the means and spreads that they had."""
    some = replace(rows, values=rows.values[:, :0])[kept]
    values = np.empty((len(some.counts), len(least_spread)), order="F")

    def fill(columns: slice) -> Floats:
        block = replace(rows, values=rows.values[:, columns])[kept]
        deviations = block.centred(mean := block.mean)
        spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / some.divisor)
        if not (spread := np.maximum(spread, least_spread[columns])).all():
            raise VariableError(columns.start + int(spread.argmin()), "is constant")
        np.divide(deviations, spread * np.sqrt(some.divisor), out=values[:, columns])
        return np.array([mean, spread])

    mean, spread = np.hstack(workers.map(fill, column_blocks(values)))
    return replace(some, values=values), mean, spread

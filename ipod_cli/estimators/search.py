"""Fit the model y = Bf + ε: choose a graph, refit Ωε, re-estimate B, and go round until the graph settles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.empirical_null import inflation_factors
from ipod_cli.estimators.edges.selection import Neighbourhood, Selection, Selector
from ipod_cli.estimators.factors.loadings import MOST_STEPS, reestimate_factors, rotated_and_shrunk
from ipod_cli.estimators.fit import Details
from ipod_cli.estimators.latent.information import Information
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import product
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

PARTNERS = 20
_ROUNDS = 8
_FIRST_ROWS, _FACTOR_STEPS = 150, 25
_STEP_TOLERANCE = 0.02
"""On the squared change in the residual variances, in units of their sampling variance."""
_EDGE_TOLERANCE = 0.05
"""On the share of the edges that a round changes."""


@dataclass(frozen=True)
class Model:
    """Loadings B and a residual precision Ωε."""

    loadings: Floats
    residual: csr_array

    @property
    def precision(self) -> Precision:
        return Precision.from_factors(self.residual, self.loadings)

    def scores(self, values: Floats, mean: Floats, workers: Workers) -> Floats:
        """E[f | y] = B′Ω(y − mean)."""
        weights = self.precision @ self.loadings
        return product(values, weights, workers) - mean @ weights

    def divided_by(self, scale: Floats) -> Model:
        """The model of the variables y / scale."""
        return Model(self.loadings / scale[:, None], scale_symmetric(self.residual, scale))


@dataclass(frozen=True)
class Search:
    """A fit in progress, in its sample's units."""

    sample: Sample
    covariance: Covariance
    """S − BB′ for the loadings so far."""
    partners: Sets
    """Each variable's strongest correlations, once the first loadings are taken out."""
    selection: Selection
    inflation_factors: Floats | None = None
    """Of the variables' likelihood ratios with unrelated ones, as the last round left them."""
    changed: float = np.inf
    """The number of edges that came or went in the last round, as a share of the larger graph."""
    factors_converged: bool = True
    information: Information | None = None
    """What the sample holds, if it is of expected rows. Its loadings are then EM's to move."""

    @classmethod
    def start(cls, sample: Sample, k: int, workers: Workers) -> Self:
        """From K principal components, moved one step towards factor analysis."""
        covariance = sample.without_components(k, rough=True)
        variances = covariance.variances.clip(1e-2 * covariance.total_variances)
        covariance = reestimate_factors(covariance, diags_array(1 / variances, format="csr"), workers)
        return cls(
            sample, covariance, strongest_partners(covariance.correlation(), PARTNERS, workers), Selection()
        )

    @classmethod
    def converged(cls, sample: Sample, k: int, select: Selector, workers: Workers) -> Self:
        return cls.start(sample, k, workers).settled(select, workers)

    def settled(self, select: Selector, workers: Workers) -> Self:
        """Go round until few edges change, or until a round changes no fewer than the one before."""
        search = self
        for _ in range(_ROUNDS):
            before, search = search.changed, search.next_round(select, workers)
            if search.has_converged or before <= search.changed < np.inf:
                break
        return search

    @property
    def graph(self) -> csr_array:
        assert self.selection.graph is not None
        return self.selection.graph

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood.of(self.partners, self.selection.graph, self.inflation_factors, self.information)

    @property
    def has_converged(self) -> bool:
        return self.changed <= _EDGE_TOLERANCE

    def next_round(self, select: Selector, workers: Workers) -> Self:
        search = self._continued(select, workers) if self.selection.graph is None else self
        search = search.reselected(select, workers).with_new_factors(workers)
        related = search.neighbourhood.working
        factors = inflation_factors(
            search.covariance, search.graph, related, self.sample.n, self.information, workers
        )
        return replace(search, inflation_factors=factors)

    def _continued(self, select: Selector, workers: Workers) -> Self:
        search = self
        for rows in self.fewer_rows():
            search = search.as_if(rows, select, workers)
        return search

    def fewer_rows(self) -> Iterator[int]:
        """A continuation method: rounds that act as if there were fewer rows, and four times more each round.

        The first loadings are biased, and many rows would make that bias significant. False edges would then
        absorb it, and keep the loadings from ever moving. Strong edges alone set them right.
        """
        rows = max(_FIRST_ROWS, 2 * self.sample.p)
        while self.covariance.k and not self.information and 2 * rows <= self.sample.n:
            yield rows
            rows *= 4

    def as_if(self, rows: int, select: Selector, workers: Workers) -> Self:
        """One such round. Its edges' evidence is scaled up to that of the next."""
        search = self.reselected(select, workers, rows).with_new_factors(workers)
        return replace(search, selection=Selection(min(4, self.sample.n / rows) * search.graph))

    def reselected(self, select: Selector, workers: Workers, rows: int = 0, final: bool = False) -> Self:
        neighbourhood, graph = self.neighbourhood, self.selection.graph
        covariance = self.covariance.for_reading(neighbourhood.working, workers)
        search = replace(
            self,
            covariance=covariance,
            selection=select(covariance, rows or self.sample.n, neighbourhood, final, workers),
        )
        if graph is None:
            return search
        return replace(
            search, changed=((graph != 0) != (search.graph != 0)).nnz / max(search.graph.nnz, graph.nnz, 1)
        )

    def certified(self, select: Selector, workers: Workers) -> Self:
        """After a last round, in which any LPs are solved by HiGHS on all the variables."""
        return self.reselected(select, workers, final=True)

    def on_graph(self, graph: csr_array, workers: Workers) -> Self:
        return replace(self, selection=replace(self.selection, graph=graph)).with_new_factors(workers)

    def with_new_factors(self, workers: Workers) -> Self:
        """Alternate between Ωε and B on this graph, until B moves by much less than its standard error."""
        if not self.covariance.k or self.information:
            return self
        covariance, refit = self.covariance, Refit(self.graph, self.sample.n)
        for _ in range(_FACTOR_STEPS):
            before = covariance.variances
            covariance = reestimate_factors(covariance, refit.by_regressions(covariance, workers), workers)
            if (
                converged := self.sample.n * np.mean(np.log(covariance.variances / before) ** 2)
                < _STEP_TOLERANCE
            ):
                break
        return replace(self, covariance=covariance, factors_converged=bool(converged))

    def moved_to(
        self, sample: Sample, covariance: Covariance, information: Information, workers: Workers
    ) -> Self:
        """The same edges, on the expected rows of a model whose loadings are those of `covariance`."""
        partners = strongest_partners(covariance.correlation(), PARTNERS, workers) | information.neighbours
        return replace(self, sample=sample, covariance=covariance, partners=partners, information=information)

    def quick_residual(self, workers: Workers) -> csr_array:
        return Refit(self.graph, self.sample.n).by_regressions(self.covariance, workers)

    def definite_model(self, workers: Workers) -> Model:
        """With the regressions' Ωε, shrunk until it is positive definite."""
        residual, _ = Refit(self.graph, self.sample.n).by_likelihood(self.covariance, 0, workers)
        return Model(rotated_and_shrunk(self.covariance, self.sample.n), residual)

    def likeliest_model(self, workers: Workers) -> tuple[Model, Details]:
        """Alternate between the likeliest Ωε given B and the likeliest B given Ωε."""
        covariance, refit, residual = self.covariance, Refit(self.graph, self.sample.n), None
        for _ in range(2):
            residual, details = refit.by_likelihood(covariance, MOST_STEPS, workers, residual)
            covariance = reestimate_factors(covariance, residual, workers)
        assert residual is not None
        return Model(rotated_and_shrunk(covariance, self.sample.n), residual), details

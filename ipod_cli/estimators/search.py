"""Fit the model y = Bf + ε: choose a graph, refit Ωε, re-estimate B, and go round until the graph settles."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.selection import Neighbourhood, Selection, Selector
from ipod_cli.estimators.factors.loadings import reestimate_factors, rotated_and_shrunk
from ipod_cli.estimators.fit import Details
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
_FIRST_ROWS, _FACTOR_STEPS, _REFIT_STEPS = 150, 25, 60
_STEP_TOLERANCE, _SCREEN_TOLERANCE = 0.02, 0.5
"""Movements of the residual variances, in units of their sampling variance."""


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

    def divided_by(self, scale: Floats) -> "Model":
        """The model of the variables y / scale."""
        return Model(self.loadings / scale[:, None], scale_symmetric(self.residual, scale))


@dataclass(frozen=True)
class Search:
    """A fit in progress, in its sample's units."""

    sample: Sample
    covariance: Covariance
    """S − BB′ for the loadings so far."""
    partners: Sets | None = None
    screened: Floats | None = None
    """The residual variances when the partners were found."""
    selection: Selection | None = None
    earlier: csr_array | None = None
    """The graph before that one."""
    is_settled: bool = False
    """Whether the last round left the graph about as it was."""
    factors_converged: bool = True

    @classmethod
    def start(cls, sample: Sample, k: int, workers: Workers) -> Self:
        """From K principal components, moved one step towards factor analysis."""
        covariance = sample.without_components(k, rough=True)
        independent = diags_array(
            1 / covariance.variances.clip(1e-2 * covariance.total_variances), format="csr"
        )
        return cls(sample, reestimate_factors(covariance, independent, workers))

    @property
    def graph(self) -> csr_array:
        assert self.selection is not None
        return self.selection.graph

    @classmethod
    def settled(
        cls, sample: Sample, k: int, select: Selector, workers: Workers, rounds: int | None = None
    ) -> Self:
        """Go round until the graph settles, or the rounds run out."""
        search = cls.start(sample, k, workers)
        for _ in range(rounds or _ROUNDS):
            if (search := search.next_round(select, workers)).is_settled:
                break
        return search

    def next_round(self, select: Selector, workers: Workers) -> Self:
        search = self if self.selection else self._warmed_up(select, workers)
        return search.reselected(select, False, workers).with_new_factors(workers)

    def _warmed_up(self, select: Selector, workers: Workers) -> Self:
        """Rounds that act as if there were fewer rows, four times more each round.

        The first loadings are biased, and many rows would make that bias significant. False edges would then
        absorb it, and keep the loadings from ever moving. Strong edges alone set them right.
        """
        search, rows = self, max(_FIRST_ROWS, 2 * self.sample.p)
        while self.covariance.k and 2 * rows <= self.sample.n:
            search = search.reselected(select, False, workers, rows).with_new_factors(workers)
            growth = min(4, self.sample.n / rows)
            search, rows = (
                replace(search, selection=Selection(growth * search.graph), is_settled=False),
                4 * rows,
            )
        return search

    def reselected(self, select: Selector, final: bool, workers: Workers, rows: int | None = None) -> Self:
        search, graph = self._screened(workers), self.selection.graph if self.selection else None
        assert search.partners is not None
        neighbourhood = Neighbourhood.of(search.partners, graph, self.earlier)
        covariance = self.covariance.for_reading(neighbourhood.working, workers)
        selection = select(covariance, rows or self.sample.n, neighbourhood, final, workers)
        return replace(
            search,
            covariance=covariance,
            selection=selection,
            earlier=graph,
            is_settled=graph is not None and _has_settled(graph, selection.graph),
        )

    def doubtful_graph(self, select: Selector, workers: Workers) -> csr_array:
        """Another round's graph, with the edges too doubtful to list. The tests and the matrix share it."""
        if id(select) not in self._doubtful_graphs:
            lenient = select.lenient()
            assert lenient is not None
            self._doubtful_graphs[id(select)] = self.reselected(lenient, False, workers).graph
        return self._doubtful_graphs[id(select)]

    @cached_property
    def _doubtful_graphs(self) -> dict[int, csr_array]:
        return {}

    def _screened(self, workers: Workers) -> Self:
        """With each variable's strongest correlations, found again if the factors have moved."""
        if self.screened is not None and self._movement(self.screened) < _SCREEN_TOLERANCE:
            return self
        partners = strongest_partners(self.covariance.correlation(), PARTNERS, workers)
        return replace(self, partners=partners, screened=self.covariance.variances)

    def with_new_factors(self, workers: Workers) -> Self:
        """Alternate between Ωε and B on this graph, until B moves by much less than its standard error."""
        if not self.covariance.k:
            return self
        search, refit = self, Refit(self.graph, self.sample.n)
        for _ in range(_FACTOR_STEPS):
            before = search.covariance
            search = replace(
                search, covariance=reestimate_factors(before, refit.by_regressions(before, workers), workers)
            )
            if search._movement(before.variances) < _STEP_TOLERANCE:
                return replace(search, factors_converged=True)
        return replace(search, factors_converged=False)

    def _movement(self, variances: Floats) -> float:
        return float(self.sample.n * np.mean(np.log(self.covariance.variances / variances) ** 2))

    def moved_to(self, sample: Sample, k: int, workers: Workers) -> Self:
        """The same graph, with K factors from another sample of the same variables."""
        covariance = self.start(sample, k, workers).covariance
        return replace(self, sample=sample, covariance=covariance, is_settled=False).with_new_factors(workers)

    def quick_residual(self, workers: Workers) -> csr_array:
        return Refit(self.graph, self.sample.n).by_regressions(self.covariance, workers)

    def quick_model(self, workers: Workers) -> Model:
        """Good enough to score on held-out rows, though perhaps indefinite."""
        return Model(rotated_and_shrunk(self.covariance, self.sample.n), self.quick_residual(workers))

    def definite_model(self, workers: Workers) -> Model:
        """The same, shrunk until it is positive definite."""
        residual, _ = Refit(self.graph, self.sample.n).by_likelihood(self.covariance, 0, workers)
        return Model(rotated_and_shrunk(self.covariance, self.sample.n), residual)

    def likeliest_model(self, workers: Workers) -> tuple[Model, Details]:
        """Alternate between the likeliest Ωε given B and the likeliest B given Ωε."""
        covariance, refit, residual = self.covariance, Refit(self.graph, self.sample.n), None
        for _ in range(2):
            residual, details = refit.by_likelihood(covariance, _REFIT_STEPS, workers, residual)
            covariance = reestimate_factors(covariance, residual, workers)
        assert residual is not None
        return Model(rotated_and_shrunk(covariance, self.sample.n), residual), details


def _has_settled(before: csr_array, after: csr_array) -> bool:
    """Few edges changed or, since on real data weak ones flicker for ever, as many came as went."""
    changes = ((before != 0) != (after != 0)).nnz
    return changes <= 0.02 * after.nnz or abs(after.nnz - before.nnz) <= 0.1 * changes

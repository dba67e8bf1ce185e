"""Fit the model y = Bf + ε: choose a graph, refit Ωε, re-estimate B, and go round until the graph settles."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.selection import Neighbourhood, Selection, Selector
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import product
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

PARTNERS = 20
_FIRST_ROWS, _FACTOR_STEPS = 150, 25
FEW_VARIABLES = 1000
"""Up to this many, an error in the graph moves the factors, and screening is cheap enough to repeat."""


@dataclass(frozen=True)
class Model:
    """Loadings B and a residual precision Ωε."""

    loadings: Floats
    residual: csr_array

    @property
    def precision(self) -> Precision:
        return Precision.from_factors(self.residual, self.loadings)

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
    selection: Selection | None = None
    settled_by: Selector | None = None
    """The selector under which the graph stopped changing."""

    @classmethod
    def start(cls, sample: Sample, k: int, workers: Workers) -> Self:
        """From K principal components, moved one step towards factor analysis."""
        covariance = sample.without_components(k)
        independent = diags_array(
            1 / covariance.variances.clip(1e-2 * covariance.total_variances), format="csr"
        )
        return cls(sample, reestimate_factors(covariance, independent, workers))

    @property
    def graph(self) -> csr_array:
        assert self.selection is not None
        return self.selection.graph

    def sketched(self, select: Selector, workers: Workers) -> Self:
        """Enough rounds to compare this fit with others. Later ones add only weak edges."""
        return self.run(select, 3 if self.sample.p <= FEW_VARIABLES else 1, workers)

    def run(self, select: Selector, most_rounds: int, workers: Workers) -> Self:
        search = self if self.selection else self._warmed_up(select, workers)
        for _ in range(most_rounds):
            if search.settled_by is select:
                break
            search = search.reselected(select, False, workers).with_new_factors(workers)
        return search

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
                replace(search, selection=Selection(growth * search.graph), settled_by=None),
                4 * rows,
            )
        return search

    def reselected(self, select: Selector, final: bool, workers: Workers, rows: int | None = None) -> Self:
        partners, graph = self.partners, self.selection.graph if self.selection else None
        if partners is None or (self.covariance.k and self.sample.p <= FEW_VARIABLES):
            partners = strongest_partners(self.covariance.correlation(), PARTNERS, workers)
        neighbourhood = Neighbourhood.of(partners, graph)
        selection = select(self.covariance, rows or self.sample.n, neighbourhood, final, workers)
        settled = graph is not None and _has_settled(graph, selection.graph)
        return replace(self, partners=partners, selection=selection, settled_by=select if settled else None)

    def with_new_factors(self, workers: Workers) -> Self:
        """Alternate between Ωε and B on this graph, until B moves by much less than its standard error."""
        covariance, n = self.covariance, self.sample.n
        if covariance.k:
            refit = Refit(self.graph, n)
            for _ in range(_FACTOR_STEPS if self.sample.p <= FEW_VARIABLES else 1):
                before = covariance.variances
                covariance = reestimate_factors(
                    covariance, refit.by_regressions(covariance, workers), workers
                )
                if n * np.mean(np.log(covariance.variances / before) ** 2) < 0.02:
                    break
        return replace(self, covariance=covariance)

    def moved_to(self, sample: Sample, workers: Workers) -> Self:
        """The same graph, with factors from another sample of the same variables."""
        moved = replace(self.start(sample, self.covariance.k, workers), selection=self.selection)
        return moved.with_new_factors(workers)

    def quick_model(self, workers: Workers) -> Model:
        """Good enough to score on held-out rows, though perhaps indefinite."""
        residual = Refit(self.graph, self.sample.n).by_regressions(self.covariance, workers)
        return Model(self.covariance.loadings, residual)

    def likeliest_model(self, workers: Workers) -> Model:
        """Alternate between the likeliest Ωε given B and the likeliest B given Ωε."""
        covariance, refit, residual = self.covariance, Refit(self.graph, self.sample.n), None
        # Only an overfitted graph on few rows converges slowly, and stopping that early does it no harm.
        steps = min(max(self.sample.n // 5, 10), 100)
        for _ in range(2):
            residual, _ = refit.by_likelihood(covariance, steps, workers, residual)
            covariance = reestimate_factors(covariance, residual, workers)
        assert residual is not None
        return Model(covariance.loadings, residual)


def _has_settled(before: csr_array, after: csr_array) -> bool:
    """Few edges changed or, since on real data weak ones flicker for ever, as many came as went."""
    changes = ((before != 0) != (after != 0)).nnz
    return changes <= 0.02 * after.nnz or abs(after.nnz - before.nnz) <= 0.1 * changes <= 0.02 * after.nnz


def reestimate_factors(covariance: Covariance, residual: csr_array, workers: Workers) -> Covariance:
    """The likeliest loadings given Ωε: B = Wu·√(1 − 1/θ), for the top eigenpairs (θ, u) of W′ΩεW.

    The eigenvectors are one Rayleigh–Ritz step from the present ones. S − BB′ is then the expected residual
    covariance, and unlike that of principal components it is not singular along B.
    """
    k, root = covariance.k, covariance.root
    if not k:
        return covariance
    basis = np.linalg.qr(np.hstack([covariance.directions, root.T @ (residual @ covariance.loadings)]))[0]
    loadings = product(root, basis, workers)
    strengths, rotation = np.linalg.eigh(loadings.T @ (residual @ loadings))
    # A factor that explains nothing keeps a trace, so that its direction is not lost.
    shares = np.maximum(1 - 1 / strengths[::-1][:k].clip(1), 1e-8)
    rotation = rotation[:, ::-1][:, :k] * np.sqrt(shares)
    return covariance.without_factors(basis @ rotation, loadings @ rotation)

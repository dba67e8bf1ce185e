"""Fit the latent model: run EM on a graph, choose the edges again from the expected rows, and go round."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.selection import Selection, Selector
from ipod_cli.estimators.edges.tests import conditioning_graph
from ipod_cli.estimators.factors.loadings import MOST_STEPS
from ipod_cli.estimators.latent.expectation import Expectation, Incomplete
from ipod_cli.estimators.latent.information import Information
from ipod_cli.estimators.latent.maximisation import (
    LOOSE_TOLERANCE,
    TOLERANCE,
    likeliest_parameters,
    with_loadings_near,
)
from ipod_cli.estimators.latent.propagation import Imputation
from ipod_cli.estimators.latent.scoring import Parameters
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows, is_tall
from ipod_cli.estimators.sample.source import Source
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import cholesky_root, gram
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_ROUNDS = 6
_NEARLY_EXACT, _ALL_BUT_EXACT = 0.85, 0.95
"""Reliabilities: the share of a variable's variance that its cells remove."""
_UNSETTLED, _PROGRESS = 0.4, 0.8
"""Rounds that go on changing this share of the edges must each change at most this multiple of the last's."""


@dataclass(frozen=True)
class Completion:
    """A model of the weighted rows in the source's standard units, and the expected rows under it."""

    incomplete: Incomplete
    units: Floats | None
    """As for `Sample.of`."""
    parameters: Parameters
    imputation: Imputation
    sample: Sample
    reliabilities: Floats
    """Of each variable's cells, were the variables independent."""
    search: Search | None = None
    """On the sample, with the information that its rows hold. None for a model that is not `searched`."""
    converged: bool = False
    is_settled: bool = True
    """These say whether EM reached its limit, and whether the rounds of selection did."""

    @classmethod
    def of(cls, source: Source, units: Floats | None, workers: Workers) -> Self:
        """Under independent variables."""
        return cls._started(*Incomplete.of(source, workers), units, workers)

    def of_some(self, kept: Indices, workers: Workers) -> Self:
        """The same for some of the sample's rows, which are whole clusters."""
        clusters = np.unique(self.incomplete.clusters)[self.sample.rows.numbered_clusters()[kept]]
        return self._started(self.incomplete.within(clusters), self.imputation, self.units, workers)

    @classmethod
    def _started(
        cls, incomplete: Incomplete, imputation: Imputation, units: Floats | None, workers: Workers
    ) -> Self:
        p, regressors = len(imputation.means), incomplete.regressors
        coefficients = (regressors.T @ imputation.means.T).T / (regressors**2).sum(axis=0)
        if incomplete.design:  # A row's depth is no part of a covariate's effect.
            coefficients = incomplete.evidence.without_depth(_independent(np.ones(p)).precision, coefficients)
        parameters = Parameters(coefficients, _independent(incomplete.variances))
        expected = incomplete.expect(coefficients, parameters.model.precision, imputation, True, workers)
        sample = _sample(incomplete, parameters, expected, units, workers)
        reliabilities = expected.reliabilities.mean(axis=1, dtype=float)
        return cls(incomplete, units, parameters, expected.imputation, sample, reliabilities)

    @property
    def k(self) -> int:
        return self.parameters.model.loadings.shape[1]

    @property
    def reliability(self) -> float:
        return float(self.reliabilities.mean())

    @property
    def is_nearly_exact(self) -> bool:
        """Whether expected rows may choose K and the first loadings as observed ones would."""
        return self.reliability > _NEARLY_EXACT

    def deviance(self, workers: Workers) -> float:
        """−2 ln of the cells' probability under the model, up to a constant."""
        model = self.parameters.model
        graph = csr_array(model.residual - diags_array(model.residual.diagonal()))
        log_det = Refit(graph, self.sample.n).log_det(model.residual)
        log_det -= Precision.from_matrix(model.residual).log_det_lost_to(model.loadings)
        coefficients = self.parameters.coefficients
        return self.incomplete.deviance(coefficients, model.precision, log_det, self.imputation, workers)

    def searched(self, k: int, select: Nodewise, workers: Workers) -> Self:
        """With K factors, and the edges that `select` chooses.

        The model also holds the doubtful edges, so that a pair's test can be conditional on its rivals. While
        many edges still change, EM need not go far.
        """
        completion, search = self, Search.start(self.sample, k, workers)
        # Inexact cells bias the loadings far more, so then EM runs between the first rounds too.
        for rows in [] if self.is_nearly_exact else search.fewer_rows():
            search = search.as_if(rows, select, workers)
            completion, search = completion._moved(search.graph, search, LOOSE_TOLERANCE, workers)
        search = replace(search.next_round(select, workers), changed=np.inf)
        for _ in range(_ROUNDS):
            before, graph = search.changed, conditioning_graph(search, select, workers)
            tolerance = float(np.clip(before**2, TOLERANCE, LOOSE_TOLERANCE))
            completion, search = completion._moved(graph, search, tolerance, workers)
            if self.reliabilities.min() > _ALL_BUT_EXACT:  # Other edges would hardly move the rows.
                return replace(completion, search=search.settled(select, workers), is_settled=True)
            search = search.next_round(select, workers)
            if search.has_converged or search.changed >= before * (_PROGRESS if before > _UNSETTLED else 1):
                break
        # A few edges that come and go are a large share of a nearly empty graph, but mean nothing.
        changed = search.changed * min(2 * search.graph.nnz / self.sample.p, 1)
        if changed <= _UNSETTLED or not search.information:
            return replace(completion, search=search, is_settled=True)
        # Such edges stand in for weak factors. One step of scoring proposes them, and a fit rejects them.
        search = replace(search, information=replace(search.information, is_closed=True))
        return replace(completion, search=search.next_round(select, workers), is_settled=False)

    def search_by(self, select: Selector, default: Nodewise, workers: Workers) -> Search:
        """Another selector's edges on the same expected rows, which `default` has made."""
        assert self.search is not None
        if select is default:
            return self.search
        return replace(self.search, selection=Selection(), changed=np.inf).settled(select, workers)

    def on_graph(self, search: Search, workers: Workers) -> tuple[Self, Search]:
        """With this search's edges alone, and the search as it stands on the new expected rows."""
        completion = self._fitted(search.graph, search, TOLERANCE, workers)[0]
        return completion, replace(
            search, sample=completion.sample, covariance=completion._covariance(workers), information=None
        )

    def sample_of_means(self, workers: Workers) -> Sample:
        """Without the probes."""
        rows = self._expected(self.incomplete, True, workers).rows
        return Sample.of(rows[: rows.divisor], None, workers)

    def unweighted_sample(self, workers: Workers) -> Sample:
        expected = self._expected(self.incomplete, False, workers)
        return _sample(self.incomplete, self.parameters, expected, self.units, workers)

    def row_by_row(self, weighted: bool, workers: Workers) -> Floats:
        """(1 + draws) × rows × variables: each row's deviations from the model's means, and its probes."""
        incomplete = self.incomplete.unpooled()
        rows = self._expected(incomplete, weighted, workers).rows
        probes = rows.values[rows.divisor :].reshape(incomplete.probes.draws, len(incomplete.clusters), -1)
        if design := incomplete.design:
            probes = probes[:, design.kept] * np.sqrt(len(incomplete.clusters) / rows.divisor)
        return np.vstack([rows.values[None, : rows.divisor], probes])

    def _expected(self, incomplete: Incomplete, weighted: bool, workers: Workers) -> Expectation:
        coefficients, precision = self.parameters.coefficients, self.parameters.model.precision
        return incomplete.expect(coefficients, precision, self.imputation, weighted, workers)

    def residuals(self, rows: Indices | slice) -> Floats:
        """Rows × variables: some posterior means, less their depths and the covariates' effects."""
        fitted = (self.incomplete.regressors[rows] @ self.parameters.coefficients.T).T
        deviations = self.imputation.means[:, rows] - fitted
        deviations = self.incomplete.evidence.without_depth(self.parameters.model.precision, deviations)
        return deviations.T + _mean(self.incomplete, self.parameters)

    def latent_values(self) -> Floats:
        """The same for all the rows, with the covariates' effects."""
        effects = self.incomplete.regressors @ self.parameters.coefficients.T
        return self.residuals(slice(None)) + effects - _mean(self.incomplete, self.parameters)

    def _fitted(
        self, graph: csr_array, search: Search, tolerance: float, workers: Workers
    ) -> tuple[Self, Expectation]:
        # EM magnifies the refit's correction for few rows, as far as the cells are unreliable.
        refit = Refit(graph, round(self.sample.n / max(self.reliability, 0.01)))
        residual, _ = refit.by_likelihood(search.covariance, MOST_STEPS, workers)
        spreads = np.sqrt(self.incomplete.variances / self.sample.covariance.total_variances)
        scale = np.where(self.incomplete.has_fixed_variance, spreads, self.sample.scale)
        model = Model(search.covariance.loadings, residual).divided_by(1 / scale)
        parameters, expected, converged = likeliest_parameters(
            self.incomplete, refit, replace(self.parameters, model=model), self.imputation, tolerance, workers
        )
        sample = _sample(self.incomplete, parameters, expected, self.units, workers)
        fitted = replace(
            self,
            parameters=parameters,
            imputation=expected.imputation,
            sample=sample,
            search=None,
            converged=converged,
        )
        return fitted, expected

    def _moved(
        self, graph: csr_array, search: Search, tolerance: float, workers: Workers
    ) -> tuple[Self, Search]:
        """After EM on this graph, with the search on the new expected rows."""
        completion, expected = self._fitted(graph, search, tolerance, workers)
        return completion, completion._informed(search, graph, expected, workers)

    def _covariance(self, workers: Workers) -> Covariance:
        model = self.parameters.model.divided_by(self.sample.scale)
        return with_loadings_near(model, self.sample.covariance, workers)

    def _informed(self, search: Search, graph: csr_array, expected: Expectation, workers: Workers) -> Search:
        sample = self.sample
        rows, model = expected.rows, self.parameters.model.divided_by(sample.scale)
        means = rows.values[: rows.divisor] / (sample.scale * np.sqrt(rows.divisor))
        products = None if sample.covariance.products is None else gram(means, workers)
        root = cholesky_root(products) if products is not None and len(means) > sample.p else means.T
        information = Information.of(
            sample.covariance,
            Covariance.from_root(root, products=products),
            model.residual,
            model.loadings,
            graph,
            expected.reliabilities,
            self.incomplete.probes,
            workers,
        )
        return search.moved_to(sample, self._covariance(workers), information, workers)


def _independent(variances: Floats) -> Model:
    return Model(np.empty((len(variances), 0)), diags_array(1 / variances, format="csr"))


def _mean(incomplete: Incomplete, parameters: Parameters) -> Floats:
    return parameters.coefficients @ incomplete.regressors.mean(axis=0)


def _sample(
    incomplete: Incomplete,
    parameters: Parameters,
    expected: Expectation,
    units: Floats | None,
    workers: Workers,
) -> Sample:
    rows = expected.rows
    if is_tall(rows.divisor, p := rows.values.shape[1]):
        members = [np.flatnonzero(rows.clusters == cluster) for cluster in np.unique(rows.clusters)]
        rows = replace(Rows.reduced(rows.__getitem__, members, p, workers), independence=rows.independence)
    sample = Sample.of(rows, units, workers)
    before, prior = sample.covariance, expected.prior_squares / (rows.divisor * sample.scale**2)
    covariance = Covariance.from_root(before.root, before.total_variances + prior, before.products)
    mean = _mean(incomplete, parameters) + (0 if incomplete.design else sample.mean)
    return replace(sample, covariance=covariance, mean=mean)

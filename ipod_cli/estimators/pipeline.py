"""The default estimator, around any way of choosing edges: K, the graph, then the values."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.edges.penalty import is_too_few
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.edges.stability import selection_frequencies
from ipod_cli.estimators.edges.tests import Tester
from ipod_cli.estimators.factors.loadings import oriented, quartimax
from ipod_cli.estimators.fit import FactorCount, Fit, Observations, Prospects
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.validation import Validation
from ipod_cli.estimators.values.blend import blend_weight
from ipod_cli.estimators.values.calibration import COMPONENTS, Calibration
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.estimators.values.rehearsal import Rehearsal, foresee
from ipod_cli.estimators.values.shrinkage import Shrinkage
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.workers import Workers

_DOUBTFUL_SHARE = 0.3
"""About the share of the doubtful edges that are real."""


@dataclass(frozen=True)
class Factors:
    beliefs: dict[int, float]
    """The chosen K first, then any that fit about as well. Each has this share in the matrix."""
    validation: Validation | None = None
    """The folds that chose K, if any did."""

    @property
    def k(self) -> int:
        return next(iter(self.beliefs))


def choose_factors(problem: Problem) -> tuple[Problem, Factors]:
    """K, and the problem with its gaps filled under that K."""
    options = problem.options
    criterion = options.criterion or ("ratio" if options.plain else "fit")
    with problem.workers.stage("choosing the number of factors"):
        if options.k is None and criterion == "fit":
            validation = Validation(problem)
            factors = Factors(validation.choose_k(), validation)
        else:
            factors = Factors({problem.rules()[criterion]() if options.k is None else options.k: 1.0})
    return problem.refilled(factors.k), factors


def fit_default(
    method: str, problem: Problem, factors: Factors, select: Selector, paired: Mask | None
) -> Fit:
    """Beside the edges, all pairs that involve one of the `paired` variables are tested."""
    options, workers = problem.options, problem.workers
    with workers.stage("holding out rows"):  # First, so that the folds need not be kept.
        rehearsals = (factors.validation or Validation(problem)).rehearse(factors.beliefs, select)
    with workers.stage("choosing edges"):
        sample = replace(problem.sample, covariance=problem.sample.covariance.for_screening(workers))
        search = Search.settled(sample, factors.k, select, workers)
    with workers.stage("confirming edges"):
        confirmed = search.reselected(select, True, workers)
        if options.blend and select.lenient():  # The matrix needs them, and the tests share them.
            confirmed.doubtful_graph(select, workers)
    with workers.stage("testing edges"):
        tester = _tester(problem, confirmed, select)
        if options.fdr:
            confirmed = _on_graph(confirmed, tester.discoveries(options.fdr), workers)
    with workers.stage("refitting"):
        model, details = confirmed.likeliest_model(workers)
        averaged = _averaged(model, confirmed, factors, select, workers) if options.blend else None
        calibration = problem.calibration(model.precision)
        matrix, weight, prospects = _matrix(problem, rehearsals, model, averaged, calibration)
        model = model.divided_by(calibration.units)
        fit = problem.fit(method, model, matrix or model.precision)
        del matrix
    with workers.stage("testing edges"):
        tests = tester.of_edges(fit.residual_precision)
        pair_tests = None if paired is None else tester.of_variables(paired, fit.residual_precision)

    stability = None
    if options.stability:
        stability = selection_frequencies(problem, model.residual, partial(_links, factors.k, select))
    details |= {
        "edges_converged": search.is_settled,
        "factors_converged": search.factors_converged,
        "too_few_rows": bool(
            is_too_few(problem.noise.freedom(problem.sample.n, np.array(factors.k)), problem.sample.p)
        ),
        "rival_k": list(factors.beliefs)[1:],
    }
    selection = confirmed.selection
    assert selection is not None
    return replace(
        fit,
        lambdas=None if selection.lambdas is None else problem.restored(selection.lambdas),
        certificate=selection.certificate,
        blend_weight=weight,
        prospects=prospects,
        stability=stability,
        tests=tests,
        pair_tests=pair_tests,
        details=fit.details | details,
    )


def _matrix(
    problem: Problem,
    rehearsals: list[Rehearsal],
    model: Model,
    averaged: Precision | None,
    calibration: Calibration,
) -> tuple[Precision | None, float | None, Prospects]:
    """The calibrated blend of the `averaged` models with shrinkage, and their share; or neither."""
    if averaged is None:
        reported = model.precision.scaled(calibration.units)
        return None, None, foresee(problem, rehearsals, None, model.precision, reported)
    weight = blend_weight(np.sum([each.blends for each in rehearsals], axis=0))
    if weight == 1:
        blend = averaged
        shrinkage = Shrinkage.of_leading(problem.sample, averaged, COMPONENTS, problem.workers)
    else:
        shrinkage = Shrinkage.of(problem.sample, averaged, problem.workers)
        blend = Precision.mixed([averaged, shrinkage.precision], [weight, 1 - weight])
        shrinkage = shrinkage.leading(COMPONENTS)
    matrix = calibration.applied(blend, shrinkage, problem.workers)
    return matrix, weight, foresee(problem, rehearsals, weight, blend, matrix)


def _tester(problem: Problem, search: Search, select: Selector) -> Tester:
    """Tests need each variable's true neighbours, so they rest on the default's graph whatever is listed."""
    default, workers = problem.nodewise, problem.workers
    if select is not default:
        search = Search.settled(search.sample, search.covariance.k, default, workers)
        search = search.reselected(default, True, workers)
    return Tester.of(problem, search)


def _on_graph(search: Search, graph: csr_array, workers: Workers) -> Search:
    assert search.selection is not None
    return replace(search, selection=replace(search.selection, graph=graph)).with_new_factors(workers)


def _averaged(
    model: Model, search: Search, factors: Factors, select: Selector, workers: Workers
) -> Precision:
    """Over the readings that the rows can't rule out, so that no close call moves the matrix much."""
    models = [_with_doubtful_edges(model, search, select, workers)]
    for k in list(factors.beliefs)[1:]:
        rival = Search.settled(search.sample, k, select, workers)
        models.append(_with_doubtful_edges(rival.definite_model(workers), rival, select, workers))
    return Precision.mixed([each.precision for each in models], factors.beliefs.values())


def _with_doubtful_edges(model: Model, search: Search, select: Selector, workers: Workers) -> Model:
    """Average with a refit on a larger graph, so that edges too doubtful to list still count a little."""
    if select.lenient() is None:
        return model
    graph = search.doubtful_graph(select, workers)
    residual = Refit(graph, search.sample.n).by_likelihood(search.covariance, 0, workers)[0]
    return Model(model.loadings, (1 - _DOUBTFUL_SHARE) * model.residual + _DOUBTFUL_SHARE * residual)


def _links(k: int, select: Selector, sample: Sample, workers: Workers) -> csr_array:
    return Search.settled(sample, k, select, workers).graph


def completed(observations: Observations, workers: Workers) -> Floats:
    """The observations with their gaps filled, for estimators that can't take gaps."""
    with Problem.of(observations, Options(), workers) as problem:
        return problem.completed()


def count_factors(observations: Observations, options: Options, workers: Workers) -> FactorCount:
    """K by every criterion."""
    with Problem.of(observations, options, workers) as problem:
        with workers.stage("choosing the number of factors"):
            criteria = {"fit": Factors(Validation(problem).choose_k()).k}
        with workers.stage("applying the other criteria"):
            criteria |= {name: rule() for name, rule in problem.rules().items()}
        k = criteria[options.criterion or "fit"]
        components = problem.raw.without_components(k)
        signs = np.sign(problem.standardisation.unit)
        loadings = components.loadings * (signs / np.sqrt(components.total_variances))[:, None]
        loadings = oriented(problem.restored(loadings @ quartimax(loadings)))
        return FactorCount(k, criteria, problem.eigenvalues, loadings, problem.most_factors)

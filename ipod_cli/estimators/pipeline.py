"""The default estimator, around any way of choosing edges: K, graph, refit, blend."""

from dataclasses import replace
from functools import partial

from scipy.sparse import csr_array

from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.edges.stability import selection_frequencies
from ipod_cli.estimators.factors.choice import search_factors
from ipod_cli.estimators.fit import FactorCount, Fit, Observations
from ipod_cli.estimators.problem import Problem, oriented
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import Search
from ipod_cli.estimators.values.blend import Blend, averaged, hold_out, to_raw_units
from ipod_cli.estimators.values.shrinkage import shrunk_precision
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.workers import Workers

_ROUNDS = 8


def choose_factors(problem: Problem, workers: Workers) -> tuple[int, Search | None]:
    """K, and any search for edges that choosing it took."""
    options = problem.options
    criterion = options.criterion or ("ratio" if options.plain else "fit")
    with workers.stage("choosing the number of factors"):
        if options.k is None and criterion == "fit":
            search = search_by_fit(problem, workers)
            return search.covariance.k, search
        return problem.rules(workers)[criterion]() if options.k is None else options.k, None


def search_by_fit(problem: Problem, workers: Workers) -> Search:
    return search_factors(problem.weighted, problem.most_factors, problem.nodewise, workers)


def refit_and_blend(
    method: str,
    problem: Problem,
    k: int,
    search: Search | None,
    select: Selector,
    observations: Observations,
    workers: Workers,
) -> Fit:
    options = problem.options
    with workers.stage("choosing edges"):
        search = (search or Search.start(problem.weighted, k, workers)).run(select, _ROUNDS, workers)
    with workers.stage("confirming edges"):
        search = search.reselected(select, True, workers)
        lenient = select.lenient() if options.blend else None
        doubtful = lenient and search.reselected(lenient, False, workers).graph
    blend = Blend(1.0, from_raw_rows=False)
    if options.blend or problem.is_weighted:
        with workers.stage("holding out rows"):
            blend = hold_out(problem, k, select, workers)

    with workers.stage("refitting"):
        source = search.moved_to(problem.raw, workers) if blend.from_raw_rows else search
        model = source.likeliest_model(workers)
        factors = to_raw_units(model.precision, source.sample, problem.raw)
        precision = (model if doubtful is None else averaged(model, doubtful, source, workers)).precision
        if options.blend and blend.weight < 1:
            rows = problem.raw_rows if blend.from_raw_rows else problem.weighted_rows
            precision = precision.blended(shrunk_precision(source.sample, rows, workers), blend.weight)
        fit = problem.fit(method, model, precision, factors, observations, workers)

    stability = None
    if options.stability:
        stability = selection_frequencies(problem, model.residual, partial(_links, k, select), workers)
    selection = search.selection
    assert selection is not None
    rows_used = {"values_from": "raw rows" if source.sample is problem.raw else "treated rows"}
    return replace(
        fit,
        lambdas=None if selection.lambdas is None else problem.restored(selection.lambdas),
        certificate=selection.certificate,
        blend_weight=blend.weight if options.blend else None,
        stability=stability,
        details=fit.details | rows_used,
    )


def _links(k: int, select: Selector, sample: Sample, workers: Workers) -> csr_array:
    return Search.start(sample, k, workers).run(select, _ROUNDS, workers).graph


def count_factors(observations: Observations, options: Options, workers: Workers) -> FactorCount:
    with Problem.of(observations, options, workers) as problem:
        with workers.stage("choosing the number of factors"):
            criteria = {"fit": search_by_fit(problem, workers).covariance.k}
        with workers.stage("applying the other criteria"):
            criteria |= {name: rule() for name, rule in problem.rules(workers).items()}
        k = criteria[options.criterion or "fit"]
        components = problem.raw.without_components(k)
        loadings = components.loadings / components.total_variances[:, None] ** 0.5
        loadings = oriented(problem.restored(loadings))
        return FactorCount(k, criteria, problem.eigenvalues, loadings, problem.most_factors)

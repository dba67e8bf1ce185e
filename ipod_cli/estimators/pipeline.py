"""The default estimator, around any way of choosing edges: K, graph, refit, blend."""

from dataclasses import replace
from functools import partial

from scipy.sparse import csr_array

from ipod_cli.estimators.blend import Verdict, hold_out, in_raw_units
from ipod_cli.estimators.factor_search import search_factors
from ipod_cli.estimators.model import Search
from ipod_cli.estimators.nodewise import Nodewise
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample import Sample
from ipod_cli.estimators.selection import Selector
from ipod_cli.estimators.shrinkage import shrunk_precision
from ipod_cli.estimators.stability import selection_frequencies
from ipod_cli.estimators.types import Fit, Observations
from ipod_cli.runtime.workers import Workers

_ROUNDS = 8


def start_search(problem: Problem, workers: Workers) -> Search:
    """Settle K. The search comes back with any rounds that this took."""
    options = problem.options
    criterion = options.criterion or ("ratio" if options.plain else "fit")
    with workers.stage("choosing the number of factors"):
        if options.k is None and criterion == "fit":
            return search_by_fit(problem, workers)
        k = problem.rules(workers)[criterion]() if options.k is None else options.k
        return Search.start(problem.treated, k, workers)


def search_by_fit(problem: Problem, workers: Workers) -> Search:
    return search_factors(problem.treated, problem.most_factors, Nodewise(problem.dataset.noise), workers)


def refit_and_blend(
    method: str,
    problem: Problem,
    search: Search,
    select: Selector,
    observations: Observations,
    workers: Workers,
) -> Fit:
    options, raw, k = problem.options, problem.raw, search.covariance.k
    with workers.stage("choosing edges"):
        search = replace(search, settled=search.settled and isinstance(select, Nodewise) and not select.gamma)
        search = search.run(select, _ROUNDS, workers)
    with workers.stage("confirming edges"):
        search = search.reselected(select, True, workers)
    verdict = Verdict(1.0, refit_on_raw=False)
    if options.blend or problem.is_treated:
        with workers.stage("holding out rows"):
            verdict = hold_out(problem, k, select, workers)
    with workers.stage("refitting"):
        if verdict.refit_on_raw:
            search = search.moved_to(raw, workers)
        model = in_raw_units(search.likeliest_model(workers), search.sample, raw)
        precision = model.precision
        if options.blend and verdict.weight < 1:
            precision = precision.blended(shrunk_precision(raw, problem.dataset.raw, workers), verdict.weight)
        fit = problem.fit(method, model, precision, observations, workers)
    if problem.is_treated:
        fit = replace(
            fit, details=fit.details | {"refitted_on": "raw rows" if verdict.refit_on_raw else "treated rows"}
        )
    if options.stability:
        links = partial(_links, k, select)
        fit = replace(fit, stability=selection_frequencies(problem, model.residual, links, workers))
    assert search.selection is not None
    lambdas = search.selection.lambdas
    return replace(
        fit,
        lambdas=None if lambdas is None else problem.restored(lambdas),
        certificate=search.selection.certificate,
        blend_weight=verdict.weight if options.blend else None,
    )


def _links(k: int, select: Selector, sample: Sample, workers: Workers) -> csr_array:
    return Search.start(sample, k, workers).run(select, _ROUNDS, workers).graph

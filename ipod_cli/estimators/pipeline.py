"""The default estimator, stage by stage as docs/methods.md describes it, around any way of choosing edges."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.noise import is_too_few
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.edges.stability import selection_frequencies
from ipod_cli.estimators.edges.tests import Tester
from ipod_cli.estimators.factors.choice import FactorChoice, choose_k
from ipod_cli.estimators.factors.loadings import oriented, quartimax
from ipod_cli.estimators.factors.principal import principal_factors
from ipod_cli.estimators.fit import Calibration, Details, FactorCount, Fit, Observations
from ipod_cli.estimators.lags.detection import has_plain_lagged_links
from ipod_cli.estimators.latent.completion import Completion
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.residuals import subject_clusters
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.validation import Validation
from ipod_cli.estimators.values.calibration import calibrate
from ipod_cli.estimators.values.rescaling import Rescaling
from ipod_cli.estimators.values.shrinkage import Components
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.workers import Workers


def choose_factors(problem: Problem) -> tuple[Problem, FactorChoice]:
    """K, and the problem with its expected rows under that K."""
    options = problem.options
    criterion = options.criterion or ("ratio" if options.plain else "fit")
    with problem.workers.stage("choosing the number of factors"):
        if options.k is None and criterion == "fit":
            factors = _likeliest_factors(problem)
        else:
            factors = FactorChoice({problem.rules()[criterion]() if options.k is None else options.k: 1.0})
    completed = problem.completed_under(factors.k)
    return completed, factors if completed is problem else FactorChoice(factors.weights)


def _likeliest_factors(problem: Problem) -> FactorChoice:
    if problem.likeliest_k is not None:
        return FactorChoice({problem.likeliest_k: 1.0})
    return choose_k(problem.sample, problem.most_factors, problem.nodewise, problem.workers)


def fit_default(
    method: str, problem: Problem, factors: FactorChoice, select: Selector, paired: Mask | None
) -> Fit:
    """Beside the edges, all pairs that involve one of the `paired` variables are tested."""
    options, workers, default = problem.options, problem.workers, problem.nodewise
    with workers.stage("holding out rows"):  # First, so that the folds are gone when the large arrays come.
        validation = Validation.of(problem, factors.k, select)
    with workers.stage("choosing edges"):
        search, *rivals = searches = _certified_searches(problem, factors, select)
    with workers.stage("testing edges"):
        # Tests need each variable's true neighbours, so they rest on the default's graph whatever is listed.
        tested = searches if select is default else _certified_searches(problem, factors, default)
        tester = Tester.of(
            tested, factors.weights.values(), default, workers, subject_clusters(problem, tested[0])
        )
    with workers.stage("refitting"):
        problem, search, model, details = _refitted(problem, search, tester)
        estimate = _blended(problem, model, rivals, factors, validation) if options.blend else model.precision
        fit = problem.fit(method, *_rescaled(problem, model, estimate, validation))
        del estimate
    with workers.stage("testing edges"):
        listed = partial(tester.listed, fit.residual_precision, problem.standardisation)
        fit = replace(fit, tests=listed(), pair_tests=None if paired is None else listed(paired))
    whole, links = (
        problem.completion or problem.sample,
        partial(_links, factors.weights, select, default, options.fdr),
    )
    return replace(
        fit,
        lambdas=None if search.selection.lambdas is None else problem.restored(search.selection.lambdas),
        certificate=search.selection.certificate,
        blend_weight=validation.weight if options.blend else None,
        stability=selection_frequencies(problem, whole, model.residual, links) if options.stability else None,
        principal_factors=principal_factors(problem) if problem.observations.is_series else None,
        details=fit.details | details | _details(problem, search, factors),
    )


def search_under(k: int, problem: Problem, factors: FactorChoice, select: Selector) -> Search:
    if problem.completion and k == problem.completion.k:
        return problem.completion.search_by(select, problem.nodewise, problem.workers)
    made = factors.searches.get(k) if select is problem.nodewise else None
    return made or Search.converged(problem.sample, k, select, problem.workers)


def _certified_searches(problem: Problem, factors: FactorChoice, select: Selector) -> list[Search]:
    """Under the chosen K and then under its rivals. Only the first's edges are listed, and certified."""
    search, *rivals = problem.workers.map(search_under, list(factors.weights), problem, factors, select)
    return [search.certified(select, problem.workers), *rivals]


def _refitted(problem: Problem, search: Search, tester: Tester) -> tuple[Problem, Search, Model, Details]:
    """On the search's own graph, or on the discoveries whose sign the refit bears out."""
    rate, workers = problem.options.fdr, problem.workers
    graph = None if rate is None else tester.discoveries(rate)
    while True:
        problem, search = problem.completed_on(search if graph is None else search.on_graph(graph, workers))
        model, details = search.likeliest_model(workers)
        if graph is None or not (opposed := tester.opposed_by(model.residual)).nnz:
            return problem, search, model, details
        graph = graph - graph * opposed


def _blended(
    problem: Problem, model: Model, rivals: list[Search], factors: FactorChoice, validation: Validation
) -> Precision:
    """The average of the models under each K, and its mean with the shrinkage estimate."""
    # Expected rows have changed their scale a little since the rivals were fitted.
    scales = (problem.sample.scale / rival.sample.scale for rival in rivals)
    others = (rival.likeliest_model(problem.workers)[0] for rival in rivals)
    models = [model, *map(Model.divided_by, others, scales, strict=True)]
    averaged = Precision.mixed([each.precision for each in models], factors.weights.values())
    if (weight := validation.weight) == 1:
        return averaged
    components = Components.of(problem.sample, averaged, problem.workers, validation.variances)
    return Precision.mixed([averaged, components.precision(validation.variances)], [weight, 1 - weight])


def _rescaled(
    problem: Problem, model: Model, estimate: Precision, validation: Validation
) -> tuple[Model, Precision, Calibration]:
    """The model and the matrix for the rows as they were observed, and how new rows will fare."""
    rescaling = Rescaling.of(problem.sample, problem.raw, model.loadings.shape[1], problem.inflation)
    model = rescaling.of_model(model)
    matrix = rescaling.of_matrix(estimate, problem.workers) if problem.options.blend else model.precision
    return model, matrix, calibrate(problem, validation, estimate, matrix)


def _details(problem: Problem, search: Search, factors: FactorChoice) -> Details:
    degrees_of_freedom = problem.noise.degrees_of_freedom(problem.sample.n, np.array(factors.k))
    is_series = problem.source and problem.source.is_ordered and not problem.options.lags
    is_lagged = is_series and has_plain_lagged_links(problem.observations, problem.workers)
    return {
        **({"lagged_links_seen": True} if is_lagged else {}),
        "edges_converged": search.has_converged,
        "edges_changed": search.changed,
        "factors_converged": search.factors_converged,
        "too_few_rows": bool(is_too_few(degrees_of_freedom, problem.sample.p)),
        "rival_k": factors.rivals,
    }


def _links(
    weights: Mapping[int, float],
    select: Selector,
    default: Nodewise,
    rate: float | None,
    subsample: Sample | Completion,
    workers: Workers,
) -> csr_array:
    """The edges that a subsample would list, given the weights of K and its rivals."""
    chosen, *rivals = weights
    select = select if rate is None else default
    if isinstance(subsample, Completion):
        search = subsample.searched(chosen, default, workers).search_by(select, default, workers)
    else:
        search = Search.converged(subsample, chosen, select, workers)
    if rate is None:
        return search.graph
    searches = [search, *(Search.converged(search.sample, k, default, workers) for k in rivals)]
    return Tester.of(searches, weights.values(), default, workers).discoveries(rate)


def completed(observations: Observations, workers: Workers) -> Floats:
    """The observations with their gaps filled, for estimators that can't take gaps."""
    with Problem.of(Observations(observations.values), Options(), workers) as problem:
        return problem.completed()


def count_factors(observations: Observations, options: Options, workers: Workers) -> FactorCount:
    """K by every criterion."""
    with Problem.of(observations, options, workers) as problem:
        with workers.stage("choosing the number of factors"):
            criteria = {"fit": _likeliest_factors(problem).k}
        with workers.stage("applying the other criteria"):
            criteria |= {name: rule() for name, rule in problem.rules().items()}
        k = criteria[options.criterion or "fit"]
        components = problem.raw.without_components(k)
        signs = np.sign(problem.standardisation.unit)
        loadings = components.loadings * (signs / np.sqrt(components.total_variances))[:, None]
        loadings = oriented(problem.restored(loadings @ quartimax(loadings)))
        return FactorCount(k, criteria, problem.eigenvalues, loadings, problem.most_factors)

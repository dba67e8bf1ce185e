"""The number of factors by every criterion."""

from ipod_cli.estimators.pipeline import search_by_fit
from ipod_cli.estimators.problem import Problem, oriented
from ipod_cli.estimators.types import FactorCount, Observations
from ipod_cli.options import Options
from ipod_cli.runtime.workers import Workers


def count_factors(observations: Observations, options: Options, workers: Workers) -> FactorCount:
    with Problem.of(observations, options, workers) as problem:
        with workers.stage("choosing the number of factors"):
            criteria = {"fit": search_by_fit(problem, workers).covariance.k}
        with workers.stage("applying the other criteria"):
            criteria |= {name: rule() for name, rule in problem.rules(workers).items()}
        k = criteria[options.criterion or "fit"]
        components = problem.raw.without_components(k)
        loadings = components.loadings / components.total_variances[:, None] ** 0.5
        return FactorCount(k, criteria, problem.eigenvalues, oriented(problem.restored(loadings)))

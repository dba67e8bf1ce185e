"""Choose K where much information is missing, so that expected rows would confirm whatever filled them."""

import numpy as np

from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.factors.choice import choose_k, complexity, could_be_edges, has_narrow_factor
from ipod_cli.estimators.factors.criteria import most_factors, onatski
from ipod_cli.estimators.latent.completion import Completion
from ipod_cli.runtime.workers import Workers


def with_likeliest_k(start: Completion, most: int, select: Nodewise, workers: Workers) -> Completion:
    """`start` is under independent variables.

    Noise in the cells makes hubs and clusters look like factors, so its rows suggest too many. One factor
    after another is then dropped, for as long as one could be edges and that raises the marginal likelihood
    of the cells.
    """
    best = start.searched(_proposed(start, most, select, workers), select, workers)
    while _is_contested(best):
        rival = best.searched(best.k - 1, select, workers)
        if _deviance_gain(best, rival) > _penalty(best) - _penalty(rival):
            break
        best = rival
    return best


def _proposed(start: Completion, most: int, select: Nodewise, workers: Workers) -> int:
    """The expected rows dilute a weak factor, which the posterior means alone may show."""
    k = choose_k(start.sample, most, select, workers).k
    means = start.sample_of_means(workers)
    if onatski(means.spectrum, most := min(most, most_factors(means.spectrum))) <= k:
        return k
    return max(k, choose_k(means, most, select, workers).k)


def _is_contested(completion: Completion) -> bool:
    assert completion.search is not None
    n, reliability = completion.sample.n, completion.reliability
    return could_be_edges(completion.search.covariance, round(n * reliability), reliability)


def _deviance_gain(one: Completion, other: Completion) -> float:
    """How much better the first model fits the cells.

    By EM's inequality, its gain on its own expected rows is too large and that on the other's too small
    (Dempster, Laird and Rubin 1977). Their mean is exact to second order.
    """
    return float(np.mean([_deviance(other, rows) - _deviance(one, rows) for rows in (one, other)]))


def _deviance(model: Completion, rows: Completion) -> float:
    """n(tr SΩ − log det Ω), with S about the model's means."""
    sample, regressors = rows.sample, rows.incomplete.regressors
    precision = model.parameters.model.precision.scaled(sample.scale)
    shifts = (model.parameters.coefficients - rows.parameters.coefficients) / sample.scale[:, None]
    roots = sample.covariance.root, shifts * np.sqrt((regressors**2).mean(axis=0))
    return sample.n * (sum(float(np.vdot(root, precision @ root)) for root in roots) - model.log_det)


def _penalty(completion: Completion) -> float:
    """The doubtful edges that the model holds give their gain back."""
    search, sample = completion.search, completion.sample
    assert search is not None and search.information is not None
    n, fitted = round(sample.n * completion.reliability), search.information.graph
    if has_narrow_factor(search.covariance, n):
        return np.inf
    residual = completion.parameters.model.divided_by(sample.scale).residual
    doubtful = fitted - fitted * (search.graph != 0)
    return (
        complexity(fitted - doubtful, search.covariance, residual, n, completion.reliability)
        + doubtful.sum() / 2
    )

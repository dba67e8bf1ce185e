"""Choose K where much information is missing, so that expected rows would confirm whatever filled them."""

import numpy as np

from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.penalty import START_GAMMA, extended_bic
from ipod_cli.estimators.factors.choice import choose_k, complexity, count_edge_like, has_narrow_factor
from ipod_cli.estimators.factors.criteria import most_factors, onatski
from ipod_cli.estimators.latent.completion import Completion
from ipod_cli.runtime.workers import Workers


def with_likeliest_k(start: Completion, most: int, select: Nodewise, workers: Workers) -> Completion:
    """`start` is under independent variables.

    Noise in the cells makes hubs and clusters look like factors, so its rows suggest too many. Factors
    that could be edges are then dropped, one or else all at once, for as long as that raises the marginal
    likelihood of the cells.
    """
    best = start.searched(_proposed(start, most, select, workers), select, workers)
    least = None
    while contested := _contested(best):
        least = least or _criterion(best, workers)
        for dropped in sorted({1, contested}):
            rival = best.searched(best.k - dropped, select, workers)
            if (criterion := _criterion(rival, workers)) <= least:
                best, least = rival, criterion
                break
        else:
            break
    return best


def _proposed(start: Completion, most: int, select: Nodewise, workers: Workers) -> int:
    """The expected rows dilute a weak factor, which the posterior means alone may show."""
    k = choose_k(start.sample, most, select, workers).k
    means = start.sample_of_means(workers)
    if onatski(means.spectrum, most := min(most, most_factors(means.spectrum))) <= k:
        return k
    return max(k, choose_k(means, most, select, workers).k)


def _contested(completion: Completion) -> int:
    """Edges that do not settle are a sign of too few factors, not of too many."""
    assert completion.search is not None
    n, reliability = completion.sample.n, completion.reliability
    count = count_edge_like(completion.search.covariance, round(n * reliability), reliability)
    return count if completion.is_settled else 0


def _criterion(completion: Completion, workers: Workers) -> float:
    """−2 ln of the marginal likelihood. The doubtful edges that the model holds give their gain back."""
    search, sample = completion.search, completion.sample
    assert search is not None and search.information is not None
    n, fitted = round(sample.n * completion.reliability), search.information.graph
    if has_narrow_factor(search.covariance, n):
        return np.inf
    residual = completion.parameters.model.divided_by(sample.scale).residual
    doubtful = fitted - fitted * (search.graph != 0)
    # An edge may have entered on far more evidence than is left now. Had it kept that, it would be listed.
    gains = doubtful.data.clip(max=extended_bic(n, sample.p, START_GAMMA))
    return (
        completion.deviance(workers)
        + complexity(fitted - doubtful, search.covariance, residual, n, completion.reliability)
        + gains.sum() / 2
    )

"""Choose K by the evidence for the whole model: its likelihood, with the loadings and edges integrated out.

Eigenvalues can't tell a hub or a clique from a factor, and they miss weak factors. So they only propose.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.factors.criteria import proposals, ratio
from ipod_cli.estimators.factors.loadings import (
    MOST_STEPS,
    loadings_penalty,
    reestimate_factors,
    rotated_and_shrunk,
)
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import Search
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_SALIENT_LOADING, _LEAST_SALIENT = 0.2, 9
"""A factor with fewer salient loadings can't be told from a clique, and is left to the edges."""
_HUB_SPREAD = 2
_LEAST_WEIGHT = 0.01
"""A K whose weight is below this share of the best one's is no rival."""
_DOMINANT = 3
"""At this multiple of the next eigenvalue, and of the least breadth, factors are not contested."""


@dataclass(frozen=True)
class FactorChoice:
    weights: Mapping[int, float]
    """For model averaging: of the chosen K first, and then of its rivals."""
    searches: Mapping[int, Search] = field(default_factory=dict)
    """The default selector's, where choosing K has made them."""

    @property
    def k(self) -> int:
        return next(iter(self.weights))

    @property
    def rivals(self) -> list[int]:
        return list(self.weights)[1:]


def choose_k(sample: Sample, most: int, select: Selector, workers: Workers) -> FactorChoice:
    """Try the eigenvalue criteria's proposals, then bisect on either side of the best."""
    least, searches, criteria = _uncontested(sample, most), {}, dict[int, float]()

    def is_narrow(k: int, covariance: Covariance) -> bool:
        return k > least and has_narrow_factor(covariance, sample.n)

    def criterion(k: int) -> float:
        if is_narrow(k, sample.without_components(k, rough=True)):
            return np.inf
        search = searches[k] = Search.converged(sample, k, select, workers)
        return np.inf if is_narrow(k, search.covariance) else _evidence(search, workers)

    proposed = sorted({max(k, least) for k in (0, *proposals(sample, most))})
    while proposed:
        criteria |= dict(zip(proposed, workers.map(criterion, proposed), strict=True))
        ranked = sorted(criteria, key=criteria.__getitem__)
        # A dense graph can stand in for all the factors at once, so 0 may beat every K but the right one.
        leaders = ranked[: 1 + (ranked[0] == 0)]
        proposed = _midpoints(criteria, [k for k in leaders if criteria[k] < np.inf], most)
    # A marginal factor's gain is a χ² on p degrees of freedom with a noncentrality near 2p. Its variance is
    # 10p, so a weight falls by a factor of e for each standard error that its K is behind.
    weights = {k: np.exp((criteria[ranked[0]] - criteria[k]) / np.sqrt(10 * sample.p)) for k in ranked}
    weights = {k: weight for k, weight in weights.items() if weight >= _LEAST_WEIGHT}
    total = sum(weights.values())
    return FactorChoice({k: weights[k] / total for k in weights}, {k: searches[k] for k in weights})


def _evidence(search: Search, workers: Workers) -> float:
    """−2 ln p(data | K), by Laplace's approximation and up to a constant. Less is better."""
    n, p, k = search.sample.n, search.sample.p, search.covariance.k
    refit = Refit(search.graph, n)
    residual, _ = refit.by_likelihood(search.covariance, MOST_STEPS, workers)
    covariance = reestimate_factors(search.covariance, residual, workers)
    # At the likeliest loadings tr(SΩ) = tr(CΩε). The variances' common scale has n − K degrees of freedom.
    deviance = n * (p * np.log(covariance.trace(residual) / (n - k)) - refit.log_det(residual))
    deviance += n * Precision.from_matrix(residual).log_det_lost_to(covariance.loadings)
    return deviance + complexity(search.graph, covariance, residual, n)


def complexity(
    graph: csr_array, covariance: Covariance, residual: csr_array, n: int, reliability: float = 1
) -> float:
    """What integrating out the edges and the loadings adds to the deviance. `reliability` is the cells'."""
    p, edges = covariance.p, graph.nnz / 2
    # Graphs with e of the m pairs are equally likely (Scott and Berger 2010). The model is sparse, so e has
    # the prior exp(−e²/m), which only a dense graph feels. Each edge's value costs 1 + ln χ².
    pairs = p * (p - 1) / 2
    graph_penalty = 2 * edges**2 / pairs - 2 * betaln(edges + 1, pairs - edges + 1)
    graph_penalty += edges + np.log(graph.data.clip(1)).sum() / 2
    # A factor that one variable carries is a hub, and also pays for the edges that it stands for.
    # Inexact cells blur which variable that is.
    salient, spread = _breadths(covariance, n)
    graph_penalty += 2 * np.log(p) * salient[spread * reliability**2 < _HUB_SPREAD].sum()
    return graph_penalty + loadings_penalty(covariance, residual, n)


def has_narrow_factor(covariance: Covariance, n: int) -> bool:
    return bool(_breadths(covariance, n)[0].min(initial=np.inf) < _LEAST_SALIENT)


def count_edge_like(covariance: Covariance, n: int, reliability: float) -> int:
    """How many factors are narrow, or are carried by at most twice as many variables as a hub is."""
    salient, spread = _breadths(covariance, n)
    return int(np.sum((salient < _LEAST_SALIENT) | (spread * reliability < 2 * _HUB_SPREAD)))


def _breadths(covariance: Covariance, n: int) -> Floats:
    """For each factor: its count of salient loadings, and Σ/max of its signal-to-noise ratios."""
    squares = rotated_and_shrunk(covariance, n) ** 2
    salient = (squares > _SALIENT_LOADING**2 * covariance.total_variances[:, None]).sum(axis=0)
    ratios = squares / covariance.variances[:, None]
    return np.array([salient, ratios.sum(axis=0) / (ratios.max(axis=0) + 1e-100)])


def _uncontested(sample: Sample, most: int) -> int:
    """The factors that no graph could replace. Fits without them would be the slowest of all, and lose."""
    k = ratio(sample.spectrum, most)
    if not k or sample.spectrum[k - 1] < _DOMINANT * sample.spectrum[k]:
        return 0
    breadth = _breadths(sample.without_components(k, rough=True), sample.n).min()
    return k if breadth >= _DOMINANT * _LEAST_SALIENT else 0


def _midpoints(tried: Collection[int], best: Collection[int], most: int) -> list[int]:
    """Of the untried values on either side of the best. Above all that were tried, go on by one."""
    ends = sorted({*tried, min(max(tried) + 2, most + 1)})
    return [(low + high) // 2 for low, high in pairwise(ends) if {low, high} & {*best} and high - low > 1]

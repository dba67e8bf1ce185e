"""The number of factors, by how well the whole model fits.

Eigenvalues can't tell a hub from a factor, and they miss weak factors. So their ratio only proposes.
"""

from heapq import heappop, heappush

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Indices
from ipod_cli.estimators.edges.penalty import START_GAMMA, extended_bic
from ipod_cli.estimators.edges.selection import Selector, regressors, ridge
from ipod_cli.estimators.factors.criteria import ratio
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import FEW_VARIABLES, Search
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.regression import regress_on_all
from ipod_cli.runtime.workers import Workers

_MANY_VARIABLES = 60
"""With fewer, a short chain can pass for a factor that loads on everything."""


def search_factors(sample: Sample, most: int, select: Selector, workers: Workers) -> Search:
    """Walk from the proposal, or from 0 if that fits better, for as long as the criterion improves."""
    searches: dict[int, Search] = {}
    scores: dict[int, float] = {}

    def search(k: int) -> Search:
        if k not in searches:
            searches[k] = Search.start(sample, k, workers).sketched(select, workers)
        return searches[k]

    def improves(k: int) -> bool:
        for candidate in {k, best} - scores.keys():
            scores[candidate] = information_criterion(search(candidate), workers)
        return scores[k] < scores[best]

    best = proposal = ratio(sample.eigenvalues, most)
    doubtful = proposal > 0 and not _is_pervasive(sample, proposal)
    if doubtful and improves(0):
        best = 0
    # Too many factors cost little, so the steps lengthen as K grows.
    while best < most and _may_pay(sample, best + 1) and improves(k := min(best + max(1, best // 3), most)):
        best = k
    while doubtful and 0 < best <= proposal and improves(best - 1):
        best -= 1
    return search(best)


def information_criterion(search: Search, workers: Workers) -> float:
    """n(tr SΩ − log det Ω), plus ln n for each free loading, plus ln n + 2γ ln(p/h) for each edge.

    h is how many times the mean degree an edge's busier end has. A hub's neighbours must be cheap to name, or
    a factor would mimic the hub.
    """
    n, (p, k), degrees = search.sample.n, search.covariance.loadings.shape, np.diff(search.graph.indptr)
    # The expected residual covariance makes the misfit that of the residuals, plus ln θ for each factor.
    log_strengths = -np.log1p(-(search.covariance.directions**2).sum(axis=0).clip(0, 1 - 1e-12))
    misfit = sequential_misfit(search.covariance, search.graph, n, workers)
    if p <= FEW_VARIABLES:  # Then a factor's penalty is small enough for the graph's loops to tip the scales.
        residual, log_det = Refit(search.graph, n).roughly(search.covariance, workers)
        misfit = min(misfit, search.covariance.trace(residual) - log_det - p)
    busier = np.maximum(*(degrees[end] for end in search.graph.tocoo().coords))
    edges = extended_bic(n, p / (busier / max(degrees.mean(), 1)).clip(1), START_GAMMA).sum() / 2
    return n * (misfit + log_strengths.sum()) + np.log(n) * (p * k - k * (k - 1) / 2) + edges


def _is_pervasive(sample: Sample, k: int) -> bool:
    """Whether component k stands well clear of the next, and plainly moves most of many variables."""
    residual = sample.without_components(k)
    moved = residual.loadings[:, -1] ** 2 > max(9 / sample.n, 0.01) * residual.variances
    clear = sample.eigenvalues[k - 1] > 3 * sample.eigenvalues[k]
    hidden = (residual.variances > 0.01 * residual.total_variances).all()  # Else it may be a hub.
    return bool(sample.p >= _MANY_VARIABLES and clear and hidden and moved.mean() > 0.7)


def _may_pay(sample: Sample, k: int) -> bool:
    """Whether component k would earn most of its penalty if no edge competed with it."""
    variances = sample.without_components(k - 1).variances
    strength = (sample.covariance.root[:, k - 1] ** 2 / variances).sum()
    return bool(sample.n * (strength - 1 - np.log(strength)) > 0.7 * np.log(sample.n) * (sample.p - k))


def sequential_misfit(covariance: Covariance, graph: csr_array, n: int, workers: Workers) -> float:
    """tr(CΩ) − log det Ω − p, which is the sum of the regressions' ln RSS."""
    ranks, (rows, columns), earlier = _ranks(graph), graph.tocoo().coords, graph.copy()
    earlier.data *= ranks[columns] < ranks[rows]
    earlier.eliminate_zeros()
    sets, correlation = regressors(earlier, n), covariance.correlation(ridge(n))
    precisions = regress_on_all(correlation, sets, workers)[0, sets.is_owner]
    return float(np.log(correlation.variances / precisions).sum())


def _ranks(graph: csr_array) -> Indices:
    """Maximum cardinality search: next comes the variable with the most neighbours placed, then in all."""
    bounds, neighbours, degrees = (
        graph.indptr.tolist(),
        graph.indices.tolist(),
        np.diff(graph.indptr).tolist(),
    )
    ranks, placed, count = [-1] * len(degrees), [0] * len(degrees), 0
    for first in np.argsort(np.negative(degrees), kind="stable").tolist():
        queue = [(0, 0, first)]
        while queue:
            *_, variable = heappop(queue)
            if ranks[variable] < 0:
                ranks[variable], count = count, count + 1
                for other in neighbours[bounds[variable] : bounds[variable + 1]]:
                    if ranks[other] < 0:
                        placed[other] += 1
                        heappush(queue, (-placed[other], -degrees[other], other))
    return np.array(ranks)

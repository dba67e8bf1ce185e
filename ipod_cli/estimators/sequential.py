"""A graph's likelihood in closed form, for comparing graphs without refitting each.

Each variable is regressed on its neighbours that come before it. That model has one parameter for each edge,
as the refitted one has, and on a chordal graph the two are the same.
"""

from heapq import heappop, heappush

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Indices
from ipod_cli.estimators.neighbourhood import regressors
from ipod_cli.estimators.selection import ridge
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.regression import regress_on_all
from ipod_cli.runtime.workers import Workers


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

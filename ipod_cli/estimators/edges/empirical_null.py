"""How much more than chance each variable's residual correlates with unrelated variables (Efron 2004).

Under the model, a variable's residual on its neighbours is uncorrelated with every other variable. Weak
factors that were left in, and rows that resemble each other, widen all these correlations at once. A variable
would then be linked to whichever other one stands in for them best. So its likelihood ratios are divided by
their inflation over unrelated variables, as in genomic control (Devlin and Roeder 1999).
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.penalty import START_GAMMA, extended_bic
from ipod_cli.estimators.latent.information import Information
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

_COMPARED, _RANK = 256, 5
"""The inflation is read from the fifth largest of 256 ratios, since it is the tail that makes edges."""


def inflation_factors(
    covariance: Covariance,
    graph: csr_array,
    related: Sets,
    n: int,
    information: Information | None,
    workers: Workers,
) -> Floats:
    """One for each variable, and at least 1. Comparisons that are lacking, or `related`, count as ordinary.

    The residual is on the edges with twice the evidence that they need, since a doubtful edge would hide the
    inflation that caused it. Expected rows echo all their fitted edges, so there it is on these.
    """
    p = covariance.p
    if p <= _RANK:
        return np.ones(p)
    sure = information.graph if information else graph * (graph > 2 * extended_bic(n, p, START_GAMMA))
    residual = Refit(sure, n).by_regressions(covariance, workers)
    is_related = related.to_sparse(np.ones(len(related.keys), bool))

    def largest_squares(compared: Indices) -> Floats:
        squares = (residual @ covariance.columns(compared)) ** 2 / covariance.variances[compared]
        if information:
            squares /= information.unrelated_variances(compared)
        squares[is_related[:, compared].nonzero()] = 0
        return np.sort(squares)[:, -_RANK:].copy()

    parts = np.array_split(np.linspace(0, p - 1, min(p, _COMPARED), dtype=int), 4)
    squares = np.sort(np.hstack(workers.map(largest_squares, parts)))[:, -_RANK] / residual.diagonal()
    ratios = -(n - covariance.k) * np.log1p(-squares.clip(max=0.99))
    return np.maximum(ratios / chdtri(1, _RANK / (_COMPARED + 1)), 1)

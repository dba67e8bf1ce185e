"""The graphical lasso, alone and after factors, through scikit-learn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.errors import IpodError
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.spectral import factor_counts, principal_loadings, residual_correlation
from ipod_cli.evaluation.rivals.tuning import dense_loss

# At scikit-learn's 1e-4, the columns' error can exceed the outer tolerance, which is then never met.
_COLUMN_TOLERANCE = 1e-6


class _Candidate(NamedTuple):
    bic: float
    estimate: Estimate


def graphical_lasso(rows: Floats) -> Estimate:
    from sklearn.covariance import GraphicalLassoCV

    model = GraphicalLassoCV(enet_tol=_COLUMN_TOLERANCE).fit(rows)
    return Estimate.from_graph(csr_array(model.precision_), alpha=float(model.alpha_))


def factor_lasso(rows: Floats, k: int | None) -> Estimate:
    """Principal components, the lasso on the residual correlations, and Woodbury (Lee and Seregina)."""
    winners = [min(path, key=lambda c: c.bic) for k in factor_counts(rows, k) if (path := [*_path(rows, k)])]
    if not winners:
        raise IpodError("scikit-learn's solver fails at every penalty")
    return min((winner.estimate for winner in winners), key=lambda estimate: _model_bic(estimate, rows))


def penalty_grid(correlation: Floats, n: int) -> Floats:
    """Ten penalties, from the least that leaves no edge to well below the noise in a correlation."""
    p = len(correlation)
    least = 0.25 * np.sqrt(np.log(p) / n)
    return np.geomspace(max(least, abs(correlation - np.eye(p)).max()), least, 10)


def _path(rows: Floats, k: int) -> Iterator[_Candidate]:
    """The fits at falling penalties, until BIC has twice failed to improve: the densest are the slowest."""
    from sklearn.covariance import graphical_lasso as solve

    n, loadings = len(rows), principal_loadings(rows, k)
    correlation, deviations = residual_correlation(rows, loadings)
    least, setbacks = np.inf, 0
    for alpha in penalty_grid(correlation, n):
        try:
            precision = solve(correlation, alpha, enet_tol=_COLUMN_TOLERANCE)[1]
            bic = dense_loss(precision, correlation) + _edges(precision) * np.log(n) / n
        except (FloatingPointError, np.linalg.LinAlgError):
            bic = np.inf
        else:
            graph = csr_array(precision / np.outer(deviations, deviations))
            yield _Candidate(bic, Estimate.from_graph(graph, loadings, alpha=float(alpha)))
        setbacks += bic >= least
        least = min(least, bic)
        if setbacks == 2:
            return


def _model_bic(estimate: Estimate, rows: Floats) -> float:
    """BIC of the whole Ω, which unlike the residuals' can compare different K."""
    assert estimate.graph is not None and estimate.loadings is not None
    (p, k), n = estimate.loadings.shape, len(rows)
    parameters = _edges(estimate.graph.toarray()) + p * k - k * (k - 1) // 2
    return estimate.precision.gaussian_loss(rows) + parameters * np.log(n) / n


def _edges(precision: Floats) -> int:
    return int(np.count_nonzero(np.triu(precision, 1)))

"""Rivals that maximise a likelihood, through scikit-learn: factor analysis, and the graphical lasso."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats
from ipod_cli.errors import IpodError
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.spectral import (
    diagonal,
    factor_counts,
    principal_loadings,
    residual_correlation,
)
from ipod_cli.evaluation.rivals.tuning import dense_loss, held_out_losses
from ipod_cli.linalg.dense import cholesky_root

# At scikit-learn's 1e-4, the columns' error can exceed the outer tolerance, which is then never met.
_COLUMN_TOLERANCE = 1e-6


def strict_factor_model(rows: Floats, k: int | None) -> Estimate:
    """Maximum likelihood with independent residuals. Cross-validation picks K within the criteria's range."""
    counts = factor_counts(rows, k)
    grid = sorted({*counts, sum(counts) // len(counts)})

    def losses(training: Floats, held_out: Floats) -> list[float]:
        return [_factor_analysis(training, k).precision.gaussian_loss(held_out) for k in grid]

    return _factor_analysis(rows, grid[held_out_losses(losses, rows).argmin() if len(grid) > 1 else 0])


def _factor_analysis(rows: Floats, k: int) -> Estimate:
    from sklearn.decomposition import FactorAnalysis

    if k == 0:
        return diagonal(rows)
    if len(rows) > 2 * rows.shape[1]:  # Only the covariance matters, which 2p rows can have.
        root = cholesky_root(rows.T @ rows / len(rows)).T
        rows = np.vstack([root, -root]) * np.sqrt(len(root))
    model = FactorAnalysis(k).fit(rows)
    return Estimate.from_graph(diags_array(1 / model.noise_variance_, format="csr"), model.components_.T)


def graphical_lasso(rows: Floats) -> Estimate:
    from sklearn.covariance import GraphicalLassoCV

    model = GraphicalLassoCV(enet_tol=_COLUMN_TOLERANCE).fit(rows)
    return Estimate.from_graph(csr_array(model.precision_), alpha=float(model.alpha_))


def factor_lasso(rows: Floats, k: int | None) -> Estimate:
    """Principal components, the lasso on the residual correlations, and Woodbury (Lee and Seregina)."""
    winners = [estimate for k in factor_counts(rows, k) if (estimate := _best_penalty(rows, k))]
    if not winners:
        raise IpodError("scikit-learn's solver fails at every penalty")
    return min(winners, key=lambda estimate: _model_bic(estimate, rows))


def penalty_grid(correlation: Floats, n: int) -> Floats:
    """Ten penalties, from the least that leaves no edge to well below the noise in a correlation."""
    p = len(correlation)
    least = 0.25 * np.sqrt(np.log(p) / n)
    return np.geomspace(max(least, abs(correlation - np.eye(p)).max()), least, 10)


def _best_penalty(rows: Floats, k: int) -> Estimate | None:
    """By BIC. Penalties fall until it has twice failed to improve: the densest fits are the slowest."""
    from sklearn.covariance import graphical_lasso as solve

    n, loadings = len(rows), principal_loadings(rows, k)
    correlation, deviations = residual_correlation(rows, loadings)
    best, least, setbacks = None, np.inf, 0
    for alpha in penalty_grid(correlation, n):
        try:
            precision = solve(correlation, alpha, enet_tol=_COLUMN_TOLERANCE)[1]
            bic = dense_loss(precision, correlation) + _edges(precision) * np.log(n) / n
        except FloatingPointError, np.linalg.LinAlgError:
            bic = np.inf
        if bic < least:
            graph = csr_array(precision / np.outer(deviations, deviations))
            best, least = Estimate.from_graph(graph, loadings, alpha=float(alpha)), bic
        elif (setbacks := setbacks + 1) == 2:
            break
    return best


def _model_bic(estimate: Estimate, rows: Floats) -> float:
    """BIC of the whole Ω, which unlike the residuals' can compare different K."""
    assert estimate.graph is not None and estimate.loadings is not None
    (p, k), n = estimate.loadings.shape, len(rows)
    parameters = _edges(estimate.graph.toarray()) + p * k - k * (k - 1) // 2
    return estimate.precision.gaussian_loss(rows) + parameters * np.log(n) / n


def _edges(precision: Floats) -> int:
    return int(np.count_nonzero(np.triu(precision, 1)))

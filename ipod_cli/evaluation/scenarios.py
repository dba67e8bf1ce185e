"""Simulated data from the model y = Bf + ε, with the truth beside it."""

from dataclasses import dataclass

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit
from ipod_cli.evaluation.gaussian import SparseGaussian
from ipod_cli.evaluation.graphs import GRAPHS, Family
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.runtime.workers import Workers, blocks


@dataclass(frozen=True)
class Simulation:
    values: Floats
    """n × p."""
    truth: Fit
    """The model that the rows were drawn from: `truth.precision` is the inverse of each row's covariance."""


def draw(
    graph: str | Family,
    n: int,
    p: int,
    k: int = 0,
    seed: int = 0,
    tail_df: float | None = None,
    autocorrelation: float = 0.0,
    loading_scale: float = 1.0,
    workers: Workers | None = None,
) -> Simulation:
    """Draw n rows with standard normal factors, normal loadings and residuals of unit variance.

    `tail_df` makes the rows multivariate Student-t, and `autocorrelation` makes them an AR(1); neither
    changes a row's covariance. The graph depends only on `seed` and p, so samples of any size can share it.
    """
    rules = [
        (callable(graph) or graph in GRAPHS, f"the graph must be one of {', '.join(GRAPHS)}, not {graph!r}"),
        (n >= 1, "--n must be at least 1"),
        (p >= 2, "--p must be at least 2"),
        (0 <= k < p, "--k must be from 0 up, and less than --p"),
        (seed >= 0, "--seed cannot be negative"),
        (
            tail_df is None or 2 < tail_df < np.inf,
            "--tail-df must be above 2, or the rows have no covariance",
        ),
        (-1 < autocorrelation < 1, "--autocorrelation must lie between -1 and 1"),
        (0 < loading_scale <= 1000, "--loading-scale must be above 0, and at most 1000"),
    ]
    for holds, message in rules:
        if not holds:
            raise InputError(message)

    graph_rng, loading_rng, row_rng = np.random.default_rng(seed).spawn(3)
    unscaled = (GRAPHS[graph] if isinstance(graph, str) else graph)(p, graph_rng)
    residuals = SparseGaussian(unscaled, workers or Workers())
    deviations = np.sqrt(residuals.variances(graph_rng))
    residual_precision = scale_symmetric(unscaled, deviations)
    loadings = loading_scale * loading_rng.standard_normal((p, k))

    values, factors = residuals.sample(n, row_rng), row_rng.standard_normal((n, k))
    values /= deviations
    for rows in blocks(n, max(1, 2**20 // p)):
        values[rows] += factors[rows] @ loadings.T
    if autocorrelation:
        _autoregress(values, autocorrelation)
        _autoregress(factors, autocorrelation)
    if tail_df is not None:
        volatility = np.sqrt((tail_df - 2) / row_rng.chisquare(tail_df, (n, 1)))
        values *= volatility
        factors *= volatility

    truth = Fit(
        method="truth",
        precision=Precision.from_factors(residual_precision, loadings),
        residual_precision=residual_precision,
        loadings=loadings,
        mean=np.zeros(p),
        scale=np.sqrt(1 + (loadings**2).sum(axis=1)),
        positive_definite=True,
        scores=factors,
    )
    return Simulation(values, truth)


def _autoregress(rows: Floats, a: float) -> None:
    """Turn independent rows zₜ, in place, into the stationary series xₜ = a·xₜ₋₁ + √(1 − a²)·zₜ."""
    rows[1:] *= np.sqrt(1 - a**2)
    for t in range(1, len(rows)):
        rows[t] += a * rows[t - 1]

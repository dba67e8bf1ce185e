"""The matrix of the sum of the next H rows, which holds their lagged covariances.

The autoregression gives the covariance Γ of one row, and Σ_H of a sum. T = (Σ_H Γ⁻¹)^½ maps the one to the
other, and is √H·I without lags. The fit's own Σ, which may be a forecast, becomes TΣT′.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.lags.autoregression import Autoregression
from ipod_cli.estimators.lags.fitting import choose_lags
from ipod_cli.estimators.lags.series import Series
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.linalg.components import leading_axes
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

_LAGS = 2
"""Markets that close at different hours follow a moving average, for which one lag is too few."""
_COMPONENTS, _ROWS_PER_SLOPE = 20, 15
_NEGLIGIBLE = 1e-5
"""The share of the variance at which an impulse response is cut off."""
_LEAST_ROWS, _MOST_VARIABLES = 60, 5000


def require_horizon(observations: Observations) -> None:
    n, p = observations.values.shape
    if n < _LEAST_ROWS:
        raise InputError(f"--horizon needs {_LEAST_ROWS} rows to find their lags, and there are {n}")
    if p > _MOST_VARIABLES:
        raise InputError(f"--horizon takes at most {_MOST_VARIABLES:,} variables: give --top or --columns")
    require_memory(8 * 24 * p**2, f"A horizon's matrix of {p:,} variables", "give --top or --columns")


def over_horizon(fit: Fit, observations: Observations, options: Options, workers: Workers) -> Fit:
    """The graph stays that of one row."""
    values, covariates, horizon = observations.values, fit.covariates, options.horizon
    if fit.history is not None:
        values = np.where(np.isnan(values[-len(fit.history) :]), np.nan, fit.history)
    elif covariates and covariates.scores is not None:
        values = values + covariates.effects(covariates.scores)
    series = Series.of(Observations(values), _LAGS, workers)
    _, autoregression, model, _ = choose_lags(series, options, workers)
    with workers.stage("summing over the horizon"):
        coefficients, root = _with_weak_effects(series, autoregression, model.precision)
        one, summed = _covariances(_responses(coefficients, root, len(values)), horizon)
        # With V′ΓV = I and V′Σ_H V = diag(ratios), T = ΓV · diag(√ratios) · V′.
        ratios, vectors = eigh(summed, one)
        order, unit = np.argsort(series.standardisation.order), series.standardisation.unit[:, None]
        left, right = (unit * (one @ vectors))[order], (vectors / unit)[order]
        backward = left / np.sqrt(ratios) @ right.T
        dense = backward.T @ (fit.precision @ backward)
    if covariates:
        covariates = replace(covariates, loadings=left * np.sqrt(ratios) @ (right.T @ covariates.loadings))
    return replace(
        fit,
        precision=Precision.from_matrix((dense + dense.T) / 2),
        residual_precision=fit.residual_precision / horizon,
        loadings=fit.loadings * np.sqrt(horizon),
        covariates=covariates,
        details=fit.details | {"horizon": horizon},
    )


def _with_weak_effects(
    series: Series, filtering: Autoregression, precision: Precision
) -> tuple[Floats, Floats]:
    """[Φ₁, Φ₂, …], and a root of the innovations' covariance.

    A sum gathers many effects that are too weak to be links, such as each index's on the others. So what the
    links leave is regressed on the leading components' past. Each regressor's p slopes are shrunk together,
    as by James and Stein, or an optimiser would hedge with their noise.
    """
    n, p = len(series.kept), len(precision.basis)
    rows = with_gaps_filled(series.deviations, np.zeros(p), precision)
    axes = leading_axes(rows, min(p, _COMPONENTS, n // (_ROWS_PER_SLOPE * series.lags)))[0]
    past = np.hstack([rows[series.kept - lag] for lag in range(1, series.lags + 1)])
    weights = np.kron(np.eye(series.lags), axes)
    scores, triangle = np.linalg.qr(past @ weights)
    # The links act on what the factors leave.
    loadings, scoring = (
        np.kron(np.eye(series.lags), each) for each in (filtering.loadings, filtering.weights)
    )
    links = filtering.coefficients - (filtering.coefficients @ loadings) @ scoring.T
    errors = rows[series.kept] - past @ links.T
    slopes = errors.T @ scores
    errors -= scores @ slopes.T
    # The model counts as p further rows, which keeps the covariance definite.
    root = np.linalg.cholesky((errors.T @ errors + p * np.linalg.inv(precision.to_dense())) / (n + p))
    slopes *= (1 - _noise(slopes, errors, scores, precision)).clip(0)
    return links + slopes @ np.linalg.pinv(triangle, rtol=1e-6).T @ weights.T, root


def _noise(slopes: Floats, errors: Floats, scores: Floats, precision: Precision) -> Floats:
    """Its share in each regressor's squared slopes, by White's (1980) variance."""
    n, count = scores.shape
    expected = precision.mahalanobis(errors) @ scores**2 * n / (n - count)
    return expected / (precision.mahalanobis(slopes.T) + 1e-100)


def _responses(coefficients: Floats, root: Floats, most: int) -> Iterator[Floats]:
    """The rows that follow an innovation of each column of `root`, until they die away."""
    past, row = np.zeros(coefficients.T.shape), root
    for _ in range(most):
        yield row
        past = np.vstack([row, past[: -len(row)]])
        if np.vdot(past, past) < _NEGLIGIBLE * len(row):
            return
        row = coefficients @ past
    raise InputError("--horizon sums changes, but these rows wander like levels: give --transform diff")


def _covariances(responses: Iterator[Floats], horizon: int) -> tuple[Floats, Floats]:
    """Of one row, and of a sum. Each innovation reaches that through the responses in a window of H."""
    window, first = deque[Floats](), next(responses)
    one, total = first @ first.T, first.copy()
    summed = one.copy()
    window.append(first)
    for response in responses:
        one += response @ response.T
        window.append(response)
        total += response - (window.popleft() if len(window) > horizon else 0)
        summed += total @ total.T
    summed += (horizon - len(window)) * total @ total.T
    for response in window:
        total -= response
        summed += total @ total.T
    return one, summed

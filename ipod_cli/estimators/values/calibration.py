"""How new rows will fare under the matrix, from how held-out rows fared under the folds' matrices.

A matrix flatters its own rows. Their distances are too short, and the combinations of variables that it finds
least variable vary more than it says, by a factor of up to two.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln, stdtrit

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.fit import Calibration
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.folds import FOLDS
from ipod_cli.estimators.validation import Validation
from ipod_cli.linalg.precision import Precision

_CENSORED = 1 / 3
_RAREST = 0.003
_TAILS = np.geomspace(1000, 2, 50)


def calibrate(
    problem: Problem, validation: Validation, estimate: Precision, matrix: Precision
) -> Calibration:
    """`estimate` is for the weighted rows, as the folds' matrices are, and `matrix` for the observed rows."""
    # A matrix's errors fall as 1/n, and the folds learnt from only this share of the rows.
    share, sample = 1 - 1 / FOLDS, problem.sample
    optimism, level = validation.optimism**share, validation.level**share
    if problem.source is None:
        return Calibration(optimism, level, np.inf)
    rows, is_observed = problem.observed_rows(validation.positions)
    cells = is_observed.sum(axis=1)
    deviations = (rows - problem.raw.mean) / sample.scale
    products = deviations @ matrix
    distances = np.einsum("ij,ij->i", deviations, products)
    errors = studentised(products / np.sqrt(matrix.diagonal()), distances[:, None], cells[:, None])
    cell_law = _matched_t(errors[is_observed], sample.n)
    # Each row's distance is lengthened as much as holding it out lengthened it.
    distances *= validation.distances / (estimate.mahalanobis((rows - sample.mean) / sample.scale) + 1e-100)
    distances /= validation.level
    # Persistent rows know their mean only as well as n(1 − a)/(1 + a) independent ones would. That shortens
    # their own distances, and lengthens new rows'.
    a = problem.source.weighting.autocorrelation if problem.source.weighting else 0
    distances *= 1 + 4 * a / ((1 - a) * sample.rows.divisor + 4 * abs(a))
    return Calibration(
        optimism * distances.sum() / cells.sum(), *_fitted_f(distances * level, cells), *cell_law
    )


def studentised(errors: Floats, distances: Floats, cells: Indices) -> Floats:
    """A cell's error over the size of its row's other errors. Under any elliptical law it is t(m − 1)."""
    return errors * np.sqrt((cells - 1) / (distances - errors**2).clip(1e-100))


def _matched_t(errors: Floats, n: int) -> tuple[float, float]:
    """The scale and the degrees of freedom of the t law that has these errors' two upper quantiles.

    The largest errors play no part, so that neither clipping nor a past bad price changes the tail.
    New rows also meet the errors in the variances, which from n rows add the kurtosis of t(n).
    """
    shares = np.array([0.2, max(_RAREST, min(10 / errors.size, 0.05))])
    found = np.quantile(abs(errors), 1 - shares).clip(1e-100)
    quantiles = stdtrit(_TAILS[:, None], 1 - shares / 2)
    tail = np.interp(found[1] / found[0], quantiles[:, 1] / quantiles[:, 0], _TAILS)
    return float(found[1] / stdtrit(tail, 1 - shares[1] / 2)), float(1 / (1 / tail + 1 / n))


def _fitted_f(distances: Floats, cells: Indices) -> tuple[float, float]:
    """The maximum-likelihood scale and degrees of freedom of the distances' F distribution.

    The smallest third of the distances are left-censored, so that rows of zeros don't distort the tail.
    """
    usable = (distances > 0) & (cells > 0)
    distances, halves = distances[usable], cells[usable] / 2
    distances = np.maximum(distances, floors := np.quantile(distances / halves, _CENSORED) * halves)
    is_censored = distances == floors

    def loss(logs: Floats) -> float:
        level, degrees_of_freedom = np.exp(logs)
        odds, half = distances / (level * degrees_of_freedom), degrees_of_freedom / 2
        densities = halves * np.log(odds) - (halves + half) * np.log1p(odds) - betaln(halves, half)
        below = np.log(betainc(halves, half, odds / (1 + odds)).clip(1e-300))
        return -np.mean(np.where(is_censored, below, densities))

    start = np.log([np.median(distances / halves) / 2, 10])
    return tuple(np.exp(minimize(loss, start, bounds=[(None, None), (0, 15)]).x))

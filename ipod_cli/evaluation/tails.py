"""Value at risk and expected shortfall, as multiples of a portfolio's volatility."""

import numpy as np
from scipy.special import boxcox, poch, stdtrit

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit

_TAIL, _LEAST_EXCESSES = 0.1, 10
_SHAPES = 0.0, 0.5
"""From an exponential tail, so that no loss is ruled out, to the heaviest that has a variance."""
_DEGREES_OF_FREEDOM = 3, 1e6


def tail_multiples(fit: Fit, weights: Floats, level: float) -> tuple[Floats, Floats]:
    """For each column of weights: the loss's quantile at `level`, and its mean beyond that."""
    if fit.history is not None and _TAIL * len(fit.history) >= _LEAST_EXCESSES:
        losses = -(fit.history @ weights)
        losses -= losses.mean(axis=0)
        return _peaks_over_threshold(losses / (losses.std(axis=0) + 1e-300), level)
    quantile, shortfall = _student(fit.calibration.degrees_of_freedom if fit.calibration else np.inf, level)
    return np.full(weights.shape[1], quantile), np.full(weights.shape[1], shortfall)


def _peaks_over_threshold(losses: Floats, level: float) -> tuple[Floats, Floats]:
    """A generalised Pareto law for the worst tenth of the standardised losses (McNeil and Frey 2000).

    It is fitted by probability-weighted moments (Hosking and Wallis 1987).
    """
    n, worst_first = len(losses), -np.sort(-losses, axis=0)
    count = int(max(_TAIL, 1 - level) * n)
    threshold, excesses = worst_first[count], worst_first[:count] - worst_first[count]
    mean, weighted = excesses.mean(axis=0), np.linspace(0, 1, count) @ excesses / count
    shape = np.clip(2 - mean / (mean - 2 * weighted + 1e-300), *_SHAPES)
    scale = mean * (1 - shape)
    beyond = scale * boxcox((count + 1) / (n + 1) / (1 - level), shape)
    return threshold + beyond, threshold + (beyond + scale) / (1 - shape)


def _student(degrees_of_freedom: float, level: float) -> tuple[float, float]:
    """Of unit variance. Under a multivariate t, every portfolio has this law."""
    nu = np.clip(degrees_of_freedom, *_DEGREES_OF_FREEDOM)
    quantile, unit = stdtrit(nu, level), np.sqrt(1 - 2 / nu)
    density = poch(nu / 2, 0.5) / np.sqrt(nu * np.pi) * (1 + quantile**2 / nu) ** (-(nu + 1) / 2)
    return unit * quantile, unit * density * (nu + quantile**2) / ((nu - 1) * (1 - level))

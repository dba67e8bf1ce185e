"""Rivals that forecast. Each learns its parameters once, and maps any centred rows to the next one's Ω."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.signal import lfilter

from ipod_cli.arrays import Floats
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.spectral import ledoit_wolf, nonlinear_shrinkage
from ipod_cli.evaluation.rivals.tuning import invert
from ipod_cli.linalg.precision import Precision

type Forecast = Callable[[Floats], Estimate]

_MOST_ROWS = 5000
"""Earlier ones are long forgotten."""
_HALF_LIVES_PER_WINDOW = 8
_PERSISTENCES = (0.5, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.997)
_GARCH_GRID = [(0.0, 0.0), *product((0.01, 0.02, 0.04, 0.06, 0.09, 0.13, 0.2), _PERSISTENCES)]
_DCC_GRID = [(0.0, 0.0), *product((0.002, 0.005, 0.01, 0.02, 0.04), _PERSISTENCES[2:])]
"""Each point is the weight of the last row, and that weight plus the last forecast's."""


def exponentially_weighted(window: Floats) -> Forecast:
    """Variances and correlations that forget, the latter with Ledoit and Wolf's linear shrinkage."""
    half_life = min(len(window), _MOST_ROWS) / _HALF_LIVES_PER_WINDOW

    def forecast(rows: Floats) -> Estimate:
        rows = rows[-_MOST_ROWS:]
        weights = 0.5 ** (np.arange(len(rows))[::-1] / half_life)
        weighted = rows * np.sqrt(weights / weights.mean())[:, None]
        spreads = np.sqrt(np.mean(weighted**2, axis=0)).clip(1e-3 * rows.std(axis=0))
        return Estimate(
            ledoit_wolf(weighted / spreads).precision.scaled(1 / spreads), {"half_life": half_life}
        )

    return forecast


def dcc_nl(window: Floats) -> Forecast:
    """GARCH(1, 1) variances, and dynamic correlations about nonlinear shrinkage.

    After Engle, Ledoit and Wolf (2019). Each is fitted on a grid, the correlations by the composite
    likelihood of adjacent pairs.
    """
    window = window[-_MOST_ROWS:]
    levels = np.mean(window**2, axis=0)
    choices = np.argmin([_garch_losses(window**2, levels, *point) for point in _GARCH_GRID], axis=0)

    def standardised(rows: Floats) -> tuple[Floats, Floats, Floats]:
        """The rows over their volatilities, the next row's volatilities, and the correlations' target."""
        levels, found = np.mean(rows**2, axis=0), np.empty((len(rows) + 1, rows.shape[1]))
        for choice in np.unique(choices):
            alike = choices == choice
            found[:, alike] = _filtered(rows[:, alike] ** 2, levels[alike], *_GARCH_GRID[choice])
        steady = rows / np.sqrt(found[:-1])
        target = _unit_diagonal(invert(nonlinear_shrinkage(steady).precision.to_dense()))
        return steady, np.sqrt(found[-1]), target

    steady, _, target = standardised(window)
    news, persistence = min(_DCC_GRID, key=lambda point: _composite_loss(steady, target.diagonal(1), *point))

    def forecast(rows: Floats) -> Estimate:
        steady, spreads, target = standardised(rows[-_MOST_ROWS:])
        weights = news * (persistence - news) ** np.arange(len(steady))[::-1]
        correlation = _unit_diagonal((1 - weights.sum()) * target + steady.T * weights @ steady)
        precision = Precision.from_matrix(invert(correlation)).scaled(1 / spreads)
        return Estimate(precision, {"news": news, "persistence": persistence})

    return forecast


def _filtered(products: Floats, means: Floats, news: float, persistence: float) -> Floats:
    """The forecast of each row from those before it, and of the next row."""
    shocks = np.vstack([np.zeros_like(means), products - means])
    return means + lfilter([news], [1, news - persistence], shocks, axis=0)


def _garch_losses(squares: Floats, levels: Floats, news: float, persistence: float) -> Floats:
    variances = _filtered(squares, levels, news, persistence)[:-1]
    return (squares / variances + np.log(variances)).sum(axis=0)


def _composite_loss(steady: Floats, adjacent: Floats, news: float, persistence: float) -> float:
    x, y = steady[:, :-1], steady[:, 1:]
    spreads = np.sqrt(_filtered(steady**2, np.ones(steady.shape[1]), news, persistence)[:-1])
    r = _filtered(x * y, adjacent, news, persistence)[:-1] / (spreads[:, :-1] * spreads[:, 1:])
    return float(np.sum((x * x + y * y - 2 * r * x * y) / (1 - r * r) + np.log1p(-r * r)))


def _unit_diagonal(covariance: Floats) -> Floats:
    spreads = np.sqrt(covariance.diagonal())
    return covariance / np.outer(spreads, spreads)

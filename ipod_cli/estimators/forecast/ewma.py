"""Variances that follow a mixture of exponentially weighted moving averages (EWMA) of past squares.

Relative to its mean, a variance is 1 + Σ w·(E − 1), over moving averages E of several half-lives. The weights
are learnt, so the same bank of half-lives serves days and months, and with none the variance stands still.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.sample.rows import AMPLE_ROWS
from ipod_cli.estimators.sample.weighting import STANDARD_ERRORS
from ipod_cli.runtime.kernels import kernel

_HALF_LIVES = np.array([2.0, 8.0, 32.0, 128.0])
HORIZON = 5
"""Forecasts are fitted to this many coming rows. One row alone is noisy, and favours short half-lives."""
_LEARNT_CELLS = 50_000
_CAP, MARKET_CAP = 9.0, 25.0
"""Three standard deviations, and five for a move of the whole market, which is never an error of record."""
_LEAST_LEVEL = 0.02
_PRIOR_ROWS = 20


def pretest_share(standard_errors: float) -> float:
    """Pre-test shrinkage: the share of an estimate to keep, given its size in standard errors."""
    return float(np.clip(standard_errors - STANDARD_ERRORS + 0.5, 0, 1))


@dataclass(frozen=True)
class EwmaMixture:
    """One set of weights for all the series. Squares have a row for each time, and NaN at the gaps."""

    caps: Floats
    """A square counts up to this, so that a jump, such as a split, is not taken for a turbulent spell."""
    means: Floats
    """Of each series' capped squares: all of them, and then those of the rows in which the market fell."""
    weights: Floats
    """For the same kinds of squares, by half-life."""

    @classmethod
    def learn(cls, squares: Floats, cap: float = _CAP, falls: Mask | None = None) -> Self:
        """`cap` is a multiple of the mean. Given `falls`, those rows may raise the variance more."""
        caps = cap * np.nanmean(squares, axis=0)
        means = np.array([np.nanmean(kind, axis=0) for kind in _kinds(squares, caps, falls)]).clip(1e-100)
        n, m = squares.shape
        rows, some = slice(-AMPLE_ROWS, None), slice(0, m, -(-min(n, AMPLE_ROWS) * m // _LEARNT_CELLS))
        squares, falls = squares[rows, some], None if falls is None else falls[rows]
        blank = cls(caps[some], means[:, some], np.zeros((len(means), len(_HALF_LIVES))))
        alone = np.eye(blank.weights.size).reshape(-1, *blank.weights.shape)
        averages = np.array([replace(blank, weights=w)._excess(squares, falls)[:-1] for w in alone])
        targets = np.minimum(squares, 2 * blank.caps)
        weights = _likeliest_weights(averages, targets / np.nanmean(targets, axis=0).clip(1e-100))
        return cls(caps, means, weights.reshape(blank.weights.shape))

    def levels(self, squares: Floats, falls: Mask | None = None) -> Floats:
        """Each row's relative variances, from the rows before it, and then those of the next row."""
        return np.maximum(1 + self._excess(squares, falls), _LEAST_LEVEL)

    def _excess(self, squares: Floats, falls: Mask | None) -> Floats:
        excess = np.zeros((len(squares) + 1, squares.shape[1]))
        for kind, mean, weights in zip(
            _kinds(squares, self.caps, falls), self.means, self.weights, strict=True
        ):
            if (used := weights > 0).any():
                rates, states = 1 - 0.5 ** (1 / _HALF_LIVES[used]), np.zeros((used.sum(), len(mean)))
                _add_averages(np.ascontiguousarray(kind), 1 / mean, rates, weights[used], states, excess)
        return excess


def _kinds(squares: Floats, caps: Floats, falls: Mask | None) -> list[Floats]:
    capped = np.minimum(squares, caps)
    return [capped] if falls is None else [capped, capped * falls[:, None]]


def _likeliest_weights(averages: Floats, squares: Floats) -> Floats:
    """By Gaussian quasi-likelihood, which is consistent for any tails.

    The averages compete with the mean so far. The whole window's mean has seen each row's future.
    """
    seen = ~np.isnan(squares)
    ends = np.minimum(np.arange(len(squares)) + HORIZON, len(squares))
    totals = np.insert(np.cumsum([np.nan_to_num(squares), seen], axis=1), 0, 0, axis=1)
    coming = np.divide(*(totals[:, ends] - totals[:, :-1])[:, seen])
    features = np.vstack([averages[:, seen] + 1, np.divide(*totals[:, :-1][:, seen] + _PRIOR_ROWS)])

    def loss(shares: Floats) -> tuple[float, Floats]:
        levels = shares @ features + 1e-9
        ratios = coming / levels
        return np.mean(ratios + np.log(levels)), features @ ((1 - ratios) / levels) / len(levels)

    start = np.full(len(features), 1 / len(features))
    shares = minimize(loss, start, jac=True, bounds=[(0, None)] * len(start), method="L-BFGS-B").x
    weights = shares[:-1] / (shares.sum() + 1e-100)
    # Without dynamics each row's score has mean 0 given the past, whatever ties the series together.
    excess = np.tensordot(weights, averages, 1)
    scores = np.nansum(excess / (1 + excess).clip(_LEAST_LEVEL) * (squares - 1), axis=1)
    return weights * pretest_share(scores.sum() / np.sqrt(scores @ scores + 1e-100))


@kernel
def _add_averages(
    squares: Floats, units: Floats, rates: Floats, weights: Floats, states: Floats, excess: Floats
) -> None:
    for t in range(len(squares)):
        for h in range(len(rates)):
            for j in range(len(units)):
                if not np.isnan(squares[t, j]):
                    states[h, j] += rates[h] * (squares[t, j] * units[j] - 1 - states[h, j])
                excess[t + 1, j] += weights[h] * states[h, j]

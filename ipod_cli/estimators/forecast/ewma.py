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
_RATES = 1 - 0.5 ** (1 / _HALF_LIVES)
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

    cap: float
    """A square counts up to this multiple of its series' mean, or of its recent level if that is higher.

    So one jump, such as a split, is not taken for a turbulent spell, but a run of large moves is.
    """
    caps: Floats
    """That multiple of the means."""
    means: Floats
    """Of each series' capped squares: all of them, and then those of the rows in which the market fell."""
    weights: Floats
    """For the same kinds of squares, by half-life."""

    @classmethod
    def learn(cls, squares: Floats, cap: float = _CAP, falls: Mask | None = None) -> Self:
        """Given `falls`, those rows may raise the variance more."""
        caps = cap * np.nanmean(squares, axis=0)
        means = np.array([np.nanmean(kind, axis=0) for kind in _kinds(squares, caps, cap, falls)]).clip(
            1e-100
        )
        n, m = squares.shape
        rows, some = slice(-AMPLE_ROWS, None), slice(0, m, -(-min(n, AMPLE_ROWS) * m // _LEARNT_CELLS))
        squares, falls = squares[rows, some], None if falls is None else falls[rows]
        blank = cls(cap, caps[some], means[:, some], np.zeros((len(means), len(_HALF_LIVES))))
        alone = np.eye(blank.weights.size).reshape(-1, *blank.weights.shape)
        averages = np.array([replace(blank, weights=w)._excess(squares, falls)[0][:-1] for w in alone])
        targets = _kinds(squares, 2 * blank.caps, 2 * cap, None)[0]
        weights = _likeliest_weights(averages, targets / np.nanmean(targets, axis=0).clip(1e-100))
        return cls(cap, caps, means, weights.reshape(blank.weights.shape))

    def levels(self, squares: Floats, falls: Mask | None = None, horizon: int = 1) -> Floats:
        """Each row's relative variances, from the rows before it, and then the mean of the next rows'."""
        excess, states = self._excess(squares, falls)
        excess[-1] = np.tensordot(self._weights_over(horizon), states)
        return np.maximum(1 + excess, _LEAST_LEVEL)

    def _excess(self, squares: Floats, falls: Mask | None) -> tuple[Floats, Floats]:
        """The levels less 1, and the moving averages less 1 after the last row."""
        excess = np.zeros((len(squares) + 1, squares.shape[1]))
        states = np.zeros((*self.weights.shape, squares.shape[1]))
        for kind, mean, weights, state in zip(
            _kinds(squares, self.caps, self.cap, falls), self.means, self.weights, states, strict=True
        ):
            if weights.any():
                _add_averages(kind, 1 / mean, _RATES, weights, state, excess)
        return excess, states

    def _weights_over(self, horizon: int) -> Floats:
        """A coming square is expected to equal its level, so the averages follow a linear recursion.

        The quick ones revert to the slow ones, and all to the window's mean.
        """
        rates, weights = np.resize(_RATES, self.weights.size), self.weights.ravel()
        step, total = np.diag(1 - rates) + np.outer(rates, weights), np.zeros(len(rates))
        for _ in range(horizon):
            total, weights = total + weights, weights @ step
        return total.reshape(self.weights.shape) / horizon


def _kinds(squares: Floats, caps: Floats, cap: float, falls: Mask | None) -> list[Floats]:
    capped = np.array(squares, order="C")
    _cap(capped, caps, cap, _RATES[1], caps.copy())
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
def _cap(squares: Floats, least_caps: Floats, cap: float, rate: float, recent_caps: Floats) -> None:
    for t in range(len(squares)):
        for j in range(len(least_caps)):
            if not np.isnan(squares[t, j]):
                squares[t, j] = min(squares[t, j], max(least_caps[j], recent_caps[j]))
                recent_caps[j] += rate * (cap * squares[t, j] - recent_caps[j])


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

"""A backtest of portfolios: each date's forecast and outcome, and the tests of the breaches."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, xlogy

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.table.labelled import RowIndex
from ipod_cli.results.export.sheet import Sheet

_FIGURES = "volatility", "value_at_risk", "expected_shortfall", "outcome"
_TESTS = "bias", "breach_rate", "coverage_p_value", "independence_p_value", "shortfall_ratio"


@dataclass(frozen=True)
class Backtest:
    rows: RowIndex
    portfolios: list[str]
    level: float
    forecasts: Mapping[str, Floats]
    """Each method's, as rows × portfolios × figures. NaN where a period's fit lacks a holding."""

    def forecasts_sheet(self) -> Sheet:
        figures = self._stacked()
        method, portfolio, row = np.nonzero(~np.isnan(figures[..., 0]))
        labels, figures = self.rows.labels, figures[method, portfolio, row]
        return Sheet.stacked(
            [self.rows.label_name or "row", "method", "portfolio", *_FIGURES, "breach"],
            self.rows.positions[row] + 1 if labels is None else labels.take(row).to_pylist(),
            np.array([*self.forecasts], object)[method],
            np.array(self.portfolios, object)[portfolio],
            figures,
            (-figures[:, 3] > figures[:, 1]).astype(np.int64),
        )

    def breaches_sheet(self) -> Sheet:
        runs = [each[~np.isnan(each[:, 0])] for method in self._stacked() for each in method]
        return Sheet.stacked(
            ["method", "portfolio", "rows", "breaches", *_TESTS],
            np.repeat(np.array([*self.forecasts], object), len(self.portfolios)),
            np.tile(np.array(self.portfolios, object), len(self.forecasts)),
            np.array([len(run) for run in runs], np.int64),
            np.array([np.sum(-run[:, 3] > run[:, 1]) for run in runs], np.int64),
            np.reshape([_tests(run, self.level) for run in runs], (-1, len(_TESTS))),
        )

    def _stacked(self) -> Floats:
        """Methods × portfolios × rows × figures."""
        shape = len(self.forecasts), len(self.rows.positions), len(self.portfolios), len(_FIGURES)
        return np.reshape([*self.forecasts.values()], shape).swapaxes(1, 2)


def _tests(run: Floats, level: float) -> list[float]:
    volatility, value_at_risk, shortfall, outcome = run.T
    if not volatility.any():
        return [np.nan] * len(_TESTS)
    breaches = -outcome > value_at_risk
    return [
        np.sqrt(np.mean((outcome / volatility) ** 2)),
        breaches.mean(),
        _coverage_p_value(breaches, 1 - level),
        _independence_p_value(breaches),
        np.mean(-(outcome / shortfall)[breaches]) if breaches.any() else np.nan,
    ]


def _coverage_p_value(breaches: Mask, rate: float) -> float:
    """Kupiec's (1995) likelihood ratio, of the breaches' rate against the promised one."""
    counts = np.bincount(breaches, minlength=2)
    return _likelihood_ratio_p_value(counts, len(breaches) * np.array([1 - rate, rate]))


def _independence_p_value(breaches: Mask) -> float:
    """Christoffersen's (1998), of whether a breach is likelier on the day after another."""
    counts = np.bincount(2 * breaches[:-1] + breaches[1:], minlength=4).reshape(2, 2)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(len(breaches) - 1, 1)
    return _likelihood_ratio_p_value(counts, expected)


def _likelihood_ratio_p_value(counts: np.ndarray, expected: Floats) -> float:
    return float(chdtrc(1, max(2 * np.sum(xlogy(counts, counts) - xlogy(counts, expected)), 0)))

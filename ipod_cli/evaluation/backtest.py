"""A method's record on held-out rows: what it scored, how much it traded, and the risks that it forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.names import positions_of
from ipod_cli.estimators.fit import Fit
from ipod_cli.estimators.sample.folds import Split
from ipod_cli.evaluation.held_out import Fold, RowScores, score_rows
from ipod_cli.evaluation.tails import tail_multiples
from ipod_cli.options.comparison import CompareOptions

type Holdings = dict[str, float]

_RENEWALS = 25


def renewal_interval(splits: Sequence[Split], options: CompareOptions, has_portfolios: bool) -> int | None:
    """None unless the rows are walked through in order."""
    if not options.walk_forward:
        return None
    return options.every or (1 if has_portfolios else -(-sum(len(held) for _, held in splits) // _RENEWALS))


def optimism_of(fit: Fit) -> float:
    """A method is held to the risk that it would quote."""
    return fit.calibration.optimism if fit.calibration else 1.0


@dataclass(frozen=True)
class Book:
    """The user's portfolios."""

    variables: list[str]
    weights: Floats
    """A column for each."""
    level: float

    def among(self, variables: list[str]) -> Book:
        """For a fold's variables. A portfolio that holds another gets NaN weights, and so no forecast."""
        known = set(self.variables)
        shared = [name for name in variables if name in known]
        weights = np.zeros((len(variables), self.weights.shape[1]))
        weights[positions_of(shared, variables)] = self.weights[positions_of(shared, self.variables)]
        is_whole = np.count_nonzero(weights, axis=0) == np.count_nonzero(self.weights, axis=0)
        return Book(variables, np.where(is_whole, weights, np.nan), self.level)

    def forecasts(self, fit: Fit, outcomes: Floats) -> Floats:
        """Rows × portfolios × (volatility, value at risk, expected shortfall, outcome)."""
        weights = np.nan_to_num(self.weights)
        volatilities = np.where(np.isnan(self.weights[0]), np.nan, np.sqrt(fit.variances(weights)))
        losses = volatilities * tail_multiples(fit, weights, self.level)
        return np.stack(np.broadcast_arrays(volatilities, *losses, outcomes @ self.weights), axis=-1)


@dataclass(frozen=True)
class Record:
    rows: RowScores
    ends: tuple[Holdings, Holdings] | None = None
    """Walking forward, the first minimum-variance weights and the last."""
    traded: float = 0.0
    """Σ|Δw| between these."""
    renewals: int = 0
    forecasts: Floats | None = None
    """Of a book, if there is one."""

    @classmethod
    def of(cls, fit: Fit, fold: Fold, rows: slice, is_walking: bool, book: Book | None) -> Self:
        """Of one fit, which stands for these held-out rows."""
        scores = score_rows(fit.precision, fold.held[rows], fold.scale, optimism_of(fit))
        if not is_walking:
            return cls(scores)
        weights = dict(zip(fold.training.names, fit.precision.min_variance_weights(), strict=True))
        return cls(
            scores, (weights, weights), forecasts=book.forecasts(fit, fold.realised[rows]) if book else None
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        ends = [each.ends for each in parts if each.ends]
        trades = [_distance(before[1], after[0]) for before, after in pairwise(ends)]
        forecasts = [each.forecasts for each in parts if each.forecasts is not None]
        return cls(
            RowScores.join([each.rows for each in parts]),
            (ends[0][0], ends[-1][1]) if ends else None,
            sum(each.traded for each in parts) + sum(trades),
            sum(each.renewals for each in parts) + len(trades),
            np.concatenate(forecasts) if forecasts else None,
        )

    @property
    def turnover(self) -> float | None:
        return float(self.traded / self.renewals) if self.renewals else None


def _distance(before: Holdings, after: Holdings) -> float:
    return sum(abs(after.get(name, 0) - before.get(name, 0)) for name in before | after)

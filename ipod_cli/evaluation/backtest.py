"""A method's record on held-out rows: what it scored, and how much it traded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit
from ipod_cli.estimators.sample.folds import Split
from ipod_cli.evaluation.held_out import Fold, RowScores, score_rows
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.runtime.workers import blocks

type Renewal = Callable[[Floats], Precision]
"""From the rows that have come since a fit, the next row's Ω."""
type Holdings = dict[str, float]

_RENEWALS = 100


def renewal_interval(splits: Sequence[Split], options: CompareOptions) -> int | None:
    """None unless the rows are walked through in order."""
    if not options.walk_forward:
        return None
    return options.every or -(-sum(len(held) for _, held in splits) // _RENEWALS)


def optimism_of(fit: Fit) -> float:
    """A method is held to the risk that it would quote."""
    return fit.calibration.optimism if fit.calibration else 1.0


@dataclass(frozen=True)
class Record:
    rows: RowScores
    ends: tuple[Holdings, Holdings] | None = None
    """Walking forward, the first minimum-variance weights and the last."""
    traded: float = 0.0
    """Σ|Δw| between these."""
    renewals: int = 0

    @classmethod
    def of(cls, fit: Fit, renewal: Renewal | None, fold: Fold, every: int | None) -> Self:
        """Without a `renewal`, the fit stands for the whole period."""
        assert fold.training.preparation
        count, optimism = len(fold.held), optimism_of(fit)
        scores, weights = [], []
        for step in blocks(count, every if every and renewal else count + 1):
            seen = fold.held[: step.start] + fold.training.preparation.means
            precision = renewal(seen) if renewal and step.start else fit.precision
            scores.append(score_rows(precision, fold.held[step], fold.scale, optimism))
            weights.append(precision.min_variance_weights())
        if not scores or every is None:
            return cls(RowScores.join(scores or [score_rows(fit.precision, fold.held, fold.scale)]))
        first, last = (dict(zip(fold.training.names, weights[end], strict=True)) for end in (0, -1))
        return cls(
            RowScores.join(scores), (first, last), abs(np.diff(weights, axis=0)).sum(), (count - 1) // every
        )

    @classmethod
    def join(cls, periods: Sequence[Self]) -> Self:
        """Each refit is a renewal too."""
        ends = [each.ends for each in periods if each.ends]
        refits = [_distance(before[1], after[0]) for before, after in pairwise(ends)]
        return cls(
            RowScores.join([each.rows for each in periods]),
            traded=sum(each.traded for each in periods) + sum(refits),
            renewals=sum(each.renewals for each in periods) + len(refits),
        )

    @property
    def turnover(self) -> float | None:
        return float(self.traded / self.renewals) if self.renewals else None


def _distance(before: Holdings, after: Holdings) -> float:
    return sum(abs(after.get(name, 0) - before.get(name, 0)) for name in before | after)

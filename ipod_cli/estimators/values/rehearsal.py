"""How new rows will fare under the matrix, from how held-out rows fared under the folds' matrices.

A matrix flatters its own rows. Their distances are too short, and the portfolio that it finds safest is
riskier than it says, by a factor of up to two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.fit import Prospects
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.values.blend import Predictions, score_blends
from ipod_cli.linalg.precision import Precision

_LEAST_ROWS, _MOST_CELLS = 100, 500_000
_CALM = 1 / 3


@dataclass(frozen=True)
class Rehearsal:
    """One fold. Arrays have a row for the model and, where it is blended, one for the shrinkage estimate."""

    held_out: Indices
    count: int
    """Of the held-out observations."""
    share: float
    """Of all rows, that the fold learnt from."""
    blends: Floats
    """As `score_blends` gives them."""
    distances: Floats
    """x′Ωx for each held-out row."""
    returns: Floats
    """x′Ωb, that row's return on the minimum-variance portfolio."""
    variances: Floats
    """b′Ωb, the variance that Ω gives to that return."""

    @classmethod
    def of(
        cls,
        parts: Sequence[Precision],
        deviations: Floats,
        budget: Floats,
        held_out: Indices,
        count: int,
        share: float,
    ) -> Self:
        predictions = [Predictions.of(part, deviations) for part in parts]
        return cls(
            held_out,
            count,
            share,
            score_blends(predictions[0], predictions[-1], count),
            np.array([np.einsum("ij,ji->i", deviations, each.products) for each in predictions]),
            np.array([budget @ each.products for each in predictions]),
            np.array([budget @ part @ budget for part in parts]),
        )


def foresee(
    problem: Problem,
    rehearsals: Sequence[Rehearsal],
    weight: float | None,
    estimate: Precision,
    matrix: Precision,
) -> Prospects:
    """`estimate` comes from the weighted rows, as the folds' do. `matrix` is the one for the raw rows."""
    shares = np.array([1] if weight is None else [weight, 1 - weight])
    unseen, realised = np.full(len(problem.sample.rows.values), np.nan), 0.0
    for each in rehearsals:
        # A fold's quick estimate may be indefinite.
        unseen[each.held_out] = abs(shares @ each.distances)
        realised += np.sum((shares @ each.returns) ** 2) / abs(shares @ each.variances)
    count = sum(each.count for each in rehearsals)
    level, optimism = np.nansum(unseen) / (count * problem.sample.p), realised / count
    share = float(np.mean([each.share for each in rehearsals]))  # A matrix's faults fall as 1/n.
    if problem.source is None:
        return Prospects(optimism**share, level**share, np.inf)

    distances, cells = _as_if_unseen(problem, estimate, matrix, unseen / level)
    # Persistent rows know their mean less well than the prewhitened ones let on.
    a = problem.source.weighting.autocorrelation if problem.source.weighting else 0
    distances *= 1 + 4 * a / ((1 - a) * problem.sample.rows.divisor + 4 * abs(a))
    resizing = distances.sum() / cells.sum()
    return Prospects(optimism**share * resizing, *_fitted_f(distances * level**share, cells))


def _as_if_unseen(
    problem: Problem, estimate: Precision, matrix: Precision, unseen: Floats
) -> tuple[Floats, Indices]:
    """Some raw rows' distances under the matrix, stretched as holding out did, and their counts of cells."""
    rows, sample = problem.sample.rows, problem.sample
    if rows.is_reduced:  # So many rows each have the same slight pull.
        assert problem.source is not None
        which = _spaced(np.arange(len(problem.source.values)), sample.p)
        stretches = sample.p / estimate.mahalanobis(sample.covariance.root.T).sum()
    else:
        which = _spaced(np.flatnonzero(~np.isnan(unseen) & (rows.counts > 0)), sample.p)
        stretches = unseen[which] / (estimate.mahalanobis(sample.own_deviations(which)) + 1e-100)
    deviations, cells = problem.observed_rows(which)
    return matrix.mahalanobis(deviations) * stretches, cells


def _spaced(rows: Indices, p: int) -> Indices:
    return rows[:: -(-len(rows) // max(_LEAST_ROWS, _MOST_CELLS // p))]


def _fitted_f(distances: Floats, cells: Indices) -> tuple[float, float]:
    """The likeliest level and degrees of freedom.

    The calmest rows count only as being so. A holiday's zeros would otherwise pass for heavy tails.
    """
    usable = distances > 0
    distances, halves = distances[usable], cells[usable] / 2
    distances = np.maximum(distances, floors := np.quantile(distances / halves, _CALM) * halves)
    is_calm = distances == floors

    def loss(logs: Floats) -> float:
        level, freedom = np.exp(logs)
        odds, half = distances / (level * freedom), freedom / 2
        densities = halves * np.log(odds) - (halves + half) * np.log1p(odds) - betaln(halves, half)
        below = np.log(betainc(halves, half, odds / (1 + odds)).clip(1e-300))
        return -np.mean(np.where(is_calm, below, densities))

    start = np.log([np.median(distances / halves) / 2, 10])
    return tuple(np.exp(minimize(loss, start, bounds=[(None, None), (0, 15)]).x))

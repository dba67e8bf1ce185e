"""Blend the model with plain shrinkage, by a weight learnt on held-out rows.

The score is the pseudo-likelihood, Σⱼ (Ωx)ⱼ²/Ωⱼⱼ − ln Ωⱼⱼ: how well each cell is predicted from the rest of
its row. It picks weights as good as the likelihood's, needs no determinant, and can skip the filled cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.folds import cross_validate
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.estimators.values.shrinkage import shrunk_precision
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_FOLDS = 3
_ROUNDS = 2
_SIDE_BY_SIDE = 30_000
"""With more variables the folds take turns, to save memory and spread each one's columns over a cluster."""
_WEIGHTS = np.linspace(0, 1, 51)
_DOUBTFUL_SHARE = 0.3
"""About the share of the doubtful edges that are real."""


@dataclass(frozen=True)
class Blend:
    weight: float
    """The model's share of the blend."""
    from_raw_rows: bool
    """Weighted rows choose the graph. But weighting can distort the values, and then raw rows give these."""


def hold_out(problem: Problem, k: int, select: Selector, workers: Workers) -> Blend:
    """Reselect the model in each of three folds, and score every way of using it."""
    folds, in_turn = problem.raw_rows.folds(_FOLDS), problem.raw.p > _SIDE_BY_SIDE
    losses = np.array(
        cross_validate(_fold_losses, folds, workers, problem, k, select, workers, in_turn=in_turn)
    )
    weighted, raw = losses[:, 0], losses[:, -1]
    # Raw rows estimate what was asked for, so they give way only to a weighting that wins in every fold.
    from_raw_rows = problem.is_weighted and not (weighted.min(axis=1) < raw.min(axis=1)).all()
    return Blend(float(_WEIGHTS[(raw if from_raw_rows else weighted).sum(axis=0).argmin()]), from_raw_rows)


def averaged(model: Model, doubtful: csr_array, search: Search, workers: Workers) -> Model:
    """Average with a refit on a larger graph, so that edges too doubtful to list still count a little."""
    residual, _ = Refit(doubtful, search.sample.n).by_likelihood(search.covariance, 0, workers)
    return Model(model.loadings, (1 - _DOUBTFUL_SHARE) * model.residual + _DOUBTFUL_SHARE * residual)


def to_raw_units(precision: Precision, sample: Sample, raw: Sample) -> Floats:
    """The multipliers that take an estimate from a sample's units to the raw sample's.

    Weighting keeps the covariance's shape but not its size, so the size is the one that suits the raw rows.
    """
    units = raw.scale / sample.scale
    if sample is raw:
        return units
    excess = raw.trace(precision.scaled(units)) / sample.trace(precision)
    return units / np.sqrt(max(excess, 1e-12))


def _fold_losses(held_out: Mask, problem: Problem, k: int, select: Selector, workers: Workers) -> Floats:
    """The loss at each weight: a row for the weighted rows and, if they differ, one for the raw."""
    rows = problem.raw_rows[held_out]

    def train(whole: Sample, all_rows: Rows) -> tuple[Sample, Precision]:
        training = all_rows[~held_out]
        sample = whole.of_some(training, workers)
        return sample, shrunk_precision(sample, training, workers)

    def losses(search: Search, shrunk: Precision) -> Floats:
        model = search.quick_model(workers).precision
        units = to_raw_units(model, search.sample, raw)[:, None]
        observed = 1 if rows.observed is None else rows.observed.T
        deviations = np.multiply(raw.deviations(rows).T, units, order="C")
        model_part, shrunk_part = (
            ((part @ deviations) * (units * observed), part.diagonal() * units[:, 0] ** 2)
            for part in (model, shrunk)
        )
        return _losses(model_part, shrunk_part, rows)

    raw, raw_shrunk = train(problem.raw, problem.raw_rows)
    weighted, shrunk = (
        train(problem.weighted, problem.weighted_rows) if problem.is_weighted else (raw, raw_shrunk)
    )
    search = Search.start(weighted, k, workers).run(select, _ROUNDS, workers)
    sources = [(search, shrunk)]
    if problem.is_weighted:
        sources.append((search.moved_to(raw, workers), raw_shrunk))
    return np.array([losses(*source) for source in sources])


def _losses(model: tuple[Floats, Floats], shrunk: tuple[Floats, Floats], rows: Rows) -> Floats:
    """From each part's products Ωx, a column for each row, and its diagonal.

    Each blend is scored at its best overall size. Otherwise shrinkage would win weight merely by offsetting
    the overconfidence that the model has on a fold's fewer rows.
    """
    (a, a_diagonal), (b, b_diagonal) = model, shrunk
    aa, ab, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, a), (a, b), (b, b)))
    counts = np.full(len(a), rows.n) if rows.observed is None else rows.observed.sum(axis=0)
    losses = []
    for w in _WEIGHTS:
        diagonal = np.maximum(w * a_diagonal + (1 - w) * b_diagonal, 1e-100)
        squares = w * w * aa + 2 * w * (1 - w) * ab + (1 - w) ** 2 * bb
        losses.append(counts.sum() * np.log((squares / diagonal).sum() + 1e-100) - counts @ np.log(diagonal))
    return np.array(losses)

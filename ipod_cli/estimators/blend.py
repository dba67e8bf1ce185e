"""Weigh the model against plain shrinkage on held-out rows.

The score is the pseudo-likelihood, Σⱼ (Ωx)ⱼ²/Ωⱼⱼ − ln Ωⱼⱼ: how well each cell is predicted from the rest of its
row. It picks weights as good as the likelihood's, needs no determinant, and can skip the cells that were gaps.
"""

from dataclasses import dataclass

import numpy as np

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.model import Model, Search
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.rows import Rows
from ipod_cli.estimators.sample import Sample
from ipod_cli.estimators.selection import Selector
from ipod_cli.estimators.shrinkage import shrunk_precision
from ipod_cli.precision import Precision
from ipod_cli.runtime.workers import Workers

_FOLDS = 3
_ROUNDS = 3
_WEIGHTS = np.linspace(0, 1, 51)


@dataclass(frozen=True)
class Verdict:
    weight: float
    """The model's share of the blend."""
    refit_on_raw: bool
    """Treated rows choose the graph. But treatment can distort the covariance, and then raw rows refit it."""


def hold_out(problem: Problem, k: int, select: Selector, workers: Workers) -> Verdict:
    """Reselect the model in each of three folds, and score every way of using it."""
    folds = problem.dataset.raw.folds(_FOLDS)
    held_out = [folds == fold for fold in range(_FOLDS)]
    losses = np.sum(workers.distribute(_fold_losses, held_out, problem, k, select, workers), axis=0)
    source, place = np.unravel_index(losses.argmin(), losses.shape)
    return Verdict(float(_WEIGHTS[place]), refit_on_raw=bool(source))


def in_raw_units(model: Model, treated: Sample, raw: Sample) -> Model:
    """Treatment keeps the covariance's shape but not its size, so take the size that suits the raw rows."""
    if treated is raw:
        return model
    moved = model.divided_by(raw.scale / treated.scale)
    excess = raw.trace(moved.precision) / treated.trace(model.precision)
    return moved.divided_by(np.full(raw.p, max(excess, 1e-12) ** -0.5))


def _fold_losses(held_out: Mask, problem: Problem, k: int, select: Selector, workers: Workers) -> Floats:
    """The loss at each weight: a row for the model of the treated rows and, if they differ, one for the raw."""
    dataset = problem.dataset
    training = dataset.raw[~held_out]
    raw = treated = problem.raw.of_some(training, workers)
    shrunk = _predictions(shrunk_precision(raw, training, workers), raw, dataset.raw[held_out])
    del training
    if problem.is_treated:
        treated = problem.treated.of_some(dataset.treated[~held_out], workers)
    search = Search.start(treated, k, workers).run(select, _ROUNDS, workers)
    models = [in_raw_units(search.quick_model(workers), treated, raw)]
    if problem.is_treated:
        models.append(search.moved_to(raw, workers).quick_model(workers))
    rows = dataset.raw[held_out]
    return np.array([_losses(_predictions(model.precision, raw, rows), shrunk, rows) for model in models])


def _predictions(precision: Precision, sample: Sample, rows: Rows) -> tuple[Floats, Floats]:
    """Ωx for each row, as columns with zeros at the gaps, and the diagonal of Ω."""
    products = precision @ sample.deviations(rows).T
    return products if rows.observed is None else products * rows.observed.T, precision.diagonal()


def _losses(model: tuple[Floats, Floats], shrunk: tuple[Floats, Floats], rows: Rows) -> Floats:
    (a, a_diagonal), (b, b_diagonal) = model, shrunk
    aa, ab, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, a), (a, b), (b, b)))
    counts = rows.n if rows.observed is None else rows.observed.sum(axis=0)
    losses = []
    for w in _WEIGHTS:
        diagonal = np.maximum(w * a_diagonal + (1 - w) * b_diagonal, 1e-100)
        squares = w * w * aa + 2 * w * (1 - w) * ab + (1 - w) ** 2 * bb
        losses.append((squares / diagonal - counts * np.log(diagonal)).sum())
    return np.array(losses)

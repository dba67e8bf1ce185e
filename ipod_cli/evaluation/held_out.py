"""Which rows train a method, and how it scores on those that it has not seen."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from math import isqrt
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.folds import deal_folds
from ipod_cli.estimators.sample.gaps import fill_gaps
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.comparison import LEAST_TRAINING_ROWS, CompareOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Split:
    training_rows: Indices
    held_rows: Indices
    usable: Mask
    """The variables that vary in the training rows. The others are neither fitted nor scored."""
    mean: Floats
    scale: Floats
    """Of the observed training cells, so that every method is scored on the same footing."""
    refilled: Floats | None
    """The usable training cells, with any gaps filled from the training rows alone."""

    def training(self, data: Observations) -> Observations:
        cells = np.ix_(self.training_rows, np.flatnonzero(self.usable))
        if data.observed is None or self.refilled is None:
            return replace(data, values=data.values[cells])
        return replace(data, values=self.refilled, observed=data.observed[cells])

    def held(self, data: Observations) -> tuple[Floats, Mask]:
        """The centred held-out rows, over all variables, and which of their cells are scored."""
        rows = data.values[self.held_rows] - self.mean
        observed = np.ones(rows.shape, bool) if data.observed is None else data.observed[self.held_rows]
        return rows, observed & self.usable


def make_splits(data: Observations, options: CompareOptions, workers: Workers) -> list[Split]:
    if data.sample_size is not None:
        raise InputError("compare holds rows out, and --covariance input has none")
    rows = np.arange(data.n)
    if options.walk_forward:
        periods = np.array_split(rows[options.window or data.n // 2 :], options.folds)
        pairs = [(rows[: held[0]][-(options.window or 0) :], held) for held in periods if len(held)]
    else:
        folds = deal_folds(data.n, options.folds)
        pairs = [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
    if len(pairs) < options.folds or min(len(training) for training, _ in pairs) < LEAST_TRAINING_ROWS:
        raise InputError(
            f"{data.n} rows are too few for {describe_validation(options)}: "
            f"each needs {LEAST_TRAINING_ROWS} training rows and a row to hold out"
        )
    return workers.map(_split, pairs, data, options.seed, workers)


def describe_validation(options: CompareOptions) -> str:
    if not options.walk_forward:
        return f"{options.folds} folds"
    past = f"the {options.window:,} rows" if options.window else "all the rows"
    return f"{options.folds} periods, each trained on {past} before it"


def _split(pair: tuple[Indices, Indices], data: Observations, seed: int, workers: Workers) -> Split:
    training, held = pair
    values = data.values[training]
    if data.observed is not None:
        values[~data.observed[training]] = np.nan
    usable = np.fmax.reduce(values) > np.fmin.reduce(values)
    if usable.sum() < 2:
        raise InputError("fewer than two variables vary in one fold's training rows")
    values = values[:, usable]
    mean, scale = np.zeros(data.p), np.ones(data.p)
    mean[usable], scale[usable] = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    refilled = None if data.observed is None else fill_gaps(values, seed, workers)
    if data.observed is not None:
        held = held[(data.observed[held] & usable).any(axis=1)]
    return Split(training, held, usable, mean, scale, refilled)


@dataclass(frozen=True)
class RowScores:
    """One value for each held-out row."""

    loss: Floats
    """x′Ωx − log det Ω over the row's observed cells. NaN if Ω is not positive definite."""
    cells: Floats
    """How many cells were observed."""
    portfolio: Floats
    """The return of the minimum-variance portfolio of the observed variables, about its training mean."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


def score_rows(precision: Precision, rows: Floats, scale: Floats, observed: Mask | None = None) -> RowScores:
    """`rows` are centred by the training rows, and the loss is in units of their `scale`.

    A row with gaps M is scored under its marginal, whose precision matrix is the Schur complement
    Ω_OO − Ω_OM Ω_MM⁻¹ Ω_MO, with log determinant log det Ω − log det Ω_MM.
    """
    if observed is None:
        observed = np.ones(rows.shape, dtype=bool)
    rows, ones = np.where(observed, rows, 0), observed.astype(float)
    weighted_rows, weighted_ones = rows @ precision, ones @ precision
    # Each row's 2 × 2 Gram matrix of (x, 1) under Ω.
    gram = np.einsum("aij,bij->iab", np.stack([rows, ones]), np.stack([weighted_rows, weighted_ones]))
    log_det = np.full(len(rows), precision.log_det() if precision.is_positive_definite() else np.nan)
    for i in np.flatnonzero(~observed.all(axis=1)):
        gaps = np.flatnonzero(~observed[i])
        block, links = precision.block(gaps, gaps), np.c_[weighted_rows[i, gaps], weighted_ones[i, gaps]]
        gram[i] -= links.T @ np.linalg.solve(block, links)
        log_det[i] -= np.linalg.slogdet(block)[1]
    loss = gram[:, 0, 0] - log_det - 2 * ones @ np.log(scale)
    return RowScores(loss, ones.sum(axis=1), gram[:, 0, 1] / gram[:, 1, 1])


def mean_per_cell(totals: Floats, cells: Floats) -> tuple[float, float]:
    """Σ totals / Σ cells and its standard error, from runs of √n rows, since neighbours may be dependent."""
    n, mean = len(totals), totals.sum() / cells.sum()
    runs = max(2, isqrt(n))
    deviations = np.bincount(np.arange(n) * runs // n, totals - mean * cells)
    return float(mean), float(np.sqrt(deviations @ deviations * runs / (runs - 1)) / cells.sum())

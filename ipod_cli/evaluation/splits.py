"""Which rows train a method, and which score it."""

from dataclasses import dataclass, replace

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.folds import deal_folds
from ipod_cli.estimators.sample.gaps import fill_gaps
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

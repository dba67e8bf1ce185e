"""Which rows train a method, and how it scores on those that it has not seen."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from math import isqrt
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.preparation.calendars import open_rows
from ipod_cli.data.preparation.learning import Prepared, learn
from ipod_cli.data.preparation.regression import Regression
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.reshaping import encode
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.folds import Split, deal_folds, splits
from ipod_cli.linalg.design import Design
from ipod_cli.linalg.marginal import marginals
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.comparison import LEAST_TRAINING_ROWS, CompareOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Fold:
    """Training rows and held-out rows, both prepared by what was learnt from the former."""

    training: Prepared
    held: Floats
    """Less the training means, with NaN at the gaps."""
    scale: Floats
    """Of the observed training cells, so that every method is scored on the same footing."""
    rows: RowIndex
    """Of the held-out ones."""

    @cached_property
    def realised(self) -> Floats:
        """What holding each variable earned in the held-out rows."""
        assert self.training.preparation and self.training.unprepared
        earned = self.training.preparation.realised(self.training.unprepared[0], Workers())
        return earned.at(self.rows.positions).values

    def known_before(self, row: int, window: int | None) -> Observations:
        """Walking forward, the latest rows before this held-out one, which every method then gets."""
        observations = self.training.observations
        if not row:
            return observations
        assert self.training.preparation
        values = np.vstack([observations.values, self.held[:row] + self.training.preparation.means])
        # A variable that has stopped keeps the window open, until the next period leaves it out.
        counts = np.isfinite(values[::-1]).cumsum(axis=0)
        needed = (counts >= counts[-1].clip(max=LEAST_TRAINING_ROWS)).argmax(axis=0).max() + 1
        kept = slice(-max(window or len(values), needed), None)
        if (covariates := observations.covariates) and covariates.scores is not None:
            covariates = replace(covariates, scores=self._covariate_scores[: len(values)][kept])
        return Observations(values[kept], covariates=covariates)

    @cached_property
    def _covariate_scores(self) -> Floats:
        """Of the training rows and then the held-out ones. They are linear in the coded covariates."""
        training, covariates = self.training, self.training.observations.covariates
        assert covariates and covariates.scores is not None and training.preparation and training.unprepared
        regression, table = training.preparation.regression, training.unprepared[1]
        assert regression and table
        coded = regression.coding.code(
            table, np.append(training.rows.positions, self.rows.positions), Workers()
        )
        columns = coded.columns - regression.centres[coded.groups]
        return columns @ np.linalg.lstsq(columns[: len(covariates.scores)], covariates.scores)[0]


def make_splits(data: Prepared, options: CompareOptions) -> list[Split]:
    """Of the rows that the fit to all rows uses, by their places in the input."""
    if data.preparation is None:
        raise InputError("compare holds rows out, and --covariance input has none")
    rows, n = data.rows.positions, len(data.values)
    if options.walk_forward:
        periods = np.array_split(np.arange(options.window or n // 2, n), options.folds)
        made = [(rows[: held[0]][-(options.window or 0) :], rows[held]) for held in periods if len(held)]
    else:
        made = [(rows[training], rows[held]) for training, held in splits(deal_folds(n, options.folds))]
    if len(made) < options.folds or min(len(training) for training, _ in made) < LEAST_TRAINING_ROWS:
        raise InputError(
            f"{n} rows are too few for {describe_validation(options)}: "
            f"each needs {LEAST_TRAINING_ROWS} training rows and a row to hold out"
        )
    return made


def make_fold(
    split: Split, data: Prepared, reading: InputOptions, workers: Workers, among: list[str] | None = None
) -> Fold:
    """Prepare the input of `data` again. `among` is as for `learn`."""
    assert data.unprepared
    least = reading.min_prevalence or 0
    reading = replace(
        reading,
        # The rows are settled, so a gap that may not be filled costs the fold its column.
        missing="fill" if reading.missing == "fill" else "drop-columns",
        min_prevalence=least if least < 1 else least / len(data.unprepared[0].values),
    )
    try:
        training = learn(*data.unprepared, reading, workers, split[0], among)
    except InputError as error:
        raise InputError(f"in one fold's training rows, {error}") from None
    assert training.preparation
    is_later = bool(split[1].min() > split[0].max())
    rows = training.preparation.apply(*data.unprepared, workers, causal=is_later).at(split[1])
    held, regression = rows.values - training.preparation.means, training.preparation.regression
    if regression and regression.coding.categorical and (covariates := data.unprepared[1]):
        held = _net_of_levels(held, covariates.at(rows.rows.positions), regression)
    design = training.observations.design
    spent = design.rank - 1 if design else 0
    scale = np.nanstd(training.values, axis=0) / np.sqrt(1 - spent / training.observations.n)
    kept = open_rows(held)
    return Fold(training, held[kept], scale, rows.rows[kept])


def _net_of_levels(held: Floats, covariates: Table, regression: Regression) -> Floats:
    """Give held-out residuals the errors' covariance, though their levels' effects are not known.

    An effect learnt from m rows adds 1/m of it. A new level's rows, such as a pair's, give their contrasts.
    """
    codes, levels = encode(covariates.text[regression.coding.categorical[0]])
    learnt = dict(zip(regression.coding.levels[0], regression.sizes, strict=True))
    sizes = np.array([learnt.get(level, np.nan) for level in levels.to_pylist()])[codes]
    net = held / np.sqrt(1 + 1 / sizes)[:, None]
    if len(new := np.flatnonzero(np.isnan(sizes))):
        design = Design(np.unique(codes[new], return_inverse=True)[1], np.empty((len(new), 0)))
        net[new[design.kept]] = design.contrasts(held[new])
    return net


def describe_validation(options: CompareOptions) -> str:
    if not options.walk_forward:
        return f"{options.folds} folds"
    past = f"the {options.window:,} rows" if options.window else "all the rows"
    return f"{options.folds} periods, each trained on {past} before it"


@dataclass(frozen=True)
class RowScores:
    """One value for each held-out row."""

    loss: Floats
    """x′Ωx − log det Ω over the row's observed cells. NaN if Ω is not positive definite."""
    cells: Floats
    """How many cells were observed."""
    portfolio: Floats
    """The return of the minimum-variance portfolio of the observed variables, about its training mean."""
    predicted: Floats
    """The variance that the method gave to that return."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


def score_rows(precision: Precision, rows: Floats, scale: Floats, optimism: float = 1.0) -> RowScores:
    """`rows` are centred by the training rows, and the loss is in units of their `scale`.

    A row with gaps is scored under the marginal of its other cells.
    """
    gaps, (loss, portfolio, predicted) = np.isnan(rows), np.empty((3, len(rows)))
    for alike, marginal in marginals(precision, gaps):
        columns = np.column_stack([np.nan_to_num(rows[alike]).T, ~gaps[alike[0]]])
        products = marginal @ columns
        loss[alike] = np.einsum("ij,ij->j", columns, products)[:-1] - marginal.log_det
        sums = products.sum(axis=0)
        portfolio[alike], predicted[alike] = sums[:-1] / sums[-1], optimism / sums[-1]
    return RowScores(
        loss - 2 * (~gaps @ np.log(scale)), (~gaps).sum(axis=1).astype(float), portfolio, predicted
    )


def mean_per_cell(totals: Floats, cells: Floats) -> tuple[float, float]:
    """Σ totals / Σ cells and its standard error, from runs of √n rows, since neighbours may be dependent."""
    n, mean = len(totals), totals.sum() / cells.sum()
    runs = max(2, isqrt(n))
    deviations = np.bincount(np.arange(n) * runs // n, totals - mean * cells)
    return float(mean), float(np.sqrt(deviations @ deviations * runs / (runs - 1)) / cells.sum())

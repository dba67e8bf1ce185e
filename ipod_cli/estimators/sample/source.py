"""Read the observations as rows: standardised, in a canonical order, weighted, completed and reduced."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.errors import VariableError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.dependence import LAGS, PAIRED_ROWS, copies, serial_inflation
from ipod_cli.estimators.sample.folds import FOLDS, deal_folds
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.order import canonical_order, first_identical, is_informative
from ipod_cli.estimators.sample.rows import BLOCKS, Rows, is_tall
from ipod_cli.estimators.sample.weighting import Weighting
from ipod_cli.linalg.dense import column_blocks
from ipod_cli.linalg.design import Design
from ipod_cli.runtime.workers import Workers

_EXAMINED_CELLS, _EXAMINED_RUNS = 1_000_000, 10
_RUN_GROWTH = 3.5
"""A fold's runs are as long as the serial inflation to this power: 11 rows where it is 2, and 47 at 3."""


@dataclass(frozen=True)
class Standardisation:
    """Variable j is (x − centre[j]) / unit[j], for variable order[j] of the observations.

    The order and the units' signs come from the values alone, so that ties are broken alike however the
    columns arrive.
    """

    order: Indices
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, rows: Floats, workers: Workers) -> Self:
        probe = np.random.default_rng(0).standard_normal(len(rows))

        def describe(columns: slice) -> Floats:
            block = np.ascontiguousarray(rows[:, columns])
            seen = ~np.isnan(block)
            counts = seen.sum(axis=0).clip(1)
            centre = block.sum(axis=0, where=seen) / counts
            deviations = np.where(seen, block - centre, 0)
            spreads = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / counts)
            # A variable can stand still in the rows examined.
            spreads = np.where(np.fmax.reduce(block) > np.fmin.reduce(block), spreads, 1.0)
            return np.array([centre, spreads, probe @ deviations / spreads])

        centre, spreads, fingerprints = np.hstack(workers.map(describe, column_blocks(rows)))
        order = _canonical_order(fingerprints)
        return cls(order, centre[order], np.copysign(spreads, fingerprints)[order])

    def apply(self, rows: Floats, workers: Workers | None = None, which: Indices | None = None) -> Floats:
        """To all the rows, or to those that `which` names."""
        which = np.arange(len(rows)) if which is None else which
        standard = np.empty((len(which), len(self.order)))

        def fill(columns: slice) -> None:
            block = rows[np.ix_(which, self.order[columns])]
            block -= self.centre[columns]
            np.divide(block, self.unit[columns], out=standard[:, columns])

        (workers or Workers()).map(fill, column_blocks(standard))
        return standard

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """An error about a variable leaves the block with the variable's own index."""
        try:
            yield
        except VariableError as error:
            raise VariableError(int(self.order[error.index]), error.problem) from None

    def __getitem__(self, which: slice) -> Self:
        return type(self)(self.order[which], self.centre[which], self.unit[which])


@dataclass(frozen=True)
class Source:
    """A row's position is its place in the order of reading."""

    values: Floats
    """The observations or, given covariates, the independent contrasts that these leave."""
    order: Indices
    """Of reading: as they came if `is_ordered`, and otherwise canonical."""
    is_ordered: bool
    standardisation: Standardisation
    weighting: Weighting | None
    blocks: Indices
    """For each position. A row's copies share its block."""
    column_noise: Floats
    """Two rows: each variable's excess kurtosis, and its lag-1 autocorrelation."""
    serial_inflation: float = 1.0
    """Of the weighted rows."""
    share_not_copied: float = 1.0

    @classmethod
    def of(cls, observations: Observations, plain: bool, workers: Workers) -> Self:
        """`plain` takes the rows for independent and alike."""
        values, order, is_ordered = arranged(observations, workers)
        examined = values[order[_examined_positions(*values.shape)]]
        standardisation, positions = Standardisation.of(examined, workers), np.arange(len(values))
        if plain:
            noise = np.zeros((2, values.shape[1]))
            return cls(values, order, is_ordered, standardisation, None, _dealt(positions, 1), noise)
        examined = standardisation.apply(examined, workers)
        weighting = Weighting.fit(examined, is_ordered)
        noise, inflation = weighting.column_noise(examined, workers), 1.0
        if is_ordered:
            inflation = serial_inflation(weighting.directions(weighting.prewhitened(examined)))
        else:
            noise[1] = 0
        # The serial inflation has counted the copies at near lags already.
        leaders, share = _copies(values, order, LAGS * is_ordered, standardisation, weighting, workers)
        blocks = _dealt(leaders, inflation)
        return cls(values, order, is_ordered, standardisation, weighting, blocks, noise, inflation, share)

    @property
    def is_weighted(self) -> bool:
        return self.weighting is not None and self.weighting.is_needed

    def known(self) -> Mask:
        """The cells that are known, once a gap has spread to the next row."""
        known = np.isfinite(self.values)[self.order]
        if self.weighting and self.weighting.autocorrelation:
            known[1:] &= known[:-1].copy()
        return known.take(self.standardisation.order, axis=1)

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values.sum()))

    def rows(self, weighted: bool, filler: Filler | None, workers: Workers) -> Rows:
        """A `filler` is a model of the weighted rows."""

        def read(positions: Indices) -> Rows:
            rows, volatilities = self.read(positions, weighted, filler is not None, workers)
            return filler.completed(rows, volatilities, workers) if filler else rows

        n, p = self.values.shape
        if is_tall(n, p):
            stored = np.argsort(self.order)  # Memory is read fastest in its own order.
            members = [stored[self.blocks[stored] == block] for block in range(self.blocks.max() + 1)]
            rows = Rows.reduced(read, members, p, workers)
        else:
            rows = read(np.arange(n))
            rows = replace(rows, clusters=self.blocks[rows.clusters])
        return replace(rows, independence=self.share_not_copied / self.serial_inflation)

    def read(
        self, positions: Indices, weighted: bool, gaps: bool, workers: Workers | None = None
    ) -> tuple[Rows, Floats]:
        """Some rows with their gaps, and each one's size beside a weighted row's where `gaps` need that."""
        values = self.standardisation.apply(self.values, workers, self.order[positions])
        rows = replace(Rows.of(values), clusters=positions)
        weighting, ones = self.weighting, rows.counts
        if weighting is None or not weighting.is_needed or not (weighted or gaps):
            return rows, ones
        innovations, intercept = values, ones
        if a := weighting.autocorrelation:
            # The first row has no past, and is scaled to an innovation's variance.
            own, past = np.where(positions > 0, 1, np.sqrt(1 - a * a)), a * (positions > 0)
            before = self.standardisation.apply(self.values, workers, self.order[(positions - 1).clip(0)])
            innovations, intercept = own[:, None] * values - past[:, None] * before, own - past
        volatilities = weighting.volatilities(innovations)
        if not weighted:
            return rows, volatilities / np.sqrt(1 - a * a)
        innovations /= volatilities[:, None]
        return replace(rows, values=innovations, intercept=intercept / volatilities), ones


def arranged(observations: Observations, workers: Workers) -> tuple[Floats, Indices, bool]:
    """The rows or their contrasts, the order to read them in, and whether that is their own."""
    design, values = observations.design, observations.values
    rows = values if design is None else design.contrasts(values)
    examined = rows[_examined_positions(*rows.shape)]
    if is_informative(Standardisation.of(examined, workers).apply(examined, workers)):
        return rows, np.arange(len(rows)), True
    order = canonical_order(values, workers)
    if design is None:
        return rows, order, False
    # A contrast mixes its row with the first of the group, so the rows are put in order before that.
    design = Design(design.groups[order], design.basis[order])
    return design.contrasts(values[order]), np.arange(len(rows)), False


def rows_of_covariance(covariance: Floats, n: int, seed: int) -> tuple[Standardisation, Rows]:
    """Draw Gaussian rows that have exactly this covariance: given it, real ones would look the same."""
    unit = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(unit, unit)
    order = _canonical_order((correlation**4).sum(axis=0))
    eigenvalues, axes = np.linalg.eigh(correlation[np.ix_(order, order)])
    kept = eigenvalues > 1e-12 * eigenvalues[-1]
    root = axes[:, kept] * np.sqrt(eigenvalues[kept]) * np.copysign(1, axes[0, kept])
    # A matrix that was shrunk or rounded can have a higher rank than its sample size allows.
    count = max(n, root.shape[1] + 1)
    rows = Rows.gaussian(count, root.shape[1], np.random.default_rng(seed))
    rows = replace(rows, counts=rows.counts * n / count).recoloured(root)
    return Standardisation(order, np.zeros(len(order)), unit[order]), rows


def _examined_positions(n: int, p: int) -> Indices:
    """All the rows or, of a great many, some evenly spaced runs."""
    length = max(200, _EXAMINED_CELLS // p // _EXAMINED_RUNS)
    if n <= 2 * length * _EXAMINED_RUNS:
        return np.arange(n)
    return np.add.outer(np.linspace(0, n - length, _EXAMINED_RUNS, dtype=int), np.arange(length)).ravel()


def _dealt(leaders: Indices, serial_inflation: float) -> Indices:
    """Each row's block, which is its leader's. Rows are dealt in turn, or in runs if they are dependent."""
    distinct, labels = np.unique(leaders, return_inverse=True)
    run_length = max(serial_inflation**_RUN_GROWTH * FOLDS / BLOCKS, 1)
    return deal_folds(len(distinct), BLOCKS, run_length)[labels]


def _copies(
    values: Floats,
    order: Indices,
    lags: int,
    standardisation: Standardisation,
    weighting: Weighting,
    workers: Workers,
) -> tuple[Indices, float]:
    """The position of each row's first copy, and what the mean row counts for."""
    compared = _alike_positions(values, order, standardisation)
    standardisation, weighting = standardisation[:: weighting.stride], replace(weighting, stride=1)
    rows = standardisation.apply(values, workers, order[compared])
    if weighting.autocorrelation:
        rows -= weighting.autocorrelation * standardisation.apply(values, workers, order[compared - 1])
    leaders, shuffled = np.arange(len(values)), np.random.default_rng(0).permuted(rows, axis=0)
    leaders[compared], share = copies(
        weighting.directions(rows), weighting.directions(shuffled), compared, lags
    )
    if len(compared) < len(values) and (leaders[compared] != compared).mean() > 0.01:
        leaders = leaders[first_identical(values, order, workers)]
    return leaders, share


def _alike_positions(values: Floats, order: Indices, standardisation: Standardisation) -> Indices:
    """The rows to search for near copies: all or, of very many, a slab that holds its rows' copies too."""
    (n, p), few = values.shape, slice(8)
    count = min(n, max(PAIRED_ROWS, min(2 * p, 8 * PAIRED_ROWS)))
    heights = np.nansum(values[:, standardisation.order[few]] / standardisation.unit[few], axis=1)
    return np.sort(np.argsort(heights[order], kind="stable")[(n - count) // 2 :][:count])


def _canonical_order(fingerprints: Floats) -> Indices:
    return np.argsort(abs(fingerprints).round(9), kind="stable")

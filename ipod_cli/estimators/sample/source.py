"""Read the observations as rows: standardised, in a canonical order, weighted, completed and reduced."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import call
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.errors import VariableError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.dependence import copies, serial_inflation
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.rows import Rows, is_tall
from ipod_cli.estimators.sample.weighting import Weighting
from ipod_cli.linalg.dense import column_blocks
from ipod_cli.runtime.workers import Workers

_EXAMINED_CELLS, _EXAMINED_RUNS = 1_000_000, 10
_COMPARED_ROWS = 1024
_MEMORY = 3.5
_THINNED_ROWS = 40_000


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

    def apply(self, rows: Floats, workers: Workers | None = None) -> Floats:
        standard = np.empty((len(rows), len(self.order)))

        def fill(columns: slice) -> None:
            block = rows[:, self.order[columns]]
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
    values: Floats
    """The observations or, given covariates, the independent contrasts that these leave."""
    standardisation: Standardisation
    weighting: Weighting | None
    places: Indices
    """Each row's place when rows are dealt into folds."""
    leaders: Indices
    """The first of each row's copies."""
    column_noise: Floats
    """Two rows: each variable's excess kurtosis, and its lag-1 autocorrelation."""
    serial_inflation: float = 1.0
    """Of the weighted rows."""
    share_not_copied: float = 1.0

    @classmethod
    def of(cls, observations: Observations, plain: bool, workers: Workers) -> Self:
        """`plain` takes the rows for independent and alike."""
        design = observations.design
        values = observations.values if design is None else design.contrasts(observations.values)
        examined, positions = _some_runs(values), np.arange(len(values))
        standardisation = Standardisation.of(examined, workers)
        if plain:
            return cls(values, standardisation, None, positions, positions, np.zeros((2, values.shape[1])))
        weighting = Weighting.fit(examined := standardisation.apply(examined, workers))
        jobs = [
            partial(_copies, values, standardisation, weighting),
            partial(weighting.column_noise, examined, workers),
            lambda: serial_inflation(weighting.directions(weighting.prewhitened(examined))),
            # Dealing starts at the largest row, so that the folds stay put while a window slides.
            lambda: _largest_row(examined) if len(examined) == len(values) else 0,
        ]
        (leaders, share), noise, inflation, anchor = workers.map(call, jobs)
        places = np.roll(positions, anchor)
        return cls(values, standardisation, weighting, places, leaders, noise, inflation, share)

    @cached_property
    def thinned(self) -> Self | None:
        """An eighth of a great many rows, in runs. Rough work needs no more."""
        n, p = self.values.shape
        if n < _THINNED_ROWS or not is_tall(n // 8, p):
            return None
        values = self.values[np.arange(n) // (n // 400) % 8 == 7]
        positions = np.arange(len(values))
        return replace(self, values=values, places=positions, leaders=positions)

    @property
    def is_weighted(self) -> bool:
        return self.weighting is not None and self.weighting.is_needed

    def known(self) -> Mask:
        """The cells that are known, once a gap has spread to the next row."""
        known = np.isfinite(self.values)
        if self.weighting and self.weighting.autocorrelation:
            known[1:] &= known[:-1].copy()
        return known.take(self.standardisation.order, axis=1)

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values.sum()))

    def rows(self, weighted: bool, filler: Filler | None, workers: Workers) -> Rows:
        """A `filler` is a model of the weighted rows."""

        def read(run: slice) -> Rows:
            rows, volatilities = self.read(run, weighted, filler is not None, workers)
            return filler.completed(rows, volatilities, workers) if filler else rows

        n, p = self.values.shape
        if is_tall(n, p):
            rows = Rows.reduced(read, self.places, p, workers)
        else:
            rows = read(slice(0, n))
            rows = replace(rows, clusters=self.places[self.leaders[rows.clusters]])
        memory = 2.0 ** np.floor(_MEMORY * np.log2(self.serial_inflation))
        return replace(rows, independence=self.share_not_copied / self.serial_inflation, memory=memory)

    def read(
        self, run: slice, weighted: bool, gaps: bool, workers: Workers | None = None
    ) -> tuple[Rows, Floats]:
        """A run of rows with its gaps, and each one's size beside a weighted row's where `gaps` need that."""
        rows = replace(Rows.of(self.standardisation.apply(self.values[run], workers)), clusters=np.r_[run])
        weighting, ones = self.weighting, rows.counts
        if weighting is None or not weighting.is_needed or not (weighted or gaps):
            return rows, ones
        before = self.standardisation.apply(self.values[run.start - 1, None])[0] if run.start else None
        innovations = weighting.prewhitened(rows.values, before)
        volatilities = weighting.volatilities(innovations)
        if not weighted:
            return rows, volatilities / np.sqrt(1 - weighting.autocorrelation**2)
        intercept = weighting.prewhitened(ones[:, None], ones[:1] if run.start else None)[:, 0]
        innovations /= volatilities[:, None]
        return replace(rows, values=innovations, intercept=intercept / volatilities), ones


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


def _some_runs(values: Floats) -> Floats:
    """All the rows or, of a great many, some evenly spaced runs."""
    n, p = values.shape
    length = max(200, _EXAMINED_CELLS // p // _EXAMINED_RUNS)
    if n <= 2 * length * _EXAMINED_RUNS:
        return values
    starts = np.linspace(0, n - length, _EXAMINED_RUNS, dtype=int)
    return np.vstack([values[start:][:length] for start in starts])


def _largest_row(rows: Floats) -> int:
    return int(np.argmax(sum(np.nansum(rows[:, part] ** 2, axis=1) for part in column_blocks(rows))))


def _copies(values: Floats, standardisation: Standardisation, weighting: Weighting) -> tuple[Indices, float]:
    """Each row's first copy, and what the mean row counts for. Only the weighting's variables are read."""
    compared = _alike_rows(values, standardisation)
    standardisation, weighting = standardisation[:: weighting.stride], replace(weighting, stride=1)

    def standard(rows: Indices) -> Floats:
        return (
            values.T[np.ix_(standardisation.order, rows)].T - standardisation.centre
        ) / standardisation.unit

    rows = standard(compared)
    if weighting.autocorrelation:
        rows -= weighting.autocorrelation * standard(compared - 1)
    leaders, shuffled = np.arange(len(values)), np.random.default_rng(0).permuted(rows, axis=0)
    leaders[compared], share = copies(weighting.directions(rows), weighting.directions(shuffled), compared)
    return leaders, share


def _alike_rows(values: Floats, standardisation: Standardisation) -> Indices:
    """The rows to search for copies: all or, of very many, a slab that a row's copies would lie in too."""
    (n, p), few = values.shape, slice(8)
    count = min(n, max(_COMPARED_ROWS, min(2 * p, 8 * _COMPARED_ROWS)))
    heights = np.nansum(values[:, standardisation.order[few]] / standardisation.unit[few], axis=1)
    return np.sort(np.argsort(heights)[(n - count) // 2 :][:count])


def _canonical_order(fingerprints: Floats) -> Indices:
    return np.argsort(abs(fingerprints).round(9), kind="stable")

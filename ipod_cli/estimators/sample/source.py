"""Read the observations as rows: standardised, in a canonical order, weighted, completed and reduced."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.latent.cells import CONTINUOUS, Cells
from ipod_cli.estimators.sample.arrangement import Arrangement, examined_positions
from ipod_cli.estimators.sample.dependence import (
    LAGS,
    PAIRED_ROWS,
    copies,
    filtering_inflation,
    pairwise_products,
    serial_inflation,
    typical_design_effect,
)
from ipod_cli.estimators.sample.folds import FOLDS, deal_folds
from ipod_cli.estimators.sample.order import first_identical
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.estimators.sample.rows import BLOCKS, Rows, is_tall
from ipod_cli.estimators.sample.standardisation import Standardisation, by_fingerprints
from ipod_cli.estimators.sample.weighting import Weighting, zeroed
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.linalg.design import Design
from ipod_cli.runtime.workers import Workers

_RUN_GROWTH = 3.5
"""A fold's runs are as long as the serial inflation to this power: 11 rows where it is 2, and 47 at 3."""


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
    design_effect: float = 1.0
    """The factor by which whole subjects make a typical covariance noisier than independent rows would."""
    panel: Panel | None = None
    """For each position."""
    cells: Cells | None = None
    design: Design | None = None
    row_order: Indices | None = None
    """These three are given where variables are latent. `values` then come from guesses of them, and the
    cells and the design have the observations' rows in this order."""

    @classmethod
    def of(cls, observations: Observations, plain: bool, workers: Workers) -> Self:
        """`plain` takes the rows for independent and alike, and the cells for what they are."""
        cells, design = None if plain else observations.cells, observations.design
        if cells is None:
            return cls._of_rows(Arrangement.of(observations, workers), plain, True, workers)
        guesses = cells.guesses_without_depth()
        guesses = guesses if design is None else design.residuals(guesses)
        arrangement = Arrangement.of(replace(observations, values=guesses), workers)
        # The sizes of discrete rows vary by nature, and noise hides their autocorrelation.
        may_weight = design is None and np.mean(cells.kinds == CONTINUOUS) > 0.5
        source, rows = cls._of_rows(arrangement, False, may_weight, workers), arrangement.row_order
        return replace(source, cells=cells.of_rows(rows), design=design and design[rows], row_order=rows)

    @classmethod
    def _of_rows(cls, arrangement: Arrangement, plain: bool, may_weight: bool, workers: Workers) -> Self:
        values, order, is_ordered = arrangement.values, arrangement.order, arrangement.is_ordered
        examined = values[order[examined_positions(*values.shape)]]
        standardisation, positions = Standardisation.of(examined, workers), np.arange(len(values))
        if plain:
            noise = np.zeros((2, values.shape[1]))
            return cls(values, order, is_ordered, standardisation, None, _dealt(positions, 1), noise)
        examined = standardisation.apply(examined, workers)
        weighting = Weighting.fit(examined, is_ordered) if may_weight else Weighting.none(examined)
        noise, inflation = weighting.column_noise(examined, workers), 1.0
        if is_ordered:
            directions = weighting.directions(prewhitened := weighting.prewhitened(examined))
            inflation = max(
                serial_inflation(directions), filtering_inflation(zeroed(prewhitened[:, :: weighting.stride]))
            )
        else:
            noise[1] = 0
        # The serial inflation has counted the copies at near lags already.
        leaders, share = _copies(values, order, LAGS * is_ordered, standardisation, weighting, workers)
        panel = arrangement.panel
        blocks = _dealt(panel.firsts, 1) if panel and panel.is_clustered else _dealt(leaders, inflation)
        source = cls(
            values, order, is_ordered, standardisation, weighting, blocks, noise, inflation, share, 1, panel
        )
        return source._with_design_effect(workers)

    def _with_design_effect(self, workers: Workers) -> Self:
        if not (self.panel and self.panel.is_clustered and (weighting := self.weighting)):
            return self

        def products(run: slice) -> Floats:
            return pairwise_products(weighting.residuals(self.read(np.r_[run], True).values))

        found = np.vstack(workers.map(products, row_blocks(*self.values.shape)))
        return replace(self, design_effect=typical_design_effect(found, self.panel))

    @property
    def is_weighted(self) -> bool:
        return self.weighting is not None and self.weighting.is_needed

    @property
    def is_incomplete(self) -> bool:
        return self.cells is not None or bool(np.isnan(self.values.sum()))

    @property
    def independence(self) -> float:
        return min(self.share_not_copied / self.serial_inflation, 1 / self.design_effect)

    def rows(self, weighted: bool, workers: Workers) -> Rows:
        """Of a source that is complete."""
        n, p = self.values.shape
        if is_tall(n, p):
            stored = np.argsort(self.order)  # Memory is read fastest in its own order.
            members = [stored[self.blocks[stored] == block] for block in range(self.blocks.max() + 1)]
            rows = Rows.reduced(lambda some: self.read(some, weighted, workers), members, p, workers)
        else:
            rows = replace(self.read(np.arange(n), weighted, workers), clusters=self.blocks)
        return replace(rows, independence=self.independence)

    def read(self, positions: Indices, weighted: bool, workers: Workers | None = None) -> Rows:
        """Some rows, with their gaps."""
        values = self.standardisation.apply(self.values, workers, self.order[positions])
        if not (weighted and self.is_weighted):
            return Rows.of(values)
        innovations, own, past = self._innovations(values, positions, workers)
        return replace(Rows.of(innovations), intercept=own - past)

    def innovation_weights(self, workers: Workers) -> Floats:
        """Two rows, `own` and `past`: weighted row t is own[t] · xₜ − past[t] · xₜ₋₁."""

        def weights(run: slice) -> tuple[Floats, ...]:
            return self._innovations(self.read(np.r_[run], False).values, np.r_[run], None)[1:]

        return np.hstack(workers.map(weights, row_blocks(*self.values.shape)))

    def _innovations(
        self, values: Floats, positions: Indices, workers: Workers | None
    ) -> tuple[Floats, Floats, Floats]:
        assert self.weighting is not None
        a = self.weighting.autocorrelation
        # A row that has no past is scaled to an innovation's variance.
        has_past = positions > 0 if self.panel is None else self.panel.follows[positions]
        own, past = np.where(has_past, 1, np.sqrt(1 - a * a)), a * has_past
        if a:
            before = self.standardisation.apply(self.values, workers, self.order[(positions - 1).clip(0)])
            values = own[:, None] * values - past[:, None] * before
        volatilities = self.weighting.volatilities(values)
        values /= volatilities[:, None]
        return values, own / volatilities, past / volatilities


def rows_of_covariance(covariance: Floats, n: int, seed: int) -> tuple[Standardisation, Rows]:
    """Draw Gaussian rows that have exactly this covariance: given it, real ones would look the same."""
    unit = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(unit, unit)
    order = by_fingerprints((correlation**4).sum(axis=0))
    eigenvalues, axes = np.linalg.eigh(correlation[np.ix_(order, order)])
    kept = eigenvalues > 1e-12 * eigenvalues[-1]
    root = axes[:, kept] * np.sqrt(eigenvalues[kept]) * np.copysign(1, axes[0, kept])
    # A matrix that was shrunk or rounded can have a higher rank than its sample size allows.
    count = max(n, root.shape[1] + 1)
    rows = Rows.gaussian(count, root.shape[1], np.random.default_rng(seed))
    rows = replace(rows, counts=rows.counts * n / count).recoloured(root)
    return Standardisation(order, np.zeros(len(order)), unit[order]), rows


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

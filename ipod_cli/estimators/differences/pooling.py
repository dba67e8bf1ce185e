"""Fit all groups as one, and leave rows that could be assigned to any group if the networks were alike.

Weights, filled cells, factor scores and neighbours all come from the pooled rows. They know nothing of the
labels, so none of them can make a difference where there is none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.latent.cells import Cells
from ipod_cli.estimators.pipeline import choose_factors, search_under
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.residuals import contrasts, rows_and_drivers
from ipod_cli.estimators.sample.arrangement import Arrangement
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.estimators.sample.source import Source
from ipod_cli.estimators.search import Search
from ipod_cli.linalg.design import Design
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.workers import Workers

LEAST_ROWS = 10
"""In each group, beyond those that covariates use up."""
_NEGLIGIBLE_RESCALING = 0.05


@dataclass(frozen=True)
class Pool:
    problem: Problem
    search: Search
    residuals: list[Floats]
    """Each group's independent contrasts, net of its own means and loadings, in the problem's order.

    They are layers × rows × variables. Where cells are inexact, the layers after the first are probes.
    """
    panels: list[Panel] | None
    """Of these contrasts."""
    order: Indices
    """Which of the given groups each of these is."""

    @classmethod
    def of(cls, groups: Sequence[Observations], options: Options, workers: Workers) -> Self:
        if all(group.cells for group in groups):
            return cls._of_latent(groups, options, workers)
        arrangements = [Arrangement.of(group, workers) for group in groups]
        rows = [each.values[each.order] for each in arrangements]
        rows = [values - np.nanmean(values, axis=0) for values in rows]
        order = _canonical_order(rows)
        rows, panel = (
            [rows[group] for group in order],
            Panel.stacked([arrangements[group].panel for group in order]),
        )
        scales = _scales(rows)
        pool = cls._fitted(*_stacked(rows, scales, panel), order, options, workers)
        if not pool.k:
            return pool
        # Other loadings change a variable's spread too. It is the residuals that must be on one scale.
        residuals = [pool.problem.restored(values[0].T).T for values in pool.residuals]
        better = _scales([values * scale for values, scale in zip(residuals, scales, strict=True)])
        if np.mean(np.log(better / scales) ** 2) < _NEGLIGIBLE_RESCALING**2:
            return pool
        options = replace(options, k=pool.k, criterion=None, max_k=None)
        return cls._fitted(*_stacked(rows, better, panel), order, options, workers)

    @classmethod
    def _of_latent(cls, groups: Sequence[Observations], options: Options, workers: Workers) -> Self:
        """Each group keeps its own thresholds, depths, means and covariates' effects."""
        sources = [Source.of(group, False, workers) for group in groups]
        order = _canonical_order(
            [source.values[source.order] - np.nanmean(source.values, axis=0) for source in sources]
        )
        parts = [cells for group in order if (cells := sources[group].cells)]
        designs = [
            sources[group].design or Design.of_intercept(len(part.lower))
            for group, part in zip(order, parts, strict=True)
        ]
        cells, design = Cells.pooled(parts), Design.side_by_side(designs)
        panels = [
            (panel := groups[group].panel) and panel[np.asarray(sources[group].row_order)] for group in order
        ]
        labels = np.arange(len(parts)).repeat([len(part.lower) for part in parts])
        return cls._fitted(
            Observations(cells.guesses, design=design, cells=cells, panel=Panel.stacked(panels)),
            labels,
            order,
            options,
            workers,
        )

    @classmethod
    def _fitted(
        cls, pooled: Observations, labels: Indices, order: Indices, options: Options, workers: Workers
    ) -> Self:
        # Each group has loadings of its own, which may take half of its rows.
        most = (int(np.bincount(labels[pooled.design.kept] if pooled.design else labels).min()) - 2) // 2
        if (options.k or 0) > most:
            raise InputError(f"--k {options.k} is too many for the smallest group, which allows {most}")
        with Problem.of(pooled, options, workers) as problem:
            problem, factors = choose_factors(problem)
            problem = problem.completed_under(k := min(factors.k, most))
            with workers.stage("choosing edges"):
                search = search_under(k, problem, factors, problem.nodewise)
                return cls(problem, search, *_residuals(problem, search, labels), order)

    @property
    def k(self) -> int:
        return self.search.covariance.k


def _canonical_order(rows: list[Floats]) -> Indices:
    """Folds, weights and shuffles follow the stacked rows, so the groups' order comes from the values alone.

    The fingerprints ignore the variables' order and units. Their weights tell apart groups of the same rows.
    """
    variances = np.mean([np.nanmean(values**2, axis=0) for values in rows], axis=0)
    products = [np.nansum(values[1:] * values[:-1] / variances, axis=1) for values in rows]
    return np.argsort([np.sqrt(1 + np.arange(len(each))) @ each for each in products])


def _stacked(rows: list[Floats], scales: Floats, panel: Panel | None) -> tuple[Observations, Indices]:
    """With each row's group."""
    stacked = np.vstack([values / scale for values, scale in zip(rows, scales, strict=True)])
    return Observations(stacked, panel=panel), np.arange(len(rows)).repeat([*map(len, rows)])


def _scales(rows: list[Floats]) -> Floats:
    """Each group's spreads, relative to all groups', as far as they differ by more than chance.

    Dividing by chance differences would give each group loadings of its own, and so multiply the factors.
    """
    counts = np.array([np.isfinite(values).sum(axis=0) for values in rows])
    variances = np.array([np.nanmean(values**2, axis=0) for values in rows])
    fourths = sum(np.nansum((values**2 / v) ** 2, axis=0) for values, v in zip(rows, variances, strict=True))
    total = counts.sum(axis=0)
    logs = np.log(variances) - (counts * np.log(variances)).sum(axis=0) / total
    surprise = logs**2 / (np.maximum(fourths / total - 1, 1) * (1 / counts - 1 / total))
    # James and Stein's rule for a group as a whole, and the garrotte for a variable that stands out.
    signal = np.maximum(surprise.mean(axis=1, keepdims=True), surprise / (2 * np.log(surprise.size)))
    return np.exp(logs / 2 * (1 - 1 / signal.clip(1)))


def _residuals(problem: Problem, search: Search, labels: Indices) -> tuple[list[Floats], list[Panel] | None]:
    source, (layers, drivers) = problem.source, rows_and_drivers(problem, search)
    assert source is not None
    places = (
        source.order
        if source.design is None or source.row_order is None
        else source.row_order[source.design.kept]
    )
    members = [
        (own := np.flatnonzero(labels[places] == group))[places[own].argsort()] for group in np.unique(labels)
    ]
    residuals, kept = zip(*(contrasts(layers[:, own], drivers[:, own]) for own in members), strict=True)
    panel = source.panel
    return [*residuals], None if panel is None else [
        panel[own[rows]] for own, rows in zip(members, kept, strict=True)
    ]

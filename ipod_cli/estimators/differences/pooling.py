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
from ipod_cli.estimators.pipeline import choose_factors, search_under
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.source import arranged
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
    """Each group's independent contrasts, net of its own means and loadings, in the problem's order."""
    order: Indices
    """Which of the given groups each of these is."""

    @classmethod
    def of(cls, groups: Sequence[Observations], options: Options, workers: Workers) -> Self:
        rows = [values[order] for values, order, _ in (arranged(group, workers) for group in groups)]
        rows = [values - np.nanmean(values, axis=0) for values in rows]
        if (options.k or 0) > (most := _most_factors(rows)):
            raise InputError(f"--k {options.k} is too many for the smallest group, which allows {most}")
        order = _canonical_order(rows)
        rows = [rows[group] for group in order]
        scales = _scales(rows)
        pool = cls._fitted(rows, order, scales, options, workers)
        if not pool.k:
            return pool
        # Other loadings change a variable's spread too. It is the residuals that must be on one scale.
        residuals = [pool.problem.restored(values.T).T for values in pool.residuals]
        better = _scales([values * scale for values, scale in zip(residuals, scales, strict=True)])
        if np.mean(np.log(better / scales) ** 2) < _NEGLIGIBLE_RESCALING**2:
            return pool
        options = replace(options, k=pool.k, criterion=None, max_k=None)
        return cls._fitted(rows, order, better, options, workers)

    @classmethod
    def _fitted(
        cls, rows: list[Floats], order: Indices, scales: Floats, options: Options, workers: Workers
    ) -> Self:
        stacked = np.vstack([values / scale for values, scale in zip(rows, scales, strict=True)])
        with Problem.of(Observations(stacked), options, workers) as problem:
            problem, factors = choose_factors(problem)
            with workers.stage("choosing edges"):
                search = search_under(min(factors.k, _most_factors(rows)), problem, factors, problem.nodewise)
                return cls(problem, search, _residuals(problem, search, np.array([*map(len, rows)])), order)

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


def _most_factors(rows: list[Floats]) -> int:
    """Each group has loadings of its own, which may take half of its rows."""
    return (min(map(len, rows)) - 2) // 2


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


def _residuals(problem: Problem, search: Search, sizes: Indices) -> list[Floats]:
    assert problem.source is not None
    rows, volatilities = problem.source.read(
        np.argsort(problem.source.order), True, problem.filler is not None
    )
    values = np.add(*problem.filler.expected(rows, volatilities)) if problem.filler else rows.values
    drivers = rows.intercept[:, None]
    if search.covariance.k:
        residual = search.quick_residual(problem.workers)
        scores = values @ (residual @ search.covariance.loadings / search.sample.scale[:, None])
        drivers = np.hstack([drivers, scores / scores.std(axis=0)])
    cuts = sizes.cumsum()[:-1]
    return list(map(_contrasts, np.split(values, cuts), np.split(drivers, cuts), strict=True))


def _contrasts(values: Floats, drivers: Floats) -> Floats:
    design = Design.of(np.zeros(len(values), np.int64), drivers - drivers.mean(axis=0))
    return design.contrasts(values - design.basis @ (design.basis.T @ values))

"""The papers' estimators: remove principal components, estimate Ωε from what is left, and apply Woodbury."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError
from ipod_cli.estimators.edges.stability import selection_frequencies
from ipod_cli.estimators.fit import Fit
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.folds import Split
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

type Inverter = Callable[[Covariance, int, Workers], csr_array | None]
"""Estimates Ωε from the residual covariance of n rows, or gives None if it can't."""


def fit_plain(method: str, problem: Problem, model: Model, invert: Inverter) -> Fit:
    precision = model.precision
    fit = problem.fit(method, model, precision)
    if problem.options.stability:
        links = partial(_links, model.loadings.shape[1], invert)
        fit = replace(fit, stability=selection_frequencies(problem, problem.sample, model.residual, links))
    return replace(fit, positive_definite=precision.is_positive_definite())


def _links(k: int, invert: Inverter, sample: Sample, workers: Workers) -> csr_array:
    if (residual := invert(sample.without_components(k), sample.n, workers)) is None:
        raise InputError(
            "this λ is infeasible on a subsample of the rows: raise --lambda, or drop --stability"
        )
    return residual


def held_out_loss(
    problem: Problem, k: int, score: Callable[[Precision, Floats, int], float]
) -> Callable[[Inverter], float | None]:
    """An estimator's total score on five folds, or None if it fails in one. Each fold has its own factors."""
    rows, workers = problem.sample.rows, problem.workers

    def prepare(split: Split) -> tuple[Covariance, int, Floats, int]:
        sample, held = problem.sample.of_some(split[0], workers), rows[split[1]]
        return sample.without_components(k), sample.n, sample.deviations(held), held.divisor

    folds = workers.map(prepare, rows.folds())

    def of_fold(fold: tuple[Covariance, int, Floats, int], invert: Inverter) -> float | None:
        covariance, n, deviations, count = fold
        residual = invert(covariance, n, workers)
        return (
            None
            if residual is None
            else score(Model(covariance.loadings, residual).precision, deviations, count)
        )

    def loss(invert: Inverter) -> float | None:
        # A setting that fails usually fails in every fold, so one goes ahead.
        if (first := of_fold(folds[0], invert)) in (None, np.inf):
            return first
        losses = [first, *workers.map(of_fold, folds[1:], invert)]
        return None if None in losses else sum(filter(None, losses))

    return loss

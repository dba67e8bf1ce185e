"""The papers' estimators: remove principal components, estimate Ωε from what is left, and apply Woodbury."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.stability import selection_frequencies
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

Inverter: TypeAlias = Callable[[Covariance, int, Workers], csr_array | None]
"""Estimates Ωε from the residual covariance of n rows, or gives None if it can't."""

_FOLDS = 5


def plain_fit(
    method: str,
    problem: Problem,
    model: Model,
    invert: Inverter,
    observations: Observations,
    workers: Workers,
) -> Fit:
    precision = model.precision
    fit = problem.fit(method, model, precision, 1.0, observations, workers)
    if problem.options.stability:
        links = partial(_links, model.loadings.shape[1], invert)
        fit = replace(fit, stability=selection_frequencies(problem, model.residual, links, workers))
    return replace(fit, positive_definite=precision.is_positive_definite())


def _links(k: int, invert: Inverter, sample: Sample, workers: Workers) -> csr_array:
    residual = invert(sample.without_components(k), sample.n, workers)
    return csr_array((sample.p, sample.p)) if residual is None else residual


@dataclass(frozen=True)
class CrossValidation:
    """Five folds, with the principal components found again in each."""

    folds: list[tuple[Covariance, int, Floats]]
    """The training rows' residual covariance and count, and the held-out rows."""

    @classmethod
    def of(cls, problem: Problem, k: int, workers: Workers) -> Self:
        rows, folds = problem.dataset.treated, []
        labels = rows.folds(_FOLDS)
        for fold in range(_FOLDS):
            sample, held_out = problem.treated.of_some(rows[labels != fold], workers), rows[labels == fold]
            deviations = sample.deviations(held_out) / np.sqrt(held_out.n)
            folds.append((sample.without_components(k), sample.n, deviations))
        return cls(folds)

    def loss(
        self, invert: Inverter, workers: Workers, score: Callable[[Precision, Floats], float]
    ) -> float | None:
        """The held-out rows' total score. None if a fold has no estimate."""
        total = 0.0
        for covariance, n, deviations in self.folds:
            if (residual := invert(covariance, n, workers)) is None:
                return None
            total += score(Model(covariance.loadings, residual).precision, deviations)
            if total == np.inf:
                break
        return total


def gaussian_loss(precision: Precision, deviations: Floats) -> float:
    """tr(SΩ) − log det Ω, where S = deviations′ deviations. An indefinite Ω loses."""
    if not precision.is_positive_definite():
        return np.inf
    return precision.mahalanobis(deviations).sum() - precision.log_det()

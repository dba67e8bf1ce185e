"""Cross-validation for the rivals, and the dense algebra of their candidates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import cholesky, lapack

from ipod_cli.arrays import Floats
from ipod_cli.errors import IpodError
from ipod_cli.estimators.sample.folds import deal_folds

FOLDS = 3

Setting = TypeVar("Setting")
Candidates: TypeAlias = Callable[[Floats], Callable[[Setting], Floats]]
"""Given centred rows, the map from a setting to Ω. It raises LinAlgError where Ω would be indefinite."""


def inner_folds(rows: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Training and held-out rows, centred by the former, without any column that is constant in these."""
    folds = deal_folds(len(rows), FOLDS)
    for fold in range(FOLDS):
        training = folds != fold
        centred = (rows - rows[training].mean(axis=0))[:, np.ptp(rows[training], axis=0) > 0]
        yield centred[training], centred[~training]


def cross_validate(
    candidates: Candidates[Setting], grid: Sequence[Setting], rows: Floats
) -> tuple[Floats, Setting]:
    """The positive definite Ω whose setting has the best held-out likelihood, and that setting."""
    losses = np.full((FOLDS, len(grid)), np.inf)
    for fold, (training, held) in enumerate(inner_folds(rows)):
        estimate, held_covariance = candidates(training), second_moments(held)
        for position, setting in enumerate(grid):
            with suppress(LinAlgError):
                losses[fold, position] = gaussian_loss(estimate(setting), held_covariance)
    estimate = candidates(rows)
    for position in np.argsort(losses.sum(axis=0), kind="stable"):
        with suppress(LinAlgError):
            return estimate(grid[position]), grid[position]
    raise IpodError("no setting gives a positive definite matrix")


def second_moments(rows: Floats) -> Floats:
    return rows.T @ rows / len(rows)


def gaussian_loss(precision: Floats, covariance: Floats) -> float:
    """tr SΩ − log det Ω. Raises LinAlgError unless Ω is positive definite."""
    return float(np.vdot(covariance, precision) - 2 * np.log(cholesky(precision).diagonal()).sum())


def invert(covariance: Floats) -> Floats:
    """Raises LinAlgError unless the matrix is positive definite."""
    upper = lapack.dpotri(cholesky(covariance))[0]
    return upper + np.triu(upper, 1).T

"""Cross-validation for the rivals, and the dense algebra of their candidates."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import cholesky, lapack

from ipod_cli.arrays import Floats
from ipod_cli.errors import IpodError
from ipod_cli.estimators.sample.folds import Split, deal_folds, splits

_FOLDS = 3

type Candidates[Setting] = Callable[[Floats], Callable[[Setting], Floats]]
"""Given centred rows, the map from a setting to Ω. It raises LinAlgError where Ω would be indefinite."""


def held_out_losses(losses: Callable[[Floats, Floats], Sequence[float]], rows: Floats) -> Floats:
    """The sums over three folds of losses(training rows, held-out rows), both centred by the former."""

    def of_fold(split: Split) -> Sequence[float]:
        training = rows[split[0]]
        centred = (rows - training.mean(axis=0))[:, np.ptp(training, axis=0) > 0]
        return losses(*(centred[part] for part in split))

    return np.sum([*map(of_fold, splits(deal_folds(len(rows), _FOLDS)))], axis=0)


def tune[Setting](
    candidates: Candidates[Setting], grid: Sequence[Setting], rows: Floats
) -> tuple[Floats, Setting]:
    """The positive definite Ω whose setting has the best held-out likelihood, and that setting."""

    def losses(training: Floats, held_out: Floats) -> list[float]:
        estimate, covariance, found = candidates(training), second_moments(held_out), [np.inf] * len(grid)
        for position, setting in enumerate(grid):
            with suppress(LinAlgError):
                found[position] = dense_loss(estimate(setting), covariance)
        return found

    estimate = candidates(rows)
    for position in np.argsort(held_out_losses(losses, rows), kind="stable"):
        with suppress(LinAlgError):
            return estimate(grid[position]), grid[position]
    raise IpodError("no setting gives a positive definite matrix")


def second_moments(rows: Floats) -> Floats:
    return rows.T @ rows / len(rows)


def dense_loss(precision: Floats, covariance: Floats) -> float:
    """tr SΩ − log det Ω. Raises LinAlgError unless Ω is positive definite."""
    return float(np.vdot(covariance, precision) - 2 * np.log(cholesky(precision).diagonal()).sum())


def invert(covariance: Floats) -> Floats:
    """Raises LinAlgError unless the matrix is positive definite."""
    upper = lapack.dpotri(cholesky(covariance))[0]
    return upper + np.triu(upper, 1).T

"""Lengthen EM's steps to those of Fisher scoring.

EM moves a parameter only by the share of its information that is observed. Cells act as Gaussian readings
with noise variances D, so that share is (I + DΩ)⁻¹ for a mean or a loading, and its square for a covariance.
It is small for one variable alone, but near 1 for what many variables have in common. So only the part of a
step that Ω passes is lengthened.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.latent.expectation import PRIOR_POWER, Expectation, Incomplete
from ipod_cli.estimators.search import Model
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance

_LONGEST_MOVES = 1.0, 0.35
"""Of a variable's slopes and of its covariances, in standard errors from one complete row."""


@dataclass(frozen=True)
class Parameters:
    coefficients: Floats
    """Variables × regressors."""
    model: Model

    def flattened(self, refit: Refit) -> Floats:
        """The slopes, which are the coefficients and the loadings, and then the covariances of ε.

        Coarse cells tell of covariances almost linearly, whereas a long step in Ωε is seldom definite.
        """
        slopes = np.hstack([self.coefficients, self.model.loadings])
        return np.append(slopes, refit.covariances(self.model.residual))

    def split(self, flat: Floats) -> list[Floats]:
        """Such a vector's slopes, with a row for each variable, and its covariances."""
        slopes, covariances = np.split(flat, [-self.model.residual.nnz])
        return [slopes.reshape(len(self.coefficients), -1), covariances]

    def moved_to(self, flat: Floats, refit: Refit) -> Self:
        slopes, covariances = self.split(flat)
        coefficients, loadings = np.hsplit(slopes, [self.coefficients.shape[1]])
        residual = refit.with_covariances(covariances, self.model.residual)
        return type(self)(coefficients, Model(loadings, residual))

    def units(self, incomplete: Incomplete) -> Floats:
        """The inverse of each flattened parameter's standard error from one complete row."""
        roots, (i, j) = np.sqrt(self.model.residual.diagonal()), self.model.residual.tocoo().coords
        sizes = np.append((incomplete.regressors**2).mean(axis=0), np.ones(self.model.loadings.shape[1]))
        return np.append(np.outer(roots, np.sqrt(sizes)), roots[i] * roots[j] / np.sqrt(2))

    def bounded(self, move: Floats, incomplete: Incomplete) -> Floats:
        """Each variable's part of a move is shortened on its own, so that none holds the others back."""
        slopes, covariances = self.split(move * self.units(incomplete))
        i, j = self.model.residual.tocoo().coords
        lengths = np.sqrt([(slopes**2).sum(axis=1), np.bincount(i, covariances**2)])
        of_slopes, of_covariances = (lengths.T / _LONGEST_MOVES).T.clip(1)
        return move / np.append(of_slopes.repeat(slopes.shape[1]), of_covariances[[i, j]].max(axis=0))


@dataclass(frozen=True)
class Scoring:
    """The observed shares of the information about some parameters, with what their prior adds."""

    incomplete: Incomplete
    parameters: Parameters
    excess: Floats
    """As in `Imputation`."""
    single: Floats
    both: Floats
    """About each variable's mean, and about each covariance."""
    gains: Floats
    """For each variable, the inverse of the shares about its mean and its loadings together."""
    skews: Floats
    """As `Kind.skews`."""

    @classmethod
    def of(cls, incomplete: Incomplete, parameters: Parameters, expected: Expectation) -> Self:
        model, some = parameters.model, incomplete.ample_rows
        prior = PRIOR_POWER * expected.prior_squares * model.residual.diagonal() / expected.rows.divisor
        cells, (i, j) = expected.reliabilities[:, some].astype(float), model.residual.tocoo().coords
        both = Covariance.from_root(cells).entries(i, j) / cells.shape[1] + (prior[i] + prior[j]) / 2
        skews = incomplete.evidence.skews(cells)
        cells += prior[:, None]
        # A gene that one type of cell expresses is well observed only where that type's factor is high.
        weights = incomplete.evidence.with_depth(model.precision) @ model.loadings
        fitted = incomplete.regressors[some] @ (parameters.coefficients.T @ weights)
        drivers = np.column_stack(
            [np.ones(len(fitted)), expected.imputation.means[:, some].T @ weights - fitted]
        )
        one_row = np.eye(drivers.shape[1])
        observed = np.stack([cells @ (drivers * column[:, None]) for column in drivers.T], axis=1)
        gains = np.linalg.solve(observed + one_row, drivers.T @ drivers + one_row)
        return cls(incomplete, parameters, expected.imputation.excess, cells.mean(axis=1), both, gains, skews)

    @cached_property
    def weights(self) -> Floats:
        """The inverse of each flattened parameter's standard error from one row of cells."""
        units = self.parameters.units(self.incomplete)
        width = self.parameters.split(units)[0].shape[1]
        return units * np.sqrt(np.append(self.single.repeat(width), self.both))

    def lengthening(self, point: Floats, step: Floats, following: Model) -> Floats:
        """What to add to EM's step, which leads from the flattened parameters to the `following` model."""
        model, is_fixed = self.parameters.model, self.incomplete.has_fixed_variance
        (i, j), diagonal = model.residual.tocoo().coords, model.residual.diagonal()
        coefficients, loadings, mean = self._of_slopes(self.parameters.split(step)[0], following)
        covariances = (model.residual.data - following.residual.data) / (diagonal[i] * diagonal[j])
        covariances[i == j] -= 2 * self.skews * mean / diagonal
        covariances *= (1 / self.both - 1) * ~(is_fixed[i] & (i == j))
        shift = self.skews * covariances[i == j].clip(-0.5 / diagonal, 0.5 / diagonal)
        # Thresholds that come from the margins have fixed the mean and the variance, which must stay.
        shift += is_fixed * (coefficients @ self.incomplete.regressors.mean(axis=0))
        now = self.parameters.split(point)[1]
        variances = now[i == j] + (model.loadings**2).sum(axis=1)
        growth = is_fixed * (loadings * model.loadings).sum(axis=1) / variances
        coefficients -= np.outer(shift, self.incomplete.constant)
        slopes = np.hstack([coefficients, loadings - growth[:, None] * model.loadings])
        return np.append(slopes, covariances - now * (growth[i] + growth[j]))

    def _of_slopes(self, step: Floats, following: Model) -> tuple[Floats, Floats, Floats]:
        """The lengthenings of the coefficients and of the loadings, and the mean's step that Ω passes."""
        model, count = self.parameters.model, self.parameters.coefficients.shape[1]
        # Where the variance is fixed, a residual that shrinks is a loading that grows.
        shrinking = np.log(following.residual.diagonal() / model.residual.diagonal()) / 2
        loadings = (
            step[:, count:] + model.loadings * (self.incomplete.has_fixed_variance * shrinking)[:, None]
        )
        precision = self.incomplete.evidence.with_depth(model.precision)
        cavities = (1 / precision.diagonal() + self.excess)[:, None]
        coefficients, loadings = (cavities * (precision @ each) for each in (step[:, :count], loadings))
        mean, noise = coefficients @ self.incomplete.regressors.mean(axis=0), 1 / self.single - 1
        joint = np.column_stack([mean, loadings])
        joint = np.einsum("jab,jb->ja", self.gains, joint) - joint
        coefficients = noise[:, None] * coefficients + np.outer(
            joint[:, 0] - noise * mean, self.incomplete.constant
        )
        return coefficients, joint[:, 1:], mean

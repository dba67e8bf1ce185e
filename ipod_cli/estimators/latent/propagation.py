"""Expectation propagation (Minka 2001): a Gaussian site for each cell that is neither exact nor a gap.

A cell's cavity is the law of its latent value given the other cells of its row. Its site is the Gaussian
likelihood that gives the cavity the same mean and variance as the cell itself does. A cavity's variance would
take an inverse for each row, so each variable's mean variance serves for all its rows. Arrays are
variables × rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask, Singles
from ipod_cli.estimators.latent.cells import Cells
from ipod_cli.estimators.latent.kinds import Kind
from ipod_cli.estimators.latent.posterior import Innovations, Posterior, Prior
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.linalg.precision import Precision

_DEPTH_SPREAD = 10.0
"""Of the prior of a row's log depth. It is as good as flat, but keeps a row of zeros finite."""
_LEAST_VARIANCE = 1e-6
_SWEEPS_FOR_NEW_ROWS = 12


@dataclass(frozen=True)
class Likelihood:
    """Of the cells of one kind, whose own units are centre + unit · the model's."""

    variables: Indices
    lower: Floats
    upper: Floats
    centre: Floats
    unit: Floats
    kind: type[Kind]

    def sites(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """For these cavities: the sites' precisions τ, and τ times their means."""
        own_mean, own_variance = self.centre + self.unit * mean, self.unit**2 * variance
        tilted_mean, tilted_variance = self.kind.moments(self.lower, self.upper, own_mean, own_variance)
        gain = 1 / (tilted_variance / own_variance).clip(_LEAST_VARIANCE, 1)
        precisions = (gain - 1) / variance
        shifts = precisions * mean + gain * (tilted_mean - own_mean) / (self.unit * variance)
        has_site = self.lower < self.upper
        return np.where(has_site, precisions, 0), np.where(has_site, shifts, 0)

    def log_probabilities(self, mean: Floats, variance: Floats) -> Floats:
        """Of the cells that have sites, under these cavities."""
        own = self.centre + self.unit * mean, self.unit**2 * variance
        return np.where(self.lower < self.upper, self.kind.log_probabilities(self.lower, self.upper, *own), 0)


@dataclass(frozen=True)
class Imputation:
    """Where expectation propagation stands."""

    means: Floats
    """With the rows' depths."""
    sites: Singles
    """Their precisions τ, and τ times their means. Without any likelihood they have no rows."""
    excess: Floats
    """What the uncertainty of the other latent values adds to each variable's cavity variance."""

    def __getitem__(self, run: slice) -> Self:
        return type(self)(self.means[:, run], self.sites[..., run], self.excess)

    def cavities(self, j: Indices | slice, prior: Prior, innovations: Innovations) -> tuple[Floats, Floats]:
        """The means and the variances, for these variables."""
        variances = (prior.spreads[j] ** 2 + self.excess[j])[:, None]
        variances = variances if innovations.is_white else variances / innovations.diagonal
        means, (precisions, shifts) = self.means[j], self.sites[:, j]
        return means - variances * (shifts - precisions * means), variances


@dataclass(frozen=True)
class Evidence:
    """What the cells of some rows say, in a model's units."""

    is_free: Mask
    """The cells that are not exact."""
    likelihoods: list[Likelihood]
    depth: Floats | None = None
    """What a row's log depth adds to each variable."""

    @classmethod
    def of(cls, cells: Cells, centre: Floats, unit: Floats) -> Self:
        lower, upper = cells.lower.T, cells.upper.T
        likelihoods = [
            Likelihood(np.flatnonzero(j), lower[j], upper[j], centre[j, None], unit[j, None], kind)
            for kind, j in cells.by_kind
        ]
        depth = cells.has_depth / unit if cells.has_depth.any() else None
        return cls(np.not_equal(lower, upper, order="C"), likelihoods, depth)

    def __getitem__(self, run: slice) -> Self:
        cut = [replace(each, lower=each.lower[:, run], upper=each.upper[:, run]) for each in self.likelihoods]
        return replace(self, is_free=self.is_free[:, run], likelihoods=cut)

    def with_depth(self, precision: Precision) -> Precision:
        """Of the latent values plus their depth, which is one more factor with known loadings."""
        return precision.with_factors(self.depth_loadings)

    @property
    def depth_loadings(self) -> Floats:
        return np.empty((len(self.is_free), 0)) if self.depth is None else _DEPTH_SPREAD * self.depth[:, None]

    def skews(self, reliabilities: Floats) -> Floats:
        """As `Kind.skews`, in the model's units."""
        skews = np.zeros(len(reliabilities))
        for each in self.likelihoods:
            skews[each.variables] = each.kind.skews(reliabilities[each.variables]) * each.unit[:, 0]
        return skews

    def without_depth[Array: (Floats, Singles)](
        self, precision: Precision, shifted: Array, noise: Floats | None = None
    ) -> Array:
        """The values less their depth's posterior mean or, given white noise, less a draw of it."""
        if self.depth is None:
            return shifted
        weights = precision @ self.depth
        variance = 1 / (weights @ self.depth + _DEPTH_SPREAD**-2)
        depths = np.tensordot((variance * weights).astype(shifted.dtype), shifted, 1) + (
            0 if noise is None else variance**0.5 * noise
        )
        return shifted - np.multiply.outer(self.depth.astype(shifted.dtype), depths.astype(shifted.dtype))

    def first_imputation(self, guesses: Floats) -> Imputation:
        """Each site starts at its cell's guess, with a precision of 1."""
        sites = np.zeros((2, *guesses.shape) if self.likelihoods else (2, len(guesses), 0), np.float32)
        for likelihood in self.likelihoods:
            has_site = likelihood.lower < likelihood.upper
            sites[:, likelihood.variables] = has_site, has_site * guesses[likelihood.variables]
        return Imputation(guesses, sites, np.zeros(len(guesses)))

    def sweep(
        self, prior: Prior, innovations: Innovations, fitted: Floats, start: Imputation
    ) -> tuple[Imputation, Posterior, Singles]:
        """Find the posterior means under a prior whose means are `fitted`, renew the sites, and do so again.

        Also returns the posterior, and the share of its cavity's variance that each cell removes.
        """
        spreads, reliabilities = prior.spreads[:, None], (~self.is_free).astype(np.float32)

        def solved(means: Floats, sites: Singles) -> tuple[Floats, Posterior]:
            gradient = -prior.times(
                innovations.precision_times(((means - fitted) / spreads).astype(np.float32))
            )
            if self.likelihoods:
                gradient += (sites[1] - sites[0] * means) * spreads
            precisions = (
                sites[0] * (spreads**2).astype(np.float32) if self.likelihoods else np.zeros_like(gradient)
            )
            posterior = Posterior(prior, innovations, self.is_free, precisions)
            return means + spreads * posterior.solve(gradient), posterior

        (means, posterior), sites = solved(start.means, start.sites), start.sites.copy()
        for likelihood in self.likelihoods:
            j = likelihood.variables if len(likelihood.variables) < len(means) else slice(None)
            cavity, variance = replace(start, means=means).cavities(j, prior, innovations)
            # All sites move at once, which overshoots as far as cells lean on each other.
            damping = start.excess[j, None] / (2 * (spreads[j] ** 2 + start.excess[j, None]))
            precisions, shifts = likelihood.sites(cavity, variance)
            sites[0, j] = precisions + damping * (sites[0, j] - precisions)
            sites[1, j] = shifts + damping * (sites[1, j] - shifts)
            reliabilities[j] += precisions / (precisions + 1 / variance)
        if self.likelihoods:
            means, posterior = solved(means, sites)
        return Imputation(means, sites, start.excess), posterior, reliabilities

    def site_deviances(self, prior: Prior, innovations: Innovations, imputation: Imputation) -> Floats:
        """For each row, −2 ln of the ratios of its cells' probabilities to their sites', under the cavities.

        The sites are scaled to be 1 at the posterior means.
        """
        deviances = np.zeros(self.is_free.shape[1])
        for likelihood in self.likelihoods:
            mean, variance = imputation.cavities(j := likelihood.variables, prior, innovations)
            of_sites = (
                np.log1p(imputation.sites[0, j] * variance) + (imputation.means[j] - mean) ** 2 / variance
            )
            deviances -= (2 * likelihood.log_probabilities(mean, variance) + of_sites).sum(axis=0)
        return deviances


def latent_means(cells: Cells, fitted: Floats, precision: Precision, excess: Floats) -> Floats:
    """The posterior means of independent rows, less their prior means. Here arrays are rows × variables."""
    unit = precision.diagonal() ** -0.5
    evidence, precision = Evidence.of(cells, np.zeros(len(unit)), unit), precision.scaled(unit)
    return unit * _deviations(evidence, cells.guesses / unit, fitted / unit, precision, excess / unit**2)


def with_gaps_filled(values: Floats, mean: Floats, precision: Precision) -> Floats:
    """The same for continuous variables: each gap gets its mean given the rest of its row."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    fitted = np.broadcast_to(mean, values.shape)
    return np.where(
        gaps, mean + _deviations(Evidence(gaps.T, []), values, fitted, precision, 0 * mean), values
    )


def _deviations(
    evidence: Evidence, guesses: Floats, fitted: Floats, precision: Precision, excess: Floats
) -> Floats:
    prior, deviations = Prior.of(evidence.with_depth(precision)), np.empty(guesses.shape)
    for run in row_blocks(*guesses.shape):
        means, some = np.where(np.isnan(guesses[run]), fitted[run], guesses[run]).T.copy(), evidence[run]
        imputation = replace(some.first_imputation(means), excess=excess)
        for _ in range(_SWEEPS_FOR_NEW_ROWS if evidence.likelihoods else 2):
            imputation = some.sweep(
                prior, Innovations.independent(means.shape[1]), fitted[run].T, imputation
            )[0]
        deviations[run] = evidence.without_depth(precision, imputation.means - fitted[run].T).T
    return deviations

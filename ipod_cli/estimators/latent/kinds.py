"""What a cell says about its latent Gaussian value. Each kind of variable is one class.

A kind reads each cell as two numbers, `lower` and `upper`. They are equal where the cell is exact, and NaN at
a gap. Arrays are rows × variables, and hold the kind's own variables alone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri, xlogy

from ipod_cli.arrays import Floats, Mask
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.runtime.workers import blocks

type Bounds = tuple[Floats, Floats]
type Moments = tuple[Floats, Floats]
"""Means and variances."""

_FAR = 30.0
"""A bound this many standard deviations away is as good as none."""
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_NEWTON_STEPS, _SCORING_STEPS = 3, 8
_LEAST_VARIANCE = 0.05
_COLUMNS_IN_CACHE = 8
LEAST_PARTS = 9
"""The depth of fewer counts would, like a factor of fewer variables, be confused with their edges."""


@dataclass(frozen=True, eq=False)
class Kind(ABC):
    name: ClassVar[str]
    parameters: Floats
    """A column for each variable. The first two rows are a rough mean and standard deviation."""

    @classmethod
    @abstractmethod
    def learn(cls, values: Floats) -> Self: ...

    @abstractmethod
    def bounds(self, values: Floats) -> Bounds: ...

    def guesses(self, values: Floats) -> Floats:
        """Rough latent values, from each cell alone."""
        (lower, upper), (mean, spread) = self.bounds(values), self.parameters[:2]
        return np.where(lower == upper, lower, self.moments(lower, upper, mean, spread**2)[0])

    def has_fixed_spread(self, has_covariates: bool) -> Mask:
        """Whether each standard deviation is a convention, and not estimated."""
        return np.zeros(self.parameters.shape[1], bool)

    @staticmethod
    def moments(lower: Floats, upper: Floats, mean: Floats, variance: Floats) -> Moments:
        """Of a normal variable, once its cell is known. By default it lies between the bounds."""
        spread = np.sqrt(variance)
        side, a, b = _standard_bounds(lower, upper, mean, spread)
        # Dividing through by the density at the nearer end keeps far tails exact.
        ratio = np.exp((a - b) * (a + b) / 2)
        density = np.sqrt(2 / np.pi) / (erfcx(a / np.sqrt(2)) - ratio * erfcx(b / np.sqrt(2)))
        shift = density * (1 - ratio)
        return mean + side * spread * shift, variance * (1 + density * (a - b * ratio) - shift**2)

    @staticmethod
    def log_probabilities(lower: Floats, upper: Floats, mean: Floats, variance: Floats) -> Floats:
        """Of the cells, where the latent value is normal, up to terms that depend on the cell alone."""
        a, b = _standard_bounds(lower, upper, mean, np.sqrt(variance))[1:]
        return (tail := log_ndtr(-a)) + np.log1p(-np.exp(log_ndtr(-b) - tail))

    @staticmethod
    def skews(reliabilities: Floats) -> Floats:
        """For each variable, how far its mean must fall to make up for a unit more of variance."""
        return np.zeros(len(reliabilities))


class Ordinal(Kind):
    """The value lies between two thresholds, which give each level its share of a normal law (Olsson 1979).

    That law has the column's own mean and standard deviation, so that the units stay those of the answers.
    """

    name = "ordinal"

    @classmethod
    def learn(cls, values: Floats) -> Self:
        """The further parameters are the levels, and the standard threshold above each."""
        tallies = [np.unique(column[~np.isnan(column)], return_counts=True) for column in values.T]
        table = np.full((2, max(len(levels) for levels, _ in tallies), len(tallies)), np.inf)
        for j, (levels, counts) in enumerate(tallies):
            table[:, : len(levels), j] = levels, ndtri(counts.cumsum() / counts.sum())
        return cls(np.vstack([np.nanmean(values, axis=0), np.nanstd(values, axis=0), *table]))

    def bounds(self, values: Floats) -> Bounds:
        """A level that was never seen counts as the next one above it, or as the highest."""
        mean, spread = self.parameters[:2]
        bounds = np.empty((2, *values.shape[::-1]))
        for j, (levels, thresholds) in enumerate(self.parameters[2:].T.reshape(len(mean), 2, -1)):
            places = levels.searchsorted(values[:, j]).clip(max=thresholds.argmax())
            bounds[:, j] = np.append(-np.inf, thresholds)[[places, places + 1]]
        lower, upper = np.where(np.isnan(values), np.nan, mean + spread * bounds.transpose(0, 2, 1))
        return lower, upper

    def has_fixed_spread(self, has_covariates: bool) -> Mask:
        """Covariates leave less than the whole spread. Two thresholds tell how much, but one does not."""
        thresholds = np.isfinite(np.split(self.parameters[2:], 2)[1]).sum(axis=0)
        return (thresholds == 1) | (not has_covariates)


class Censored(Kind):
    """The value is exact, unless the cell is at the floor (Tobin 1958).

    Such cells are written as 0, as the limit or as half of it, so the limit is the least value above them.
    """

    name = "censored"

    @classmethod
    def learn(cls, values: Floats) -> Self:
        """The further parameters are the floor and the limit. The normal law is fitted by moments."""
        floor = np.nanmin(values, axis=0)
        above = np.ma.masked_array(values, ~(values > floor))
        limit, share = above.min(axis=0).data, above.count(axis=0) / np.isfinite(values).sum(axis=0)
        threshold = -ndtri(share)
        excess = cls.moments(threshold, threshold + np.inf, np.zeros(1), np.ones(1))[0] - threshold
        spread = np.maximum((above.mean(axis=0).data - limit) / excess, 1e-3 * (limit - floor))
        return cls(np.array([limit - threshold * spread, spread, floor, limit]))

    def bounds(self, values: Floats) -> Bounds:
        floor, limit = self.parameters[2:]
        return np.where(values <= floor, -np.inf, values), np.where(values <= floor, limit, values)


class Counts(Kind):
    """The cell is Poisson around exp of the value (Aitchison and Ho 1989). `lower` is the count."""

    name = "counts"

    @classmethod
    def learn(cls, values: Floats) -> Self:
        rates = np.nanmean(values, axis=0)
        depths = _log_depths(values, rates)
        laws = [
            cls._likeliest_laws(np.asfortranarray(values[:, part]), depths)
            for part in blocks(len(rates), _COLUMNS_IN_CACHE)
        ]
        return cls(np.vstack([np.hstack(laws), rates]))

    @classmethod
    def _likeliest_laws(cls, values: Floats, depths: Floats) -> Floats:
        """Means and standard deviations, by Fisher scoring. EM is very slow where most counts are 0."""
        is_observed = ~np.isnan(values)
        counts, variance = np.nan_to_num(values), np.ones(values.shape[1])
        mean = np.log((counts.sum(axis=0) + 0.5) / (np.exp(depths) * is_observed).sum(axis=0)) - variance / 2
        for _ in range(_SCORING_STEPS):
            after, left = cls.moments(counts, counts, mean + depths, variance)
            slopes = is_observed * (after - mean - depths) / variance
            curvatures = is_observed * (variance - left) / variance**2
            # One imaginary cell on each side keeps the steps short where the cells say little.
            step = (slopes**2 - curvatures).sum(axis=0) / ((curvatures**2).sum(axis=0) + variance**-2)
            before, variance = (
                variance,
                (variance + step).clip(variance / 2, 2 * variance).clip(_LEAST_VARIANCE),
            )
            mean += slopes.sum(axis=0) / (curvatures.sum(axis=0) + 1 / before)
            mean -= (
                (variance - before) / 2 * (1 - before * curvatures.sum(axis=0) / is_observed.sum(axis=0)) ** 2
            )
        return np.array([mean, np.sqrt(variance)])

    def bounds(self, values: Floats) -> Bounds:
        return values, values + 1

    def guesses(self, values: Floats) -> Floats:
        mean, spread, rates = self.parameters
        means, guesses = mean + _log_depths(values, rates), np.empty(values.shape)
        for rows in row_blocks(*values.shape):  # The quadrature takes a dozen arrays of this size.
            guesses[rows] = self.moments(values[rows], values[rows], means[rows], spread**2)[0]
        return guesses

    @staticmethod
    def moments(lower: Floats, upper: Floats, mean: Floats, variance: Floats) -> Moments:
        rate, spread, _, first, second = _poisson_posterior(lower, mean, variance)
        return np.log(rate) + spread * first, spread**2 * (second - first**2)

    @staticmethod
    def log_probabilities(lower: Floats, upper: Floats, mean: Floats, variance: Floats) -> Floats:
        rate, spread, mass = np.array(_poisson_posterior(lower, mean, variance)[:3], float)
        at_mode = xlogy(lower, rate) - rate - (np.log(rate) - mean) ** 2 / (2 * variance)
        return at_mode + np.log(mass * spread / np.sqrt(variance))

    @staticmethod
    def skews(reliabilities: Floats) -> Floats:
        """It is ½ where counts are mostly 0, since these show little but the mean rate exp(μ + σ²/2)."""
        return (reliabilities * (1 - reliabilities)).sum(axis=1) / (2 * reliabilities.sum(axis=1) + 1e-100)


def _standard_bounds(lower: Floats, upper: Floats, mean: Floats, spread: Floats) -> tuple[Floats, ...]:
    """A sign, and the standard interval times that sign: finite ends a < b, of which a is nearer to 0."""
    a, b = (lower - mean) / spread, (upper - mean) / spread
    side, nearer = np.where(a > -b, 1.0, -1.0), np.maximum(a, -b).clip(-_FAR)
    return side, nearer, nearer + (np.maximum(b, -a) - nearer).clip(1e-3, 2 * _FAR)


def _poisson_posterior(counts: Floats, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
    """The rate at the mode, the spread there, and the zeroth to second moments about it in that unit.

    At the mode w = variance · rate solves w + ln w = c. The moments come from Gauss–Hermite quadrature, whose
    nodes go in pairs. Single precision makes exp and ln several times faster.
    """
    c = (np.log(variance) + mean + variance * counts).astype(np.float32).clip(-_FAR)
    w, single = np.where(c > 1, c, np.exp(c.clip(max=1) - 1)), variance.astype(np.float32)
    for _ in range(_NEWTON_STEPS):
        w *= (1 + c - np.log(w)) / (1 + w)
    rate, spread = w / single, np.sqrt(single / (1 + w))
    # Beyond this rate the posterior is normal, and rounding would only blur it.
    skewing, (mass, first, second) = rate.clip(max=1000), np.zeros((3, *c.shape), np.float32)
    for node, weight in zip(_NODES[-3:].tolist(), _WEIGHTS[-3:].tolist(), strict=True):
        step = spread * node
        growth, even = np.exp(step), 1 + step * step / 2
        above, below = np.exp(skewing * (even + step - growth)), np.exp(skewing * (even - step - 1 / growth))
        first += weight * node * (above - below)
        above += below
        mass += weight * above
        second += weight * node**2 * above
    mass += float(_WEIGHTS[3])
    return rate, spread, mass, first / mass, second / mass


def _log_depths(counts: Floats, rates: Floats) -> Floats:
    """A column: each row's total over the total of these mean counts."""
    if counts.shape[1] < LEAST_PARTS:
        return np.zeros((len(counts), 1))
    return np.log((np.nansum(counts, axis=1) + 0.5) / (~np.isnan(counts) @ rates + 0.5))[:, None]


KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Ordinal, Censored, Counts)}

"""The null distribution of a pair's likelihood ratio, for variables that are not independent Gaussians."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.latent.information import Information

_MOST_SHARE = 0.98
"""A link that explains this share of a variable's variance is always evidence enough."""


def is_too_few(df: Floats, p: int) -> Mask:
    """Whether, among so many pairs, chance alone would give links that are always evidence enough."""
    return -df * np.log1p(-_MOST_SHARE) < 2 * np.log(p * (p - 1) / 2)


@dataclass(frozen=True)
class Noise:
    """A value for each variable."""

    kurtosis: Floats
    """In excess of the normal's."""
    autocorrelation: Floats
    information: Information | None = None
    inflation_factors: Floats | None = None

    @classmethod
    def gaussian(cls, p: int) -> Self:
        return cls(np.zeros(p), np.zeros(p))

    def degrees_of_freedom(self, n: int, regressors: Indices) -> Floats:
        """The multiple of ln(RSS₀/RSS₁) that is χ²₁ by chance, given the other regressors (Bartlett)."""
        return np.maximum(n - regressors - 2.5, n / 3)

    def critical_value(self, threshold: Floats, i: Indices, j: Indices, df: Floats) -> Floats:
        """The ln(RSS₀/RSS₁) that chance gives pair (i, j) as seldom as a χ²₁ passes the `threshold`.

        Persistence and inexact cells multiply the variance of a correlation. Spikes lengthen its tail: a sum
        of rare products, each of s = √(κᵢκⱼ/n) standard deviations, exceeds z about as often as a χ²₁ exceeds
        2h(zs)/s², with Bennett's h(u) = (1 + u) ln(1 + u) − u.
        """
        threshold = threshold * self.inflation(i, j)
        level = np.maximum(threshold * self.kurtosis[i] * self.kurtosis[j] / (2 * df), 1e-8)
        u = np.sqrt(2 * level) + level / 3
        for _ in range(3):  # Newton's method on h(u) = level.
            u = (level + u) / np.log1p(u) - 1
        share = -np.expm1(-threshold / df) * u * u / (2 * level)
        least = -np.log1p(-np.minimum(share, _MOST_SHARE))
        return np.where(is_too_few(df, len(self.kurtosis)), np.inf, least)

    def evidence(self, gain: Floats, i: Indices, j: Indices, df: Floats) -> Floats:
        """The threshold that this gain just reaches: very nearly the inverse of `critical_value`."""
        spikes = self.kurtosis[i] * self.kurtosis[j]
        share = -np.expm1(-gain)
        u = np.sqrt(share * spikes).clip(1e-4)
        share *= 2 * ((1 + u) * np.log1p(u) - u) / u**2
        return -df * np.log1p(-share) / self.inflation(i, j)

    def inflation(self, i: Indices, j: Indices) -> Floats:
        """Of a correlation's variance."""
        empirical = 1 if self.inflation_factors is None else self.inflation_factors[[i, j]].max(axis=0)
        incomplete = self.information.inflation(i, j) if self.information else 1
        return empirical * self._persistence(i, j) * incomplete

    def _persistence(self, i: Indices, j: Indices) -> Floats:
        """Bartlett's inflation, beyond the typical pair's, for which the number of rows already allows."""
        own = (self.autocorrelation[i] * self.autocorrelation[j]).clip(0, 0.95)
        typical = min(self.autocorrelation.mean() ** 2, 0.95)
        return np.maximum((1 + own) / (1 - own) * (1 - typical) / (1 + typical), 1)

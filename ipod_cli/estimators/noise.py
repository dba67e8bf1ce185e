"""How much more evidence a pair needs when its variables are spiky, persistent or partly filled in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices

_MOST_SHARE = 0.98
"""A link that explains this share of a variable's variance is always evidence enough."""


@dataclass(frozen=True)
class Noise:
    """A value for each variable, and the degrees of freedom that covariates took."""

    kurtosis: Floats
    """In excess of the normal's."""
    autocorrelation: Floats
    coverage: Floats
    """The share of the cells that were observed."""
    covariates: int

    @classmethod
    def gaussian(cls, p: int, covariates: int = 0) -> Self:
        return cls(np.zeros(p), np.zeros(p), np.ones(p), covariates)

    def freedom(self, n: int, regressors: Indices) -> Floats:
        """The multiple of ln(RSS₀/RSS₁) that is χ²₁ by chance, given the other regressors (Bartlett)."""
        return np.maximum(n - self.covariates - regressors - 2.5, (n - self.covariates) / 3)

    def least_gain(self, threshold: Floats, i: Indices, j: Indices, freedom: Floats) -> Floats:
        """The ln(RSS₀/RSS₁) that chance gives pair (i, j) as seldom as a χ²₁ passes the `threshold`.

        Persistence and gaps multiply the variance of a correlation. Spikes lengthen its tail: a sum of rare
        products, each of s = √(κᵢκⱼ/n) standard deviations, exceeds z about as often as a χ²₁ exceeds
        2h(zs)/s², with Bennett's h(u) = (1 + u) ln(1 + u) − u.
        """
        persistence = (self.autocorrelation[i] * self.autocorrelation[j]).clip(0, 0.95)
        threshold = threshold * (1 + persistence) / (1 - persistence) / (self.coverage[i] * self.coverage[j])
        level = np.maximum(threshold * self.kurtosis[i] * self.kurtosis[j] / (2 * freedom), 1e-8)
        u = np.sqrt(2 * level) + level / 3
        for _ in range(3):  # Newton's method on h(u) = level.
            u = (level + u) / np.log1p(u) - 1
        share = -np.expm1(-threshold / freedom) * u * u / (2 * level)
        return -np.log1p(-np.minimum(share, _MOST_SHARE))

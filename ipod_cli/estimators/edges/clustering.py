"""Variances across subjects: sum each one's influences on an estimate, and see how much these sums vary.

That is the cluster-robust variance of Liang and Zeger (1986). From few subjects it is noisy, so it is
moderated towards that of like pairs, as far as these agree (Smyth 2004). Edges vary between people more than
absent edges do, so each has a prior of its own.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import digamma, polygamma

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.influence import influences
from ipod_cli.estimators.edges.partial import Partials
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import row_blocks

_PAIRS_FOR_PRIOR = 500
_ROWS_PER_DEGREE = 4
"""A variance of products of two normal variables is as noisy as one of this many times fewer normal ones."""


@dataclass(frozen=True)
class Clusters:
    layers: Floats
    """Layers × variables × rows, in the units of a correlation. Any after the first are probes."""
    members: csr_array
    """Clusters × rows. The weights undo the shrinking of a large cluster's sum by the overall mean."""
    degrees_of_freedom: float
    priors: Floats
    """For absent edges and for edges: a typical design effect, and the degrees of freedom it is worth."""

    @classmethod
    def of(cls, layers: Floats, panel: Panel | None) -> Self:
        """Without a panel each row is a cluster, which allows for heavy tails alone (White 1980)."""
        n, sizes = layers.shape[2], np.ones(layers.shape[2]) if panel is None else panel.sizes
        members = diags_array((1 - sizes / n) ** -0.5, format="csr")
        df = min(n * n / (sizes @ sizes) - 1, n / _ROWS_PER_DEGREE)  # Satterthwaite's, for unequal sizes.
        return cls(
            layers, members if panel is None else members @ panel.members, max(df, 1), np.zeros((2, 2))
        )

    def with_priors(self, correlation: Covariance, roles: csr_array, is_linked: Mask) -> Self:
        """From these pairs."""

        def prior(pairs: Indices) -> tuple[float, float]:
            if len(pairs) < 3:
                return 0, 0
            half, some = self.degrees_of_freedom / 2, pairs[:: -(-len(pairs) // _PAIRS_FOR_PRIOR)]
            logs = np.log(self._own_effects(correlation, roles[some])) - digamma(half) + np.log(half)
            # The logs have a variance of ψ′(ν/2) + ψ′(ν₀/2), and ψ′(x) is about 1/(x − ½).
            worth = 1 + 2 / max(logs.var(ddof=1) - polygamma(1, half), 1 / (len(some) * half))
            return np.exp(logs.mean() + digamma(worth / 2) - np.log(worth / 2)), worth

        return replace(
            self, priors=np.array([prior(np.flatnonzero(each)) for each in (~is_linked, is_linked)])
        )

    def design_effects(
        self, correlation: Covariance, roles: csr_array, is_linked: Mask
    ) -> tuple[Floats, Floats]:
        """Each pair's variance over that from independent Gaussian rows, and its degrees of freedom."""
        (typical, worth), own = self.priors[is_linked.astype(int)].T, self.degrees_of_freedom
        return (own * self._own_effects(correlation, roles) + worth * typical) / (own + worth), own + worth

    def _own_effects(self, correlation: Covariance, roles: csr_array) -> Floats:
        n = self.layers.shape[2]

        def of_some(pairs: slice) -> Floats:
            partials = Partials.of(correlation, roles[pairs], with_coefficients=True)
            values = influences(partials, self.layers)
            if len(self.layers) == 1:
                independent = n * (1 / partials.efficiency + partials.tangent(n) ** 2)
            else:  # The tests allow elsewhere for what inexact cells lack.
                independent = np.einsum("et,et->e", values, values)
            return ((self.members @ values.T) ** 2).sum(axis=0) / independent

        return np.hstack([[], *map(of_some, row_blocks(roles.shape[0], n, least=16))]).clip(1e-6)

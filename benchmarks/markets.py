"""A market whose volatilities move, with the true covariance of every day. Benchmarks and tests share it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipod_cli.arrays import Floats


@dataclass(frozen=True)
class Market:
    loadings: Floats
    shocks: Floats
    """For each row: the factors', then the variables' own."""
    variances: Floats
    """Of the shocks, given the rows before."""

    @cached_property
    def returns(self) -> Floats:
        factors, own = np.split(self.shocks, [self.loadings.shape[1]], axis=1)
        return factors @ self.loadings.T + own

    def covariance(self, row: int) -> Floats:
        factors, own = np.split(self.variances[row], [self.loadings.shape[1]])
        return self.loadings * factors @ self.loadings.T + np.diag(own)


def garch_market(n: int, p: int, k: int, seed: int, news: float = 0.08, persistence: float = 0.98) -> Market:
    """Each factor and each residual is a GARCH(1, 1). The first factor moves all variables one way."""
    rng = np.random.default_rng(seed)
    loadings = np.column_stack([rng.uniform(0.5, 1.5, p), rng.normal(0, 0.5, (p, k - 1))])
    shocks, variances = rng.standard_normal((n, k + p)), np.ones((n, k + p))
    for t in range(1, n):
        variances[t] = 1 - persistence + variances[t - 1] * (persistence + news * (shocks[t - 1] ** 2 - 1))
    variances *= np.append(np.ones(k), rng.uniform(0.5, 2, p))
    return Market(loadings, shocks * np.sqrt(variances), variances)

"""The factors by which risk is split: principal components, each with a weight in place of a count K.

Factors and edges can describe the same covariance, so K may change with one more row. These weights are
continuous in the eigenvalues λ. A component's weight rises from 0 to 1 as λ goes from 1.2 to 2 times the
threshold, which is the mean eigenvalue (Kaiser 1960) or the 21st, whichever is larger.
"""

import numpy as np

from ipod_cli.estimators.factors.loadings import oriented
from ipod_cli.estimators.fit import PrincipalFactors
from ipod_cli.estimators.problem import Problem

_MOST = 20
_RISE = 1.2, 2.0


def principal_factors(problem: Problem) -> PrincipalFactors:
    """As in probabilistic PCA, a component's common part is what it has above the noise's variance."""
    sample, unit = problem.sample, problem.standardisation.unit
    values, total = sample.eigenvalues, sample.covariance.total_variances.sum()
    threshold = max(total / sample.p, values[: _MOST + 1][-1])
    weights = np.interp(values / threshold, _RISE, [0, 1])
    noise = (total - weights @ values) / (sample.p - weights.sum())
    count = int(np.count_nonzero(weights))
    axes = sample.without_components(count, rough=True).loadings * np.sign(unit)[:, None]
    portfolios = oriented(problem.restored(axes)) / problem.restored(abs(unit) * sample.scale)[:, None]
    return PrincipalFactors(portfolios, (weights * (1 - noise / values))[:count])

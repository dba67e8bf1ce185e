"""Each row's influence on a pair's partial correlation: the influence function of the estimate of τ."""

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.partial import Partials
from ipod_cli.runtime.kernels import kernel


def influences(partials: Partials, layers: Floats) -> Floats:
    """Pairs × rows, with mean 0. `layers` are each p × rows, and `partials` come from their correlations.

    An influence is a quadratic form, so that of a row's probes completes its expectation.
    """
    roles, rows = partials.roles, layers.shape[2]
    assert partials.coefficients.shape[-1] == roles.nnz
    values = np.zeros((roles.shape[0], rows))
    lists = roles.indptr.astype(np.int64), roles.indices.astype(np.int64)
    regressions = partials.coefficients, partials.correlations, partials.weights
    for columns in layers:
        _add_influences(*lists, *regressions, columns, np.empty((3, 2, rows)), values)
    values -= values.mean(axis=1, keepdims=True)
    values /= partials.efficiency[:, None]
    return values


@kernel
def _add_influences(
    bounds: Indices,
    members: Indices,
    coefficients: Floats,
    correlations: Floats,
    weights: Floats,
    columns: Floats,
    residuals: Floats,
    values: Floats,
) -> None:
    """A regression of y on x, with error e, has the influence e·x/√v + τ(u² − e²)/2.

    There v is its weight, u is x given both ends' neighbours, and all three residuals have unit variance.
    """
    rows = columns.shape[1]
    for pair in range(len(bounds) - 1):
        for fit in range(3):
            for end in range(2):
                residual = residuals[fit, end]
                for t in range(rows):
                    residual[t] = 0.0
                for entry in range(bounds[pair], bounds[pair + 1]):
                    coefficient, column = coefficients[fit, end, entry], columns[members[entry]]
                    if coefficient:
                        for t in range(rows):
                            residual[t] += coefficient * column[t]
        for fit in range(3):
            regressor = 0 if fit == 1 else 1
            y, x, u = residuals[fit, 1 - regressor], residuals[fit, regressor], residuals[2, regressor]
            r, weight, value = correlations[fit, pair], weights[fit, pair], values[pair]
            unit, slope = (1 - r * r) ** -0.5, weight / np.sqrt(abs(weight))
            half_tangent = r * unit / 2
            for t in range(rows):
                error = (y[t] - r * x[t]) * unit
                value[t] += slope * (error * x[t] + half_tangent * (u[t] * u[t] - error * error))

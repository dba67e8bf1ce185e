"""Fit a variable that has more gaps than values on the rows that have it.

Each round of EM moves a variable's parameters by only the share of its cells that is observed. A stock listed
last quarter would keep the beta of 0 that it starts with, and pass for a hedge.
"""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.search import Model


def with_young_refitted(model: Model, mean: Floats, variances: Floats, rows: Rows, young: Indices) -> Filler:
    """Regress each on the factor scores. `variances` are the residuals', and the `rows` have their gaps."""
    completed = replace(rows, values=Filler(mean, model.precision).expected(rows, rows.counts)[0])
    drivers = np.column_stack([rows.intercept, completed.centred(mean) @ (model.precision @ model.loadings)])
    # A loading is drawn towards 0 as far as the other variables' are small beside their noise.
    prior = np.diag(np.append(0, 1 / (np.mean(model.loadings**2 / variances[:, None], axis=0) + 1e-12)))
    mean, loadings, spreads = mean.copy(), model.loadings.copy(), np.ones(len(mean))
    for j in young:
        seen = ~np.isnan(rows.values[:, j])
        x, y = drivers[seen], rows.values[seen, j]
        if (freedom := len(y) - len(prior)) > 2:
            coefficients = np.linalg.solve(x.T @ x + prior, x.T @ y)
            mean[j], loadings[j] = coefficients[0], coefficients[1:]
            spreads[j] = np.sqrt(np.sum((y - x @ coefficients) ** 2) / freedom / variances[j] + 1e-12)
    return Filler(mean, Model(loadings, model.divided_by(1 / spreads).residual).precision)

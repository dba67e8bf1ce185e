"""A change that spans m rows, as after a market's holiday, is one observation of the sum of their changes.

Let cₜ be the mean of row t's change given the other variables in that row. The sum S then holds m independent
residuals, so c + (S − Σcₜ)/√m is distributed as the last row's own change, jointly with the rest of that row.
It takes that place, and the rows before it stay gaps. The means come from probabilistic PCA.
"""

import numpy as np
from scipy.sparse import diags_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.preparation.statistics import by_columns, centre_and_spread, mean, spaced
from ipod_cli.data.preparation.winsorizing import winsorized
from ipod_cli.linalg.components import leading_axes, project
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_COMPONENTS, _ROWS = 10, 1000
_LEAST_SPECIFIC = 1e-3


def learn_spans(changes: Floats, workers: Workers) -> Floats:
    """A row each for the centres, the spreads, and in these units the specific variances and the loadings.

    The fuller half of the rows is used, since a row of a holiday says nothing of the closed market.
    """
    if not changes.size:
        return np.empty((0, changes.shape[1]))
    changes = changes[spaced(len(changes), _ROWS)]
    centre, spread = np.nan_to_num(by_columns(centre_and_spread, changes, workers))
    cells = np.isfinite(changes).sum(axis=1)
    rows = _standard(changes[cells >= np.median(cells)], centre, spread, workers)
    variances, p = mean(rows**2), len(centre)
    loadings = np.empty((p, 0))
    if count := min(_COMPONENTS, min(rows.shape) - 1):
        axes = leading_axes(rows, count)[0]
        scores, residuals = project(rows, axes)
        noise = mean(residuals**2).sum() / (p - count)
        loadings = axes * np.sqrt((mean(scores**2) - noise).clip(0))
    specific = (variances - np.sum(loadings**2, axis=1)).clip(_LEAST_SPECIFIC)
    return np.vstack([centre, spread, specific, loadings.T])


def with_spans(changes: Floats, levels: Floats, firsts: Indices, model: Floats, workers: Workers) -> Floats:
    """`changes` are between the rows of `levels`, whose subjects start at the rows `firsts`."""
    gaps = np.isnan(levels)
    columns, rows = np.nonzero((gaps[:-1] & ~gaps[1:]).T)
    if not len(rows) or not len(model):
        return changes
    from ipod_cli.estimators.latent.propagation import with_gaps_filled

    starts = np.maximum.accumulate(np.where(gaps, -1, np.arange(len(gaps))[:, None]))[rows, columns]
    rows, columns, starts = np.compress(starts >= firsts[rows + 1], [rows, columns, starts], axis=1)
    if not len(rows):
        return changes
    (centre, spread, specific), loadings = model[:3], model[3:].T
    precision = Precision.from_factors(diags_array(1 / specific, format="csr"), loadings)
    standard = _standard(changes, centre, spread, workers)
    expected = centre + spread * with_gaps_filled(standard, np.zeros(len(centre)), precision)
    bounds = np.column_stack([starts, rows + 1]) + len(changes) * columns[:, None]
    totals = np.add.reduceat(np.append(expected.T, 0), bounds.ravel())[::2]
    sums = levels[rows + 1, columns] - levels[starts, columns] - totals
    changes[rows, columns] = expected[rows, columns] + sums / np.sqrt(rows + 1 - starts)
    return changes


def _standard(changes: Floats, centre: Floats, spread: Floats, workers: Workers) -> Floats:
    """Clipped, so that one bad price does not reach the other variables."""
    clipped = winsorized(changes, np.array([centre, spread]), workers)
    return (clipped - centre) / np.where(spread > 0, spread, 1)

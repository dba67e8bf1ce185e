"""Nonlinear shrinkage: the sample's eigenvectors, with the variances that held-out rows have along them."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import eye_array

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.sample.folds import cross_validate
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.dense import principal_root
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_FOLDS = 5
_LEAST_VARIANCE = 1e-4
"""As a share of the mean. Exact collinearity would otherwise give an infinite precision."""


def shrunk_precision(sample: Sample, rows: Rows, workers: Workers) -> Precision:
    """For the sample of these rows, in its units. Closed forms are quicker, but fail where p is near n."""
    root, eigenvalues, p = sample.covariance.root, sample.eigenvalues, sample.p
    rank, deviations = len(eigenvalues), sample.deviations(rows)
    # In the components' coordinates, the folds cost nothing that grows with p.
    scores = replace(rows, values=deviations @ root / np.sqrt(eigenvalues) if rank < p else deviations)
    folds = np.unique(rows.units(), return_inverse=True)[1] % _FOLDS
    totals = np.sum(cross_validate(_held_out_squares, folds, workers, scores, p), axis=0) / rows.n
    # The directions outside the sample, if there are any, share the last variance.
    variances = isotonic_regression(
        totals[:p], weights=np.append(np.ones(rank), p - rank)[:p], increasing=False
    ).x
    precisions = 1 / variances.clip(_LEAST_VARIANCE * sample.covariance.total_variances.mean())
    identity = eye_array(p, format="csr")
    return Precision(precisions[-1] * identity, root, (precisions[:rank] - precisions[-1]) / eigenvalues)


def _held_out_squares(held_out: Mask, scores: Rows, p: int) -> Floats:
    """The fold's sums of squares along the other folds' components, then along a direction outside these."""
    training = scores[~held_out]
    mean = training.mean
    eigenvalues, root = principal_root(training.centred(mean), Workers())
    deviations = scores[held_out].centred(mean)
    along = ((deviations @ root) ** 2).sum(axis=0) / eigenvalues
    outside = ((deviations**2).sum() - along.sum()) / max(p - len(along), 1)
    return np.append(along, np.full(scores.values.shape[1] + 1 - len(along), outside))

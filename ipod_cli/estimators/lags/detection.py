"""A quick look for lagged links, so that a fit without lags can say when it is missing some."""

import numpy as np
from scipy.special import ndtri

from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.sample.arrangement import examined_positions
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.estimators.sample.standardisation import Standardisation
from ipod_cli.estimators.sample.weighting import Weighting
from ipod_cli.runtime.workers import Workers

_MOST_VARIABLES = 256
_FALSE_ALARMS = 1e-3


def has_plain_lagged_links(observations: Observations, workers: Workers) -> bool:
    """Whether some variable's residual, less its own last value, follows another's last value beyond doubt.

    The products are self-normalised, so that spikes and volatile spells prove nothing.
    """
    positions = examined_positions(observations.n, observations.p)
    rows = observations.values[positions, :: -(-observations.p // _MOST_VARIABLES)]
    rows = Standardisation.of(rows, workers).apply(rows)
    rows = Weighting.none(rows).residuals(rows).astype(np.float32)
    later = np.flatnonzero((observations.panel or Panel.of_series(observations.n))[positions].follows)
    past, squares = rows[later - 1], (rows[later - 1] ** 2).sum(axis=0) + 1e-30
    errors = rows[later] - past * (rows[later] * past).sum(axis=0) / squares
    scores = (errors.T @ past) ** 2 / ((errors**2).T @ past**2 + 1e-30)
    return bool(scores.max() > ndtri(_FALSE_ALARMS / (2 * scores.size)) ** 2)

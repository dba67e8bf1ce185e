"""How rows are dealt into folds."""

from math import isqrt

import numpy as np

from ipod_cli.arrays import Indices


def deal_folds(n: int, count: int) -> Indices:
    """Each row's fold. Runs of about √n rows go out in turn, which suits time series and sorted files."""
    runs = count * max(1, round(isqrt(n) / count))
    return np.arange(n) * min(runs, n) // n % count

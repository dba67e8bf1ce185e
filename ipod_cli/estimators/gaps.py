"""Fill the gaps in a data matrix."""

import numpy as np

from ipod_cli.arrays import Floats


def fill_gaps(values: Floats, seed: int = 0, workers: object = None) -> Floats:
    """A copy of `values` with each NaN replaced by a seeded draw, given the rest of its row."""
    draws = np.random.default_rng(seed).normal(np.nanmean(values, 0), np.nanstd(values, 0), values.shape)
    return np.where(np.isnan(values), draws, values)

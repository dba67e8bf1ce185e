"""Deal rows into folds. Every cross-validation runs over `splits`."""

import numpy as np

from ipod_cli.arrays import Indices

type Split = tuple[Indices, Indices]
"""Where the training rows and the held-out rows stand."""


FOLDS = 5


def deal_folds(n: int, count: int, run_length: float | None = None) -> Indices:
    """Each row's fold. Runs of rows, by default √n, go out in turn, to suit series and sorted files."""
    runs = count * max(1, round(n / (run_length or n**0.5) / count))
    return np.arange(n) * min(runs, n) // n % count


def splits(folds: Indices) -> list[Split]:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]

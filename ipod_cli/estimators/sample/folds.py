"""Deal rows into folds. Every cross-validation runs over the masks of `held_out_rows`."""

import numpy as np

from ipod_cli.arrays import Indices, Mask


def deal_folds(n: int, count: int, run_length: float | None = None) -> Indices:
    """Each row's fold. Runs of rows, by default √n, go out in turn, to suit series and sorted files."""
    runs = count * max(1, round(n / (run_length or n**0.5) / count))
    return np.arange(n) * min(runs, n) // n % count


def held_out_rows(folds: Indices) -> list[Mask]:
    """For each fold, the rows that it holds out."""
    return [folds == fold for fold in np.unique(folds)]

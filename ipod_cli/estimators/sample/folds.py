"""Deal rows into folds, and cross-validate on them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ipod_cli.arrays import Indices
from ipod_cli.runtime.workers import Workers

Output = TypeVar("Output")


def deal_folds(n: int, count: int, run_length: float | None = None) -> Indices:
    """Each row's fold. Runs of rows, by default √n, go out in turn, to suit series and sorted files."""
    runs = count * max(1, round(n / (run_length or n**0.5) / count))
    return np.arange(n) * min(runs, n) // n % count


def cross_validate(
    task: Callable[..., Output], folds: Indices, workers: Workers, *shared: Any, in_turn: bool = False
) -> list[Output]:
    """task(held_out, *shared) for each fold's mask of rows. Folds `in_turn` hold less memory at once."""
    masks = [folds == fold for fold in np.unique(folds)]
    return [task(mask, *shared) for mask in masks] if in_turn else workers.distribute(task, masks, *shared)

"""Clip the cells that are extreme even beside the rest of their row, and beside their own recent past."""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.preparation.statistics import row_scales
from ipod_cli.runtime.workers import Workers

ROBUST_DEVIATIONS = 6
_RECENT_ROWS, _EXCUSED_MOVES = 10, 2
"""A bad price makes two large returns, so the recent scale is the third largest move."""


def winsorized(
    values: Floats, centre_and_spread: Floats, workers: Workers, is_series: bool = False
) -> Floats:
    """A crash moves a whole row, and a firm's crisis is a run of large moves. Both keep their size."""
    centre, spread = centre_and_spread
    reach = row_scales(values, centre, spread, workers) * (ROBUST_DEVIATIONS * spread)
    if is_series:
        rows, columns = np.nonzero(abs(values - centre) > reach)
        earlier = rows[:, None] - np.arange(1, _RECENT_ROWS + 1)
        moves = abs(values[earlier.clip(0), columns[:, None]] - centre[columns, None]) * (earlier >= 0)
        recent = np.sort(np.nan_to_num(moves))[:, -_EXCUSED_MOVES - 1]
        reach[rows, columns] = np.maximum(reach[rows, columns], ROBUST_DEVIATIONS * recent)
    return values.clip(centre - reach, np.add(centre, reach, out=reach), out=reach)

"""Column statistics that allow gaps, and that make no temporary the size of the matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.runtime.workers import Workers, blocks

_BLOCK_CELLS = 1 << 19
_MAD_TO_SD = 1.4826
# No crash moves a whole row so many deviations, but a row in the wrong units does.
_WORST_DAY = 50


@dataclass(frozen=True)
class Ranges:
    """Each column's least and greatest value, NaN if it has none, and whether it has gaps."""

    low: Floats
    high: Floats
    has_gaps: Mask

    @classmethod
    def of(cls, values: Floats, workers: Workers) -> Self:
        low, high = workers.map(lambda extreme: extreme.reduce(values), [np.minimum, np.maximum])
        if (has_gaps := np.isnan(low)).any():
            low, high = workers.map(lambda extreme: extreme.reduce(values), [np.fmin, np.fmax])
        return cls(low, high, has_gaps)

    def __getitem__(self, columns: Mask) -> Ranges:
        return Ranges(self.low[columns], self.high[columns], self.has_gaps[columns])


def by_columns(
    statistic: Callable[[Floats], NDArray[Any]],
    values: Floats,
    workers: Workers,
    columns: Indices | None = None,
) -> NDArray[Any]:
    """Apply `statistic` to blocks of `columns`, and join its results along their last axis."""
    chosen = np.arange(values.shape[1]) if columns is None else columns
    parts = blocks(len(chosen), max(1, _BLOCK_CELLS // len(values))) or [slice(0)]
    return np.concatenate(workers.map(lambda part: statistic(values[:, chosen[part]]), parts), axis=-1)


def spaced(count: int, wanted: int) -> slice:
    """At most `wanted` of range(count), evenly spaced."""
    return slice(None, None, -(-count // wanted))


def mean(values: Floats) -> Floats:
    return np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0).clip(1)


def deviations(values: Floats) -> Floats:
    """From each column's mean, with zero at the gaps."""
    return np.nan_to_num(values - mean(values), copy=False)


def variance(values: Floats) -> Floats:
    return mean((values - mean(values)) ** 2)


def skewness(values: Floats) -> Floats:
    """Of the columns that vary."""
    centred = deviations(values)
    spread = centred.std(axis=0)
    standard = centred[:, spread > 0] / spread[spread > 0]
    return np.einsum("ij,ij,ij->j", standard, standard, standard) / len(values)


def median(values: Floats) -> Floats:
    """Unlike numpy's nanmedian, vectorised over columns at any height, and silent on an empty one."""
    return _middle(values).mean(axis=0)


def _middle(values: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.take_along_axis(np.sort(values, axis=0), np.stack([(counts - 1) // 2, counts // 2]), axis=0)


def centre_and_spread(values: Floats) -> Floats:
    """The median and the robust standard deviation, as two rows.

    Values on the median do not count towards the spread, or mostly-zero columns would have none.
    """
    centre = median(values)
    distances = np.abs(values - centre)
    tied = np.count_nonzero(distances == 0, axis=0) > 0.25 * np.count_nonzero(~np.isnan(values), axis=0)
    distances[(distances == 0) & tied] = np.nan
    return np.stack([centre, _MAD_TO_SD * np.nan_to_num(median(distances))])


def row_scales(values: Floats, centre: Floats, spread: Floats, workers: Workers) -> Floats:
    """How unusual each row is as a whole: its median distance from the centres, in spreads, and at least 1.

    Of two middle cells the lower counts, so that one cell cannot vouch for itself.
    """
    if not values.size:
        return np.ones((len(values), 1))
    columns = spaced(values.shape[1], 1000)
    centre, spread = centre[columns], np.where(spread[columns] > 0, spread[columns], np.nan)

    def of_rows(rows: slice) -> Floats:
        return _middle(np.abs((values[rows, columns] - centre) / spread).T)[0]

    scales = np.concatenate(workers.map(of_rows, blocks(len(values), _BLOCK_CELLS // len(centre))))
    return np.where((scales > 1) & (scales < _WORST_DAY), scales, 1)[:, None]


def off_mode(values: Floats) -> Indices:
    """How many of each column's values differ from its commonest one."""
    ordered = np.sort(values, axis=0)
    position = np.arange(len(values))[:, None]
    starts_run = np.ones(values.shape, bool)
    starts_run[1:] = ordered[1:] != ordered[:-1]
    longest = (position - np.maximum.accumulate(position * starts_run)).max(axis=0) + 1
    return (np.count_nonzero(~np.isnan(values), axis=0) - longest).clip(0)

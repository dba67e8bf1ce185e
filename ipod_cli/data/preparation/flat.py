"""Series that seem calm only because nobody measured them, or seem to move only through rounding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.notes import inform
from ipod_cli.data.preparation.calendars import Calendar
from ipod_cli.data.preparation.statistics import spaced
from ipod_cli.data.table.labelled import Table
from ipod_cli.options.data import DIFFERENCING

_LONG_RUN, _NEIGHBOURS = 5, 50
_CHANCE = 1e-8
# The share of flat steps around a run. Prices may be padded at weekends; other series may be rates, at rest.
_MOST_FLAT_PRICES, _MOST_FLAT = 0.4, 0.1


def blank_flat_runs(
    table: Table, transforms: Sequence[str], calendar: Calendar | None = None, causal: bool = False
) -> Table:
    """Make gaps of padded or frozen prices, before they are differenced; or of their returns, which are 0.

    If `causal`, only the rows up to a cell decide about it.
    """
    levels = bool(DIFFERENCING.intersection(transforms))
    sample = table.values[:: _LONG_RUN // 2]  # A long run holds two of these rows in succession.
    repeats = (sample[1:] == sample[:-1]) & ((sample[1:] != 0) if levels else (sample[1:] == 0))
    find = _stale_levels if levels else _stale_changes
    most_flat = _MOST_FLAT_PRICES if levels and _logged(transforms) else _MOST_FLAT
    found = {
        column: find(table.values[:, column], most_flat, causal)
        for column in np.flatnonzero(repeats.any(axis=0))
    }
    found = {column: rows for column, rows in found.items() if len(rows)}
    if not found:
        return table
    values = table.values.copy(order="K")
    for column, rows in found.items():
        values[rows, column] = np.nan
    items = [f"{table.names[column]} ({len(rows):,})" for column, rows in found.items()]
    message = "read long flat runs as gaps, as with padded or frozen prices (--keep-flat keeps them), in"
    is_due = calendar and any(_needs_a_look(rows, calendar) for rows in found.values())
    return replace(table, values=values).noted(inform("flat_runs", message, items).warning_if(is_due))


def _needs_a_look(rows: Indices, calendar: Calendar) -> bool:
    """As any gaps would. A price that has just frozen does too, since a holiday would leave it empty."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > _LONG_RUN) + 1)
    starts, stops = np.transpose([(run[0], run[-1] + 1) for run in runs])
    is_frozen = (stops == calendar.n) & calendar.is_recent(starts)
    return bool((is_frozen | calendar.needs_a_look(starts, stops)).any())


def _logged(transforms: Sequence[str]) -> bool:
    """Whether the first differences that are taken are of logarithms."""
    return next(name for name in transforms if name in ("log", *DIFFERENCING)) != "diff"


def _stale_levels(column: Floats, most_flat: float, causal: bool) -> Indices:
    """All of a run but its true price: the first, or the last where the series was padded in front."""
    rows = np.flatnonzero(~np.isnan(column))
    levels = column[rows]
    stale = np.append(False, _unlikely_runs(np.diff(levels) == 0, most_flat, causal)) & (levels != 0)
    if stale[1]:
        stale[0], stale[stale[1:].argmin()] = True, False
    return rows[stale]


def _stale_changes(column: Floats, most_flat: float, causal: bool) -> Indices:
    """Counts, amounts and answers can truly stay at zero, so only signed fractions are taken for returns."""
    rows = np.flatnonzero(~np.isnan(column))
    changes = column[rows]
    if not changes.min() < 0 < changes.max() or (changes == changes.round()).all():
        return rows[:0]
    return rows[_unlikely_runs(changes == 0, most_flat, causal)]


def _unlikely_runs(flat: Mask, most_flat: float, causal: bool) -> Mask:
    """The long runs of flat steps that the steps around them do not explain.

    A policy rate or an illiquid stock is often flat nearby too. Other long runs count there as short ones, so
    that two halts do not excuse each other.
    """
    runs = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] >= _LONG_RUN]
    counted, unlikely = np.ones(len(flat), bool), np.zeros(len(flat), bool)
    for start, stop in runs:
        counted[start + _LONG_RUN // 2 : stop] = False
    steps = np.flatnonzero(counted)
    for (start, stop), (before, after) in zip(runs, steps.searchsorted(runs), strict=True):
        nearby = flat[np.r_[steps[:before][-_NEIGHBOURS:], steps[after:][: 0 if causal else _NEIGHBOURS]]]
        share = (nearby.sum() + 1) / (len(nearby) + 2)
        lengths = np.arange(1, stop - start + 1) if causal else stop - start
        unlikely[start:stop] = (share <= most_flat) & (lengths >= _LONG_RUN) & (share**lengths < _CHANCE)
    return unlikely


def even_trends(levels: Table, positions: Indices, transforms: Sequence[str]) -> set[str]:
    """The columns whose differences at `positions` vary only by the levels' rounding, like cash."""
    if not DIFFERENCING.intersection(transforms):
        return set()
    logged = _logged(transforms)
    rows = np.flatnonzero(np.isin(levels.rows.positions, positions))
    rows = np.union1d(rows, rows - 1)
    some = rows[spaced(len(rows), 32)]
    # A few rows clear every column that wanders.
    misfit, rise = _off_line(levels.values[some], some, logged)
    even = set()
    for column in np.flatnonzero(misfit < rise / 10):
        values = levels.values[rows, column]
        misfit, rise = _off_line(values[:, None], rows, logged)
        rounding = _rounding(values[~np.isnan(values)]) / (np.nanmin(values) if logged else 1)
        if misfit[0] <= rounding < rise[0] / 10:
            even.add(levels.names[column])
    return even


def _off_line(values: Floats, rows: Indices, logged: bool) -> tuple[Floats, Floats]:
    """How far each column strays from the line through its ends, and how far that line rises."""
    values, seen = np.log(values) if logged else values, ~np.isnan(values)
    first, last = seen.argmax(axis=0), len(rows) - 1 - seen[::-1].argmax(axis=0)
    start, end = np.take_along_axis(values, np.stack([first, last]), axis=0)
    line = start + (end - start) * (rows[:, None] - rows[first]) / (rows[last] - rows[first]).clip(1)
    return np.fmax.reduce(np.abs(values - line)), np.abs(end - start)


def _rounding(values: Floats) -> float:
    """The unit of the largest value's last digit, at the fewest significant digits that spell all."""
    powers = 10 ** np.floor(np.log10(np.abs(values[values != 0])))
    leading = values[values != 0] / powers
    digits = next((d for d in range(12) if np.abs(leading - leading.round(d)).max() < 1e-14), 11)
    unit = float(10.0**-digits * powers.max())
    # Single precision, as it is or as it is printed, errs by more than its last digit.
    single = digits <= 8 or not (np.frexp(values)[0] * 2**24 % 1).any()
    return max(unit, 2e-7 * float(np.abs(values).max())) if single else unit

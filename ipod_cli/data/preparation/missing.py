"""What is done about gaps."""

import numpy as np

from ipod_cli.arrays import Indices, Mask
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.preparation.calendars import Calendar
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_LEAST_HISTORY = 60
"""The rows that a young variable needs in a forecast, unless half of all rows are fewer."""


def drop_stopped(table: Table, options: InputOptions) -> Table:
    """A forecast has no use for a variable whose values have ended."""
    if not (gaps := np.isnan(table.values)).any():
        return table
    calendar = Calendar.of(table, options)
    stopped, starts = _stops_early(gaps, calendar)
    is_new = calendar.is_recent(starts[stopped]).any()
    return table.drop_columns(stopped, "stopped_columns", "whose values stop before the end", is_new)


def drop_gaps(table: Table, options: InputOptions) -> Table:
    """Leave out what --missing does not fill."""
    gaps = np.isnan(table.values)
    if options.missing == "error":
        causes = "".join(f"; {note.message}" for note in table.notes if note.kind == "flat_runs")
        raise InputError(f"{table.first_cell(gaps)}, and --missing error allows no gaps{causes}")
    if options.missing == "drop-rows":
        return table.drop_rows(np.any(gaps, axis=1), "incomplete_rows", "with gaps")
    empty = np.all(gaps, axis=1)
    table, gaps = table.drop_rows(empty, "empty_rows", "with no values"), gaps[~empty]
    if options.missing == "drop-columns":
        return table.drop_columns(np.any(gaps, axis=0), "incomplete_columns", "with gaps")
    sparse, reason, is_new = gaps.mean(axis=0) > 0.5, "with more gaps than values", True
    if options.forecast and len(gaps) > 2 * _LEAST_HISTORY:
        counts, firsts = np.count_nonzero(~gaps, axis=0), gaps.argmin(axis=0)
        sparse = (counts < _LEAST_HISTORY) | (2 * counts < len(gaps) - firsts)
        reason = f"with under {_LEAST_HISTORY} values, or more gaps than values since the first"
        is_new = bool(Calendar.of(table, options).is_recent(firsts[sparse]).any())
    table = table.drop_columns(sparse, "mostly_empty_columns", reason, is_new)
    return table.drop_rows(np.all(gaps[:, ~sparse], axis=1), "empty_rows", "with no values")


def note_gaps(table: Table, options: InputOptions) -> tuple[Table, tuple[str, ...]]:
    """Note the gaps that will be filled. Also returns the variables that stop before the end."""
    gaps, calendar = np.isnan(table.values), Calendar.of(table, options)
    stopped, starts = _stops_early(gaps, calendar)
    if stopped.any():
        ends = table.rows.describe(starts[stopped] - 1)
        items = [f"{name} at {end}" for name, end in zip(table.names_of(stopped), ends, strict=True)]
        message = "the values stop before the end, so these variables get a portfolio weight of 0"
        table = table.noted(warn("stopped_columns", message, items))
    if (counts := gaps.sum(axis=0)).any():
        message = f"filled {counted(int(counts.sum()), 'gap')} ({gaps.mean():.1%} of the cells), in"
        items = [f"{table.names[column]} ({counts[column]:,})" for column in np.flatnonzero(counts)]
        runs = np.nonzero(np.diff(gaps.T, prepend=False, append=False))[1].reshape(-1, 2)
        note = inform("filled_gaps", message, items)
        table = table.noted(note.warning_if(calendar.needs_a_look(*runs.T).any()))
    return table, tuple(table.names_of(stopped))


def _stops_early(gaps: Mask, calendar: Calendar) -> tuple[Mask, Indices]:
    """The columns whose last gaps are neither chance nor a holiday, and where those of each start."""
    (n, p), leading, trailing = gaps.shape, gaps.argmin(axis=0), gaps[::-1].argmin(axis=0)
    rates = (gaps.sum(axis=0) - trailing - leading + 1) / (n - trailing - leading + 2)
    rates = np.maximum(rates, rates.mean())
    is_unlikely = (trailing > 1) & (trailing * np.log(rates) < np.log(0.01 / p))
    return is_unlikely & calendar.outlasts_holiday(n - trailing, n), n - trailing

"""What is done about gaps."""

import numpy as np

from ipod_cli.arrays import Indices, Mask
from ipod_cli.data.notes import counted, warn
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.options.data import Missing

_LEAST_HISTORY = 60
"""The rows that a young variable needs in a forecast, unless half of all rows are fewer."""


def drop_stopped(table: Table) -> Table:
    """A forecast has no use for a variable whose values have ended."""
    gaps = np.isnan(table.values)
    gaps = gaps[~gaps.all(axis=1)]
    stopped = _stops_early(gaps, gaps[::-1].argmin(axis=0)) if gaps.any() else np.zeros(gaps.shape[1], bool)
    return table.drop_columns(stopped, "stopped_columns", "whose values stop before the end")


def drop_gaps(table: Table, policy: Missing, forecast: bool) -> Table:
    """Leave out what `policy` does not fill."""
    gaps = np.isnan(table.values)
    if policy == "error":
        causes = "".join(f"; {note.message}" for note in table.notes if note.kind == "flat_runs")
        raise InputError(f"{table.first_cell(gaps)}, and --missing error allows no gaps{causes}")
    if policy == "drop-rows":
        return table.drop_rows(np.any(gaps, axis=1), "incomplete_rows", "with gaps")
    empty = np.all(gaps, axis=1)
    table, gaps = table.drop_rows(empty, "empty_rows", "with no values"), gaps[~empty]
    if policy == "drop-columns":
        return table.drop_columns(np.any(gaps, axis=0), "incomplete_columns", "with gaps")
    sparse = gaps.mean(axis=0) > 0.5
    reason = "with more gaps than values"
    if forecast and len(gaps) > 2 * _LEAST_HISTORY:
        counts = np.count_nonzero(~gaps, axis=0)
        sparse = (counts < _LEAST_HISTORY) | (2 * counts < len(gaps) - gaps.argmin(axis=0))
        reason = f"with under {_LEAST_HISTORY} values, or more gaps than values since the first"
    table = table.drop_columns(sparse, "mostly_empty_columns", reason)
    return table.drop_rows(np.all(gaps[:, ~sparse], axis=1), "empty_rows", "with no values")


def note_gaps(table: Table) -> tuple[Table, tuple[str, ...]]:
    """Warn of the gaps that will be filled. Also returns the variables that stop before the end."""
    gaps = np.isnan(table.values)
    counts, trailing = gaps.sum(axis=0), gaps[::-1].argmin(axis=0)
    if (stopped := _stops_early(gaps, trailing)).any():
        ends = table.rows.describe(len(gaps) - 1 - trailing[stopped])
        items = [f"{name} at {end}" for name, end in zip(table.names_of(stopped), ends, strict=True)]
        message = "the values stop before the end, so these variables get a portfolio weight of 0"
        table = table.noted(warn("stopped_columns", message, items))
    if counts.any():
        message = f"filled {counted(int(counts.sum()), 'gap')} ({gaps.mean():.1%} of the cells), in"
        items = [f"{table.names[column]} ({counts[column]:,})" for column in np.flatnonzero(counts)]
        table = table.noted(warn("filled_gaps", message, items))
    return table, tuple(table.names_of(stopped))


def _stops_early(gaps: Mask, trailing: Indices) -> Mask:
    """The columns whose last gaps are too many to be chance, like a delisted stock's."""
    (n, p), leading = gaps.shape, gaps.argmin(axis=0)
    rates = (gaps.sum(axis=0) - trailing - leading + 1) / (n - trailing - leading + 2)
    rates = np.maximum(rates, rates.mean())
    return (trailing > 1) & (trailing * np.log(rates) < np.log(0.01 / p))

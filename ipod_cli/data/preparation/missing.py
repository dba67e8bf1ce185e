"""What is done about gaps."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Mask
from ipod_cli.data.notes import counted, warn
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.estimators.sample.gaps import fill_gaps
from ipod_cli.options.data import Missing
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers


def drop_gaps(table: Table, policy: Missing) -> Table:
    """Leave out what `policy` does not fill."""
    gaps = np.isnan(table.values)
    if policy == "error":
        raise InputError(f"{table.first_cell(gaps)}, and --missing error allows no gaps")
    if policy == "drop-rows":
        return table.drop_rows(np.any(gaps, axis=1), "incomplete_rows", "with gaps")
    empty = np.all(gaps, axis=1)
    table, gaps = table.drop_rows(empty, "empty_rows", "with no values"), gaps[~empty]
    if policy == "drop-columns":
        return table.drop_columns(np.any(gaps, axis=0), "incomplete_columns", "with gaps")
    sparse = gaps.mean(axis=0) > 0.5
    table = table.drop_columns(sparse, "mostly_empty_columns", "with more gaps than values")
    return table.drop_rows(np.all(gaps[:, ~sparse], axis=1), "empty_rows", "with no values")


def fill(table: Table, seed: int, workers: Workers) -> Table:
    gaps = np.isnan(table.values)
    require_memory(
        4 * table.values.nbytes, "filling the gaps", "try --top, --missing drop-rows or drop-columns"
    )
    counts = gaps.sum(axis=0)
    message = (
        f"filled {counted(int(counts.sum()), 'gap')} ({gaps.mean():.1%} of the cells) by seeded draws, in"
    )
    items = [f"{table.names[column]} ({counts[column]:,})" for column in np.flatnonzero(counts)]
    table = _name_stopped_columns(table, gaps).noted(warn("filled_gaps", message, items))
    return replace(table, values=fill_gaps(table.values, seed, workers))


def _name_stopped_columns(table: Table, gaps: Mask) -> Table:
    """Columns whose last gaps are too many to be chance, like a delisted stock's."""
    n, p = gaps.shape
    trailing, leading = gaps[::-1].argmin(axis=0), gaps.argmin(axis=0)
    rates = (gaps.sum(axis=0) - trailing - leading + 1) / (n - trailing - leading + 2)
    rates = np.maximum(rates, rates.mean())
    stopped = np.flatnonzero((trailing > 1) & (trailing * np.log(rates) < np.log(0.01 / p)))
    if not len(stopped):
        return table
    ends = table.rows.describe(n - 1 - trailing[stopped])
    items = [f"{table.names[column]} at {end}" for column, end in zip(stopped, ends, strict=True)]
    message = "the values stop before the end, and the rest is filled unless you --exclude the column"
    return table.noted(warn("stopped_columns", message, items))

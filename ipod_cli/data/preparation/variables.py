"""Which columns are variables: those asked for, that vary, in enough rows."""

import numpy as np

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.names import matching
from ipod_cli.data.notes import counted, first_few, inform, warn
from ipod_cli.data.preparation.statistics import Ranges, by_columns, off_mode, spaced
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

# Products of four values, as in a kurtosis, must neither overflow nor vanish.
_LARGEST, _SMALLEST = 1e70, 1e-70


def select_columns(table: Table, options: InputOptions) -> Table:
    """Apply --columns and --exclude, and name the text columns that are left out unasked."""
    names, p = [*table.names, *table.text], len(table.names)
    wanted, given = np.ones(len(names), bool), [*names, *table.description.omitted]
    if options.columns:
        wanted &= matching(given, options.columns, "--columns")[: len(names)]
    if options.exclude:
        wanted &= ~matching([*given, *table.annotations], options.exclude, "--exclude")[: len(names)]
    is_label = table.rows.labels is not None
    words = [
        name
        for name, keep in zip(table.text, wanted[p:], strict=True)
        if keep and name not in table.description.metadata and not (is_label and name == table.row_label_name)
    ]
    if not p and not table.description.omitted:
        found = f", only {first_few(list(table.text))}" if table.text else ""
        raise InputError(
            f"there is no numeric column{found}: check --delimiter, --decimal, --na-value and --levels"
        )
    if words:
        table = table.noted(warn("text_columns", f"left out {counted(len(words), 'text column')}", words))
    if not wanted[:p].all():
        message = f"kept {wanted[:p].sum():,} of {p:,} numeric columns as asked, leaving out"
        table = table.noted(inform("unselected_columns", message, table.names_of(~wanted[:p])))
    return table.keep_columns(wanted[:p])


def screen_columns(table: Table, needed: int, workers: Workers) -> tuple[Table, Ranges]:
    """Refuse infinite values, and leave out the columns that are empty, constant or nearly so."""
    ranges = Ranges.of(table.values, workers)
    sizes = np.fmax(np.abs(ranges.low), np.abs(ranges.high))
    if (sizes > _LARGEST).any():
        cell = table.first_cell(np.abs(table.values) > _LARGEST)
        raise InputError(f"{cell}, which is too large: correct it, or give --na-value to treat it as a gap")
    empty = np.isnan(sizes)
    # A constant return, computed elsewhere, carries the rounding of a price ratio, which is near 1.
    constant = ranges.high - ranges.low <= 1e-14 * np.maximum(sizes, np.minimum(1, 1e8 * sizes))
    if (tiny := ~constant & (sizes < _SMALLEST)).any():
        raise InputError(
            f"the values of {table.names_of(tiny)[0]} are too small to compute with: rescale them"
        )
    rare = _is_rare(table.values, needed, workers) & ~empty & ~constant
    for drop, kind, reason in (
        (empty, "empty_columns", "with no values"),
        (constant, "constant_columns", "of constant value"),
        (rare, "rare_columns", f"with fewer than {needed:,} values other than the commonest"),
    ):
        table = table.noted(*table.dropping(drop, kind, reason))
    keep = ~(empty | constant | rare)
    return table.keep_columns(keep), ranges[keep]


def keep_top(table: Table, variances: Floats, count: int) -> Table:
    if count >= len(variances):
        return table
    keep = np.zeros(len(variances), bool)
    keep[np.argsort(-variances, kind="stable")[:count]] = True
    message = f"kept the {count:,} columns of largest variance, leaving out"
    return table.keep_columns(keep).noted(inform("top_columns", message, table.names_of(~keep)))


def _is_rare(values: Floats, needed: int, workers: Workers) -> Mask:
    """A few rows clear most columns, since a count off the mode only grows with more rows."""
    rare = np.ones(values.shape[1], bool)
    for rows in (values[spaced(len(values), 4 * needed)], values[spaced(len(values), 400 * needed)], values):
        rare[rare] = by_columns(off_mode, rows, workers, np.flatnonzero(rare)) < needed
    return rare

"""A series' calendar: its closed and stale rows, its window, and which of its gaps are only holidays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import Note, counted, inform
from ipod_cli.data.table.labelled import Table
from ipod_cli.options.data import InputOptions

_HOLIDAY_DAYS, _HOLIDAY_ROWS = np.timedelta64(17, "D"), 10
"""Two weeks, from the Friday before to the Monday after. Rows without dates are taken for trading days."""
_NEW_ROWS = 5
"""A nightly job warns of a lasting change for a week, in case some nights are skipped."""
_STALE_CHANCE = 1e-4


@dataclass(frozen=True)
class Calendar:
    """Judges runs of rows, each from its start to before its stop."""

    n: int
    dates: NDArray[np.datetime64] | None
    is_series: bool
    is_nightly: bool

    @classmethod
    def of(cls, table: Table, options: InputOptions) -> Self:
        rows = table.rows
        is_series = rows.subject is None and (options.is_series or rows.dates is not None)
        return cls(len(table.values), rows.dates, is_series, options.forecast)

    def outlasts_holiday(self, starts: Indices, stops: Indices | int) -> Mask:
        if not self.is_series:
            return stops > starts
        if self.dates is None:
            return stops - starts > _HOLIDAY_ROWS
        return self.dates[np.maximum(stops - 1, 0)] - self.dates[(starts - 1).clip(0)] > _HOLIDAY_DAYS

    def is_recent(self, starts: Indices) -> Mask:
        """Whether a run from there to the end could have been a holiday until lately."""
        return ~self.outlasts_holiday(starts, self.n - _NEW_ROWS)

    def needs_a_look(self, starts: Indices, stops: Indices) -> Mask:
        """Gaps that are no holiday. A forecast is made every night, so there they must also be new."""
        is_new = (stops == self.n) & self.is_recent(starts)
        return self.outlasts_holiday(starts, stops) & (is_new | (not self.is_nightly))


def is_one_series(table: Table, covariates: Table | None) -> bool:
    """Whether the rows are already in their order, which a subject or a time column would change."""
    return (covariates or table).rows.subject is None and not table.rows.times


def without_stale_cells(table: Table, names: list[str], are_levels: bool) -> tuple[Table, Mask]:
    """Make gaps where most of these columns repeat the row before, far beyond chance. Also returns the rows.

    Returns repeat a price where they are 0. By chance, a row's count of such cells is about Poisson.
    """
    values = table.select(names).values
    cells = np.count_nonzero(~np.isnan(values), axis=1)
    rows, flat = np.flatnonzero(cells), np.zeros(values.shape, bool)
    if are_levels:
        flat[rows[1:]] = values[rows[1:]] == values[rows[:-1]]
    elif (values < 0).any() or not (values > 0).any():  # Amounts, unlike returns, can truly be 0 together.
        flat = values == 0
    counts = flat.sum(axis=1)
    is_mostly_flat = 2 * counts > cells
    others = ~is_mostly_flat & (cells > 0)
    expected = np.sum((flat[others].sum(axis=0) + 0.1) / (others.sum() + 2))
    # A table that rests in most of its rows, as policy rates do, is not stale in any.
    can_be_stale = is_mostly_flat.sum() <= max(others.sum(), _NEW_ROWS)
    is_stale = is_mostly_flat & (gammainc(counts, expected) < _STALE_CHANCE) & can_be_stale
    if not is_stale.any():
        return table, is_stale
    rows, columns = np.nonzero(flat & is_stale[:, None])
    blanked = table.values.copy(order="K")
    blanked[rows, positions_of(names, table.names)[columns]] = np.nan
    return replace(table, values=blanked), is_stale


def open_rows(values: Floats) -> Indices:
    return np.flatnonzero(~np.isnan(values).all(axis=1))


def in_window(table: Table, names: list[str], options: InputOptions) -> Table:
    """The rows on which any of these columns traded, from the first that --last needs."""
    rows, is_stale = np.arange(len(table.values)), np.zeros(len(table.values), bool)
    if options.is_series and options.missing != "error":
        if not options.keep_flat:
            table, is_stale = without_stale_cells(table, names, options.differences > 0)
        rows = open_rows(table.select(names).values)
    notes, count = [], len(rows) - options.differences
    if options.last and options.last < count:
        notes.append(inform("last_rows", f"kept the last {options.last:,} of {count:,} rows"))
        rows = rows[count - options.last :]
    later = np.arange(rows[0] if len(rows) else 0, len(is_stale))
    if len(closed := np.setdiff1d(later[~is_stale[later]], rows)):
        message = f"left out {counted(len(closed), 'row')} with no values"
        notes.append(inform("empty_rows", message, table.rows.describe(closed)))
    if len(stale := later[is_stale[later]][::-1]):
        message = f"read as gaps the unchanged prices of {counted(len(stale), 'stale row')}"
        note = inform("stale_rows", f"{message} (--keep-flat keeps them)", table.rows.describe(stale))
        notes.append(note.warning_if(is_stale[-1]))
    return (table if len(rows) == len(is_stale) else table.take_rows(rows)).noted(*notes)


def ended_before(window: Table, whole: Table, margin: int) -> set[str]:
    """The columns that vary in the whole table, but not past the window's first `margin` rows."""

    def varies(values: Floats) -> Mask:
        return np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)

    return set(whole.names_of(varies(whole.values) & ~varies(window.values[margin:])))


def excusing(notes: tuple[Note, ...], ended: set[str]) -> tuple[Note, ...]:
    """A column that is left out because its values lie before the window needs no warning."""
    kinds = "empty_columns", "constant_columns", "rare_columns"
    return tuple(
        note.warning_if(not ended.issuperset(note.items)) if note.kind in kinds else note for note in notes
    )

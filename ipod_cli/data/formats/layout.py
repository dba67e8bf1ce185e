"""Find the tables in a grid, among titles, comments, empty rows and footers, and the names above each."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.frame import LABELS, VARIABLES, known
from ipod_cli.data.formats.grid import Grid
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_COMPARED_ROWS = 200


@dataclass(frozen=True, eq=False)
class Region:
    """The rows of a grid that make one table."""

    header: list[int]
    """Its rows of words. A header of numbers is still the first row of `body`."""
    body: Indices


def find_tables(grid: Grid) -> list[Region]:
    """Top to bottom. Scraps of one or two rows count only where there is nothing larger."""
    if not grid.extents.any():
        return []
    rows = _RowKinds(grid)
    if not rows.data.any():
        full = np.flatnonzero(grid.extents > 0)
        full = full[np.argmax(grid.lengths[full] >= rows.width) :]
        return [Region([int(full[0])], full[1:])]
    data = np.flatnonzero(rows.data)
    breaks = [i + 1 for i in np.flatnonzero(np.diff(data) > 1) if rows.separate(data[i], data[i + 1])]
    runs = [data[start:stop] for start, stop in pairwise([0, *breaks, len(data)])]
    runs = [run for run in runs if len(run) > 2] or [max(runs, key=lambda run: grid.extents[run].sum())]
    regions: list[Region] = []
    for run, ceiling in zip(runs, [*(run[0] for run in runs[1:]), len(grid.lengths)], strict=True):
        regions.append(rows.region(run, regions[-1].body[-1] + 1 if regions else 0, ceiling))
    return regions


class _RowKinds:
    """What each row of a grid looks like."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        numeric_rows = grid.is_number.any(axis=1)
        numeric = grid.is_number.sum(axis=0) >= grid.is_word[numeric_rows].sum(axis=0).clip(1)
        numbers, words = grid.is_number[:, numeric].sum(axis=1), grid.is_word[:, numeric].sum(axis=1)
        self.blank = grid.extents == 0
        self.width = int(np.median(grid.extents[numeric_rows if numeric_rows.any() else ~self.blank]))
        hashed = grid.starts_with("#") & grid.is_word[:, 0]
        data = (numbers > 0) & (numbers >= words) & ~(hashed & (grid.lengths < self.width))
        self.data = data & ~self._details()
        self.comment = hashed & ~self.data
        # Where there are several columns, a word in the first says nothing: it may be the row's label.
        self.wordy = grid.is_word[:, min(1, self.width - 1) :].any(axis=1) & ~self.data
        self.lone = (grid.extents == 1) & ~self.data
        self.counted = grid.starts_with(r"[-+.]?\d")
        spelt_out = grid.is_filled[:, 1:].any(axis=1)
        self.gaps_only = ~self.wordy & ~self.blank & ~self.data & (self.counted | spelt_out)

    def _details(self) -> Mask:
        """Lines such as `Version,2` above and below a wider table, and stray cells further down."""
        grid, position = self.grid, np.arange(len(self.blank))
        if self.width <= 2:
            return np.zeros_like(self.blank)
        broad = np.flatnonzero(grid.extents >= max(3, self.width - 1))
        above = (position < broad[0]) & (grid.is_word[:, 0] | (grid.lengths < self.width))
        below = (self.blank & (position > broad[-1])).cumsum() > 0
        last = position[grid.is_filled.sum(axis=1) > 1].max(initial=0)
        strays = (self.blank & (position > last)).cumsum() > 0
        return strays | (grid.extents <= 2) & (above | (below & grid.is_word[:, 0]))

    def separate(self, upper: int, lower: int) -> bool:
        """Whether two successive rows of data belong to different tables."""
        between = np.arange(upper + 1, lower)
        between = between[~self.comment[between]]
        signs = sum(kind[between].any() for kind in (self.blank, self.lone & ~self.counted, self.wordy))
        wider_header = self.wordy[between] & (self.grid.extents[between] > self.grid.lengths[upper])
        return bool(signs > 1 or (wider_header.any() and self.grid.lengths[lower] > self.grid.lengths[upper]))

    def region(self, run: Indices, floor: int, ceiling: int) -> Region:
        """Extend a run of data rows, within floor ≤ row < ceiling, to a whole table."""
        grid, width = self.grid, int(np.median(self.grid.extents[run]))
        header = self._header(run[0], floor, width)
        first, last = header[-1] + 1 if header else run[0], run[-1]
        # What looks like a damaged or empty row stays in, to be reported rather than taken for a footer.
        while last + 1 < ceiling and not self.comment[last + 1]:
            if not (self.gaps_only[last + 1] or (self.wordy[last + 1] and grid.extents[last + 1] == width)):
                break
            last += 1
        body = np.arange(first, last + 1)
        title = self.lone[body] & (body < run[0]) & (grid.lengths[body] < width)
        body = body[~(self.blank[body] | self.comment[body] | title)]
        if header:
            names = [grid.row(row) for row in header]
            body = np.setdiff1d(body, [row for row in body[self.wordy[body]] if grid.row(row) in names])
        return Region(header, body)

    def _header(self, start: int, floor: int, width: int) -> list[int]:
        """The nearest rows of words above row `start` that span the table."""
        grid = self.grid

        def spans(row: int) -> bool:
            reach = grid.extents[row] if grid.is_filled[row, 0] else grid.lengths[row]
            return bool(self.wordy[row] and 2 * reach > width)

        def fits(row: int, length: int) -> bool:
            return bool(abs(grid.lengths[row] - length) <= 1)

        lowest = start - 1
        while lowest >= floor and (not spans(lowest) or (self.comment[lowest] and not fits(lowest, width))):
            if self.data[lowest]:
                return []
            lowest -= 1
        if lowest < floor:
            return []
        top = lowest
        while top > floor and grid.lengths[top - 1] == grid.lengths[lowest] and not self.comment[top - 1]:
            # A group's name may stand over its first column alone.
            if not (spans(top - 1) or (self.wordy[top - 1] and grid.extents[top - 1] > 2)):
                break
            top -= 1
        header = list(range(top, lowest + 1))
        # Under several header rows, pandas gives the index's name a row of its own.
        if len(header) > 1 and self.lone[lowest + 1] and not self.counted[lowest + 1]:
            header.append(lowest + 1)
        return [row for row in header if row == top or not self._is_dated(row)]

    def _is_dated(self, row: int) -> bool:
        return bool(self.counted[row] and self.counted[self.data].all())


def settle_header(grid: Grid, region: Region, options: InputOptions) -> Region:
    """Obey --header and --no-header, and decide whether a first row of numbers holds names."""
    if options.header is False:
        rows = np.array([*region.header, *region.body], int)
        return Region([], rows[grid.lengths[rows] >= grid.lengths[rows[-1]]] if region.header else rows)
    if not region.header and (options.header or _starts_with_names(grid, region.body, options)):
        return Region([int(region.body[0])], region.body[1:])
    return region


def join_names(grid: Grid, header: list[int], length: int) -> list[str]:
    """Names for rows of `length` cells. An empty cell in an upper row continues the group on its left."""
    rows = [grid.row(row) for row in header]
    if rows[0][0] == "#" and len(rows[0]) > length:  # numpy.savetxt comments its header out.
        rows[0] = rows[0][1:]
    rows[0][0] = rows[0][0].removeprefix("# ")
    # Under its codes, a survey has the questions and their import keys.
    if len(rows) == 1 or known([cell for row in rows for cell in row], "survey").any():
        return rows[0]
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    corner = next((row[0] for row in reversed(rows) if row[0]), "")
    only_labels = not any(rows[-1][1:])
    *upper, lowest = rows[:-1] if only_labels else rows
    levels = [*(_continued(row) for row in upper), lowest]
    names = [" ".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
    names = [name if any(cells) else "" for name, *cells in zip(names, *rows, strict=True)]
    if known(lowest[:1], *VARIABLES).any():  # Its known headings must stay known.
        names = np.where(known(lowest, *VARIABLES, "annotation"), lowest, names).tolist()
    return [corner if only_labels else names[0], *names[1:]]


def _continued(row: list[str]) -> list[str]:
    left = ""
    return [left := cell or left for cell in row]


def _starts_with_names(grid: Grid, body: Indices, options: InputOptions) -> bool:
    first, rest = body[0], body[1 : _COMPARED_ROWS + 1]
    if not len(rest):
        return False
    numeric = grid.is_number[rest].any(axis=0)
    if _corner_is_heading(grid, first, rest):
        return True
    if options.covariance and numeric.sum() == len(body) - 1:
        return True
    numeric &= grid.is_number[first]
    row, others = grid.numbers[first, numeric], grid.numbers[rest][:, numeric]
    if not (len(row) and np.isfinite(row).all()):
        return False
    with np.errstate(all="ignore"):
        low, high = np.nanmin(others, axis=0), np.nanmax(others, axis=0)
        outlying = np.mean((row < 2 * low - high) | (row > 2 * high - low)) > 0.5
        distinct = len(np.unique(row)) > 0.8 * len(row)
        whole = (row == row.round()).all()
        if distinct and (_oddly_whole(row, others) or _oddly_ordered(row, others) or (whole and outlying)):
            return True
    if len(rest) < 5 or not (outlying or (whole and distinct)):
        return False
    raise InputError(f"line {grid.lines[first]} could hold names or data: give --header or --no-header")


def _corner_is_heading(grid: Grid, first: int, rest: Indices) -> bool:
    """Whether the top left cell is a heading over the row labels, rather than one of them."""
    corner = grid.row(first)[0]
    if not corner:
        return bool(grid.is_word[rest, 0].all() or (np.diff(grid.numbers[rest, 0]) == 1).all())
    over_dates = grid.starts_with(r"\d+[-/. ]\w+[-/. ]\d")[rest].all() and not any(map(str.isdigit, corner))
    return bool(known([corner], *LABELS)[0] or over_dates)


def _oddly_whole(row: Floats, others: Floats) -> bool:
    """Whether so many whole numbers would come by chance in fewer than one row in a thousand."""
    count, whole = len(row), int(np.count_nonzero(row == row.round()))
    rate = (np.count_nonzero(others == others.round()) + 0.5) / (np.count_nonzero(~np.isnan(others)) + 1)
    log_ways = math.lgamma(count + 1) - math.lgamma(whole + 1) - math.lgamma(count - whole + 1)
    return 2 * whole > count and log_ways + whole * math.log(rate) < math.log(1e-3)


def _oddly_ordered(row: Floats, others: Floats) -> bool:
    """Whether the row runs like years or wavelengths, in a way that chance and the other rows do not."""
    steps, other_steps = np.diff(row), np.diff(others, axis=1)
    if len(row) >= 5 and np.allclose(steps, steps[0]):
        return not np.isclose(other_steps, steps[0]).all(axis=1).any()
    directed = len(row) >= 10 and abs(np.sign(steps).sum()) == len(steps)
    return directed and bool(np.mean(np.sign(other_steps) == np.sign(steps[0])) < 0.7)

"""The names of a table's columns."""

import math

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.formats.frame import is_label_name
from ipod_cli.data.formats.grid import Grid
from ipod_cli.data.formats.layout import Region
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_COMPARED_ROWS = 200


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
    if len(rows) == 1:
        return rows[0]
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    corner = next((row[0] for row in reversed(rows) if row[0]), "")
    only_labels = not any(rows[-1][1:])
    *upper, lowest = rows[:-1] if only_labels else rows
    levels = [*(_continued(row) for row in upper), lowest]
    names = [" ".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
    names = [name if any(cells) else "" for name, *cells in zip(names, *rows, strict=True)]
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
    row, others = grid.numbers[first, numeric], grid.numbers[np.ix_(rest, numeric)]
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
    return is_label_name(corner) or bool(over_dates)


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

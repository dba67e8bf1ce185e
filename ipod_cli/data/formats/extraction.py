"""Cut one table out of a grid."""

import re
from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Indices
from ipod_cli.data.formats.cells import holds_identifiers, matches
from ipod_cli.data.formats.frame import CODES, LABELS, Frame, known, possible_keys
from ipod_cli.data.formats.grid import Grid
from ipod_cli.data.formats.layout import Region, find_tables, join_names, settle_header
from ipod_cli.data.names import matching
from ipod_cli.data.notes import Note, counted, inform
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_GEO_MARK = "!series_matrix_table_"
_MISSING_CODE = re.compile(r"(?<![\w.])-?99+(?:\.[09]+)?(?![\w%]|\.\d)")


def extract_table(grids: list[Grid], options: InputOptions) -> tuple[Frame, Indices]:
    """The table that the options ask for, and the rows of its grid that hold the observations."""
    if isinstance(number := options.table or 1, str):
        raise InputError(f"--table {number} names a table, but those of a text file have only numbers")
    if grids and number == 1 and _is_gct(grids[0]):
        return _extract_gct(grids[0], options)
    if grids and number == 1 and grids[0].starts_with(f"{_GEO_MARK}begin").any():
        return _extract_geo(grids[0], options)
    found = [(grid, region, tables) for grid in grids for tables in [find_tables(grid)] for region in tables]
    found = [table for table in found if table[0].is_number[table[1].body].any()] or found
    if not found:
        raise InputError("the file is empty")
    if number > len(found):
        raise InputError(f"--table {number} is past the end: the file holds {counted(len(found), 'table')}")
    grid, region, neighbours = found[number - 1]
    taken = [row for table in neighbours for row in (table.header, table.body)]
    prose = np.setdiff1d(np.flatnonzero(grid.extents), np.concatenate(taken).astype(int))
    region = settle_header(grid, region, options)
    body, codes = _split_off_codes(grid, region.body)
    frame = _columns(grid, Region(region.header, body), options)
    notes = [*_describe_choice(grid, body, number, len(found)), *_describe_prose(grid, prose), *frame.notes]
    if matches(grid.cells, r"^[-+−]?[$€£¥]\s*-?[\d.,]+$|^[-+−]?[\d.,]+\s*[%$€£¥]$").any():
        notes.append(inform("number_format", "currency signs are ignored, and 5% is read as 0.05"))
    if grid.notation.decimal == ",":
        notes.append(inform("decimal_comma", "numbers are read with a decimal comma"))
    return replace(
        frame, missing_codes=_declared_codes(grid, prose), annotations=codes, notes=tuple(notes)
    ), body


def _is_gct(grid: Grid) -> bool:
    """Whether it starts with that format's version, then the table's shape."""
    if len(grid.lengths) < 3 or grid.row(0)[:1] not in (["#1.2"], ["#1.3"]):
        return False
    return grid.extents[1] in (2, 4) and all(map(str.isdecimal, grid.row(1)[: grid.extents[1]]))


def _extract_gct(grid: Grid, options: InputOptions) -> tuple[Frame, Indices]:
    shape = [int(cell) for cell in grid.row(1)[: grid.extents[1]]]
    variables, samples, described, detailed = shape if len(shape) == 4 else (*shape, 1, 0)
    details, body = np.split(3 + np.flatnonzero(grid.extents[3:]), [detailed])
    frame = _columns(grid, Region([2], body), options, text_columns=1 + described)
    annotations = {cells[0]: cells for cells in map(grid.row, details.tolist())}
    return replace(frame, label_column=0, declared_shape=(variables, samples), annotations=annotations), body


def _extract_geo(grid: Grid, options: InputOptions) -> tuple[Frame, Indices]:
    """A series matrix marks its table. Lines above it describe the samples, in cells like `group: a`."""
    header, ends = grid.starts_with(f"{_GEO_MARK}begin").argmax() + 1, grid.starts_with(f"{_GEO_MARK}end")
    if not ends.any():
        raise InputError(f"there is no line {_GEO_MARK}end: the file may be cut off")
    body = np.arange(header + 1, ends.argmax())
    frame = _columns(grid, Region([int(header)], body), options, text_columns=1)
    annotations: dict[str, list[str]] = {}
    for row in np.flatnonzero(grid.starts_with("!Sample_characteristics")).tolist():
        for column, cell in enumerate(grid.row(row)[: len(frame.names)]):
            if (parts := cell.partition(": "))[1]:
                annotations.setdefault(parts[0], [""] * len(frame.names))[column] = parts[2]
    return replace(frame, label_column=0, annotations=annotations), body


def _columns(grid: Grid, region: Region, options: InputOptions, text_columns: int = 0) -> Frame:
    if not len(body := region.body):
        raise InputError("the table has names but no rows")
    names, unnamed_labels = _align_names(grid, region, options)
    is_text = np.any(grid.is_word[body, : len(names)], axis=0)
    is_text[0] |= holds_identifiers(grid.column(body, 0))
    is_text[:text_columns] = True
    is_text |= matching(names, options.categorical)
    doubted = bool(grid.notation.doubtful) and matches(grid.cells, grid.notation.doubtful).any()
    strays = {}
    for column in np.flatnonzero(is_text | doubted)[text_columns:].tolist():
        cells, name = grid.column(body, column), names[column] or str(column + 1)
        values, words = grid.numbers[body, column], grid.is_word[body, column]
        if sentence := grid.notation.stray(cells, values, words, name, grid.lines[body]):
            strays[column], is_text[column] = sentence, True
    keys = possible_keys(names, options) & ~is_text
    notes = []
    if not region.header:
        notes.append(inform("no_header", "there is no header, so the columns are named V1, V2, …"))
    if len(region.header) > 1:
        notes.append(inform("joined_header", f"the names come from a header of {len(region.header)} rows"))
    return Frame(
        names=names,
        values=grid.numbers[np.ix_(body, np.flatnonzero(~is_text))],
        text={column: grid.column(body, column) for column in np.flatnonzero(is_text).tolist()},
        written={column: grid.column(body, column) for column in np.flatnonzero(keys).tolist()},
        strays=strays,
        label_column=0 if unnamed_labels else None,
        notes=tuple(notes),
    )


def _align_names(grid: Grid, region: Region, options: InputOptions) -> tuple[list[str], bool]:
    """A name for every column, and whether the header leaves out a first column of labels, as R's does."""
    lengths, extents = grid.lengths[region.body], grid.extents[region.body]
    length = int(np.bincount(lengths).argmax())
    used = int(extents[lengths == length].max())
    if region.header:
        names = join_names(grid, region.header, length)
        where = f"the header on line {grid.lines[region.header[0]]}"
    else:
        names, where = [f"V{column + 1}" for column in range(used)], "the other rows"
    named = max((column + 1 for column, name in enumerate(names) if name), default=0)
    short = named == used - 1 and bool(names[0]) and _skips_labels(grid, region, names, length, options)
    names = ["", *names[:named]] if short else names[: max(named, used)]
    wrong = (lengths < min(len(names), length)) | (extents > len(names)) | (named > length)
    if len(names) > grid.numbers.shape[1] and not wrong.any():
        raise InputError("the table has too few rows to be told from the lines around it")
    if wrong.any():
        row = region.body[wrong.argmax()]
        hint = "the file may be cut off" if row == region.body[-1] else "check its separators and quotes"
        raise InputError(
            f"line {grid.lines[row]} has {counted(grid.lengths[row], 'field')} between {grid.delimiter!r}, "
            f"against {len(names):,} in {where}: {hint}, or give --delimiter"
        )
    return names, short


def _skips_labels(grid: Grid, region: Region, names: list[str], length: int, options: InputOptions) -> bool:
    """Given one name too few, whether it is the first column's that is absent."""
    if options.row_labels is not None:
        return options.row_labels
    first = grid.numbers[region.body, 0]
    if len(names) < length:
        return bool(np.all(np.isnan(first) | (first == first.round())))
    if grid.is_word[region.body, 0].all() and not known(names[:1], *LABELS)[0]:
        raise InputError(
            "the last column has no name, so the names may each stand one column too far left: "
            "give --row-labels if they do, or name that column"
        )
    return False


def _split_off_codes(grid: Grid, body: Indices) -> tuple[Indices, dict[str, list[str]]]:
    """FRED-MD puts a row of transformation codes under its header, and FRED-QD a row of flags above that."""
    is_codes = grid.starts_with(r"(?i)(transform|tcode)s?:?$")[body[:2]]
    if not is_codes.any():
        return body, {}
    row = int(is_codes.argmax())
    if row and not grid.starts_with("(?i)factors")[body[0]]:
        return body, {}
    return body[row + 1 :], {CODES: grid.row(body[row])}


def _declared_codes(grid: Grid, prose: Indices) -> tuple[float, ...]:
    """The codes in a line such as "Missing data are indicated by -99.99 or -999"."""
    lines = [" ".join(grid.row(row)) for row in prose]
    codes = {
        float(code) for line in lines if "missing" in line.lower() for code in _MISSING_CODE.findall(line)
    }
    return tuple(sorted(codes))


def _describe_choice(grid: Grid, body: Indices, number: int, count: int) -> list[Note]:
    where = f"lines {grid.lines[body[0]]:,} to {grid.lines[body[-1]]:,}"
    message = f"read table {number} of {count} ({where}); --table N picks another"
    return [inform("several_tables", message)] if count > 1 else []


def _describe_prose(grid: Grid, prose: Indices) -> list[Note]:
    lines = [str(line) for line in grid.lines[prose]]
    return [inform("skipped_lines", "skipped the lines outside the table", lines)] if lines else []

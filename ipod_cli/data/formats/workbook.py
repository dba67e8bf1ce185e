"""The visible sheets of an Excel or OpenDocument workbook."""

import io
import re
from itertools import product
from string import ascii_uppercase
from zipfile import ZipFile, is_zipfile

from ipod_cli.data.formats.cells import Notation
from ipod_cli.data.formats.choice import chosen
from ipod_cli.data.formats.content import Content, damage_reported
from ipod_cli.data.formats.grid import Grid
from ipod_cli.options.data import InputOptions

_CORNER = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_BYTES_PER_CELL = 16  # No cell of a sheet's XML is shorter.


def read_worksheets(content: Content, options: InputOptions) -> list[Grid]:
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    with damage_reported("workbook or archive of several files"):
        packed, lines = _closed_up(content.read())
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(packed))
        shown = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
        if isinstance(options.table, str):
            shown = [chosen(shown, options)[0]]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in shown]
    grids = []
    for sheet in sheets:
        typed, top = sheet.to_python(preserve_errors=True), sheet.start[0] + 1 if sheet.start else 1
        cells = [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in typed]
        notation = Notation.of_typed((cell for row in cells for cell in row), options)
        rows = ((lines.get(line, line), [*map(notation.spell, row)]) for line, row in enumerate(cells, top))
        grids.append(Grid.of(rows, options, notation=notation))
    return grids


def _closed_up(packed: bytes) -> tuple[bytes, dict[int, int]]:
    """Move the far cells of an xlsx file next to the others, since calamine fills the box around them all.

    Also gives the line that each moved row came from.
    """
    if not is_zipfile(io.BytesIO(packed)):
        return packed, {}
    with ZipFile(io.BytesIO(packed)) as archive:
        sheets = [name for name in archive.namelist() if re.search(r"worksheets/[^/]+$", name)]
        if not any(_is_mostly_empty(archive, name) for name in sheets):
            return packed, {}
        parts = {name: archive.read(name) for name in archive.namelist()}
    rows = sorted({int(row) for name in sheets for row in re.findall(rb'row r="(\d+)"', parts[name])})
    # One empty row stays for each run of them, as it may end a table.
    lines = dict(enumerate(sorted({*rows, *(row - 1 for row in rows)} - {0}), 1))
    moved = {b"%d" % old: b"%d" % new for new, old in lines.items()}
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, _renumbered(part, moved) if name in sheets else part)
    return buffer.getvalue(), lines


def _is_mostly_empty(archive: ZipFile, sheet: str) -> bool:
    with archive.open(sheet) as stream:
        corner = _CORNER.search(stream.read(4096))
    if not corner:
        return False
    columns = sum(26**place * (letter - ord("@")) for place, letter in enumerate(reversed(corner[1])))
    return columns * int(corner[2]) * _BYTES_PER_CELL > 2 * archive.getinfo(sheet).file_size


def _renumbered(sheet: bytes, rows: dict[bytes, bytes]) -> bytes:
    """With these new numbers for its rows, and without the columns that hold no cell."""
    pieces = re.split(rb' r="([A-Z]*)(\d+)"', sheet)
    used = sorted({b"", *pieces[1::3]}, key=lambda column: (len(column), column))
    letters = ("".join(word) for size in range(4) for word in product(ascii_uppercase, repeat=size))
    columns = {old: f' r="{new}'.encode() for old, new in zip(used, letters, strict=False)}
    pieces[1::3] = [columns[column] for column in pieces[1::3]]
    pieces[2::3] = [rows.get(row, row) + b'"' for row in pieces[2::3]]
    return b"".join(pieces)

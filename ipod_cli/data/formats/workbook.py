"""Excel and OpenDocument workbooks. The tables are counted through the sheets."""

from datetime import datetime, time

from python_calamine import CalamineError, CalamineWorkbook

from ipod_cli.data.formats.content import Content, damage_reported
from ipod_cli.data.formats.extraction import extract_table
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.formats.grid import Grid
from ipod_cli.options.data import InputOptions


def read_workbook(content: Content, options: InputOptions) -> Frame:
    with damage_reported("workbook or archive of several files", CalamineError), content.open() as stream:
        workbook = CalamineWorkbook.from_filelike(stream)
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    grids = []
    for sheet in sheets:
        top = sheet.start[0] + 1 if sheet.start else 1
        rows = ([_spell(cell, options) for cell in row] for row in sheet.to_python())
        grids.append(Grid.of(enumerate(rows, top), options))
    return extract_table(grids, options)[0]


def _spell(cell: object, options: InputOptions) -> str:
    """Write a cell as a text file would have it, so that both go through the same search."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", options.decimal or ".")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)

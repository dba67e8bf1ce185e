"""The loose cells of a text file or a worksheet, before anything is known about their layout."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.cells import Notation, matches
from ipod_cli.data.formats.content import Content, damage_reported, require_room
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import blocks

GRID_BYTES_PER_CELL = 64
_BATCH = 100_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of any length. The two-dimensional arrays are padded to the longest with empty cells."""

    cells: pa.Array
    """Trimmed, row after row."""
    lengths: Indices
    lines: Indices
    """The line of the file on which each row starts, from 1."""
    notation: Notation
    numbers: Floats
    is_word: Mask
    is_filled: Mask
    """True for numbers, words, and gaps that are spelt out."""

    @classmethod
    def of(cls, rows: Iterable[tuple[int, list[str]]], options: InputOptions, delimiter: str = ",") -> Self:
        """`rows` yields each row's line number and cells."""
        lines, lengths, batches = [], [], []
        batch: list[str] = []
        for line, row in rows:
            lines.append(line)
            lengths.append(len(row))
            batch += row
            if len(batch) > _BATCH:
                batches.append(_trimmed(batch))
                batch = []
        cells = pa.concat_arrays([*batches, _trimmed(batch)])
        shape = len(lengths), max([1, *lengths])
        require_room(*shape, GRID_BYTES_PER_CELL // 2)
        notation = Notation.of(cells, options, delimiter)
        values, words = np.empty(len(cells)), np.empty(len(cells), bool)
        for part in blocks(len(cells), _BATCH):
            values[part], words[part] = notation.parse(cells[part])
        present = np.arange(shape[1]) < np.array(lengths, int)[:, None]
        numbers, is_word, is_filled = np.full(shape, np.nan), np.zeros(shape, bool), np.zeros(shape, bool)
        numbers[present], is_word[present] = values, words
        is_filled[present] = pc.binary_length(cells).to_numpy() > 0
        return cls(cells, np.array(lengths, int), np.array(lines, int), notation, numbers, is_word, is_filled)

    @cached_property
    def is_number(self) -> Mask:
        return ~np.isnan(self.numbers)

    @cached_property
    def extents(self) -> Indices:
        """Each row's length without its trailing empty cells."""
        last = self.is_filled.shape[1] - self.is_filled[:, ::-1].argmax(axis=1)
        return np.where(self.is_filled.any(axis=1), last, 0)

    @cached_property
    def _starts(self) -> Indices:
        return self.lengths.cumsum() - self.lengths

    def row(self, row: int) -> list[str]:
        return self.cells.slice(self._starts[row], self.lengths[row]).to_pylist()

    def column(self, rows: Indices, column: int) -> pa.Array:
        """Null where a cell is empty."""
        return self.cells.take(pa.array(self._starts[rows] + column, mask=~self.is_filled[rows, column]))

    def starts_with(self, pattern: str) -> Mask:
        """For each row, whether its first cell starts with this regular expression."""
        return matches(self.column(np.arange(len(self.lengths)), 0), f"^({pattern})")


def _trimmed(cells: list[str]) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))


def read_worksheets(content: Content, options: InputOptions) -> list[Grid]:
    """Of an Excel or OpenDocument workbook."""
    from python_calamine import CalamineWorkbook

    with damage_reported("workbook or archive of several files"), content.open() as stream:
        workbook = CalamineWorkbook.from_filelike(stream)
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    grids = []
    for sheet in sheets:
        top = sheet.start[0] + 1 if sheet.start else 1
        rows = ([_spell(cell, options) for cell in row] for row in sheet.to_python())
        grids.append(Grid.of(enumerate(rows, top), options))
    return grids


def _spell(cell: object, options: InputOptions) -> str:
    """Write a cell as a text file would have it, so that both go through the same search."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", options.decimal or ".")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)

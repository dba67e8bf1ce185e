"""The loose cells of a text file or a worksheet, before anything is known about their layout."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.cells import Notation, matches
from ipod_cli.data.formats.content import require_room
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import blocks

GRID_BYTES_PER_CELL = 64
_BATCH = 100_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of any length. The two-dimensional arrays are as wide as a table among them can be."""

    cells: pa.Array
    """Trimmed, row after row."""
    lengths: Indices
    extents: Indices
    """Each row's length without its trailing empty cells."""
    lines: Indices
    """The line of the file on which each row starts, from 1."""
    delimiter: str
    notation: Notation
    numbers: Floats
    is_word: Mask
    is_filled: Mask
    """True for numbers, words, and gaps that are spelt out."""

    @classmethod
    def of(
        cls,
        rows: Iterable[tuple[int, list[str]]],
        options: InputOptions,
        delimiter: str = "",
        notation: Notation | None = None,
    ) -> Self:
        """`rows` yields each row's line number and cells."""
        starts, counts, batches = [], [], []
        batch: list[str] = []
        for line, row in rows:
            starts.append(line)
            counts.append(len(row))
            batch += row
            if len(batch) > _BATCH:
                batches.append(_trimmed(batch))
                batch = []
        cells = pa.concat_arrays([*batches, _trimmed(batch)])
        notation = notation or Notation.of(cells, options, delimiter)
        values, words = np.empty(len(cells)), np.empty(len(cells), bool)
        for part in blocks(len(cells), _BATCH):
            values[part], words[part] = notation.parse(cells[part])
        lengths, filled = np.array(counts, int), pc.binary_length(cells).to_numpy() > 0
        width = _widest_table(lengths, _extents(~np.isnan(values), lengths) > 0)
        require_room(len(lengths), width, GRID_BYTES_PER_CELL // 2)
        present = np.arange(width) < lengths[:, None]
        kept = np.ones(len(cells), bool)  # False where a row overhangs the table.
        for end, length in zip(lengths.cumsum()[lengths > width], lengths[lengths > width], strict=True):
            kept[end - length + width : end] = False
        numbers, (is_word, is_filled) = np.full(present.shape, np.nan), np.zeros((2, *present.shape), bool)
        numbers[present], is_word[present], is_filled[present] = values[kept], words[kept], filled[kept]
        extents, lines = _extents(filled, lengths), np.array(starts, int)
        return cls(cells, lengths, extents, lines, delimiter, notation, numbers, is_word, is_filled)

    @cached_property
    def is_number(self) -> Mask:
        return ~np.isnan(self.numbers)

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


def _extents(marked: Mask, lengths: Indices) -> Indices:
    """How far into each row its last marked cell lies, from 1."""
    ends, reached = lengths.cumsum(), np.flatnonzero(np.r_[True, marked])
    return (reached[reached.searchsorted(ends, "right") - 1] - (ends - lengths)).clip(0)


def _widest_table(lengths: Indices, has_numbers: Mask) -> int:
    """A table takes three rows of numbers. A longer row, such as one of separators, costs only itself."""
    third = np.sort(lengths[has_numbers])[-3:].min() if has_numbers.any() else np.inf
    return int(np.clip(max(third, 2 * lengths.sum() / max(len(lengths), 1)), 1, lengths.max(initial=1)))


def _trimmed(cells: list[str]) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))

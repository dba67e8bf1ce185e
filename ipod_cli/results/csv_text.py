"""Sheets as CSV, with the shortest digits that read back as the same number.

orjson formats an array of doubles four to five times faster than pyarrow's CSV writer does.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from ipod_cli.data.names import guard
from ipod_cli.results.sheet import Columns, Sheet, holds_numbers

Text: TypeAlias = bytes | memoryview

BLOCK_CELLS = 100_000
_LONG_ROW = 100
_NEEDS_QUOTES = re.compile('[",\r\n]')


def csv_chunks(sheet: Sheet) -> Iterator[bytes]:
    yield csv_header(sheet)
    for rows in sheet.blocks(BLOCK_CELLS):
        yield csv_rows(sheet, rows)


def csv_header(sheet: Sheet) -> bytes:
    return b",".join(_text_cells(sheet.header)) + b"\n"


def csv_rows(sheet: Sheet, rows: slice) -> bytes:
    parts = [_cells(part) for part in sheet.rows(rows) if np.size(part[:1])]
    # One join over cells and separators copies the text once. Copying costs as much as formatting.
    pieces: list[Text] = [b","] * (2 * len(parts) * len(parts[0]))
    for position, cells in enumerate(parts):
        pieces[2 * position :: 2 * len(parts)] = cells
    pieces[2 * len(parts) - 1 :: 2 * len(parts)] = [b"\n"] * len(parts[0])
    return b"".join(pieces)


def _cells(part: Columns) -> Sequence[Text]:
    """The text that each row has in these columns."""
    if not holds_numbers(part):
        return _text_cells(list(part))
    numbers = np.ascontiguousarray(part)
    if numbers.ndim == 1:
        return _json(numbers)[1:-1].split(b",")
    if numbers.shape[1] < _LONG_ROW:
        return _json(numbers)[2:-2].split(b"],[")
    return [memoryview(_json(row))[1:-1] for row in numbers]


def _json(numbers: NDArray[Any]) -> bytes:
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    return text if np.isfinite(numbers).all() else text.replace(b"null", b"")


def _text_cells(names: Sequence[str]) -> list[bytes]:
    cells = list(map(guard, names))
    if _NEEDS_QUOTES.search("".join(cells)):
        cells = [
            '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells
        ]
    return list(map(str.encode, cells))

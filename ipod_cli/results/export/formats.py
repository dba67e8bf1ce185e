"""Write sheets in the format that the user chose.

CSV has the shortest digits that read back as the same number. orjson formats an array of doubles four to five
times faster than pyarrow's CSV writer does.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ipod_cli.data.names import guard
from ipod_cli.errors import InputError
from ipod_cli.options.running import Format
from ipod_cli.results.export.sheet import Columns, Sheet, holds_numbers
from ipod_cli.results.store.folder import Writer
from ipod_cli.runtime.workers import Workers

type Text = bytes | memoryview

BLOCK_CELLS = 100_000
_LONG_ROW = 100
_NEEDS_QUOTES = re.compile('[",\r\n]')
_ROW_GROUP_CELLS = 32_000_000


def sheet_files(sheets: Mapping[str, Sheet], format: Format, workers: Workers) -> dict[str, Writer]:
    """A writer for each sheet, under its name plus the format's extension."""
    write = {"csv": write_csv, "parquet": write_parquet}.get(format)
    if write is None:
        raise InputError(f"the format must be csv or parquet, not {format!r}")
    return {f"{name}.{format}": partial(write, sheet, workers=workers) for name, sheet in sheets.items()}


def write_csv(sheet: Sheet, path: Path, workers: Workers) -> None:
    with path.open("wb") as file:
        file.write(csv_header(sheet))
        _relay(sheet.blocks(BLOCK_CELLS), partial(csv_rows, sheet), file.write, workers)


def write_parquet(sheet: Sheet, path: Path, workers: Workers) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    header = list(sheet.header)
    while header[0] in header[1:]:  # A variable called "variable": Parquet's readers refuse repeated names.
        header[0] = f"_{header[0]}"

    def table(rows: slice) -> pa.Table:
        arrays = [
            pa.array(column, None if holds_numbers(column) else pa.string(), from_pandas=True)
            for column in sheet.columns(rows)
        ]
        return pa.Table.from_arrays(arrays, header)

    # Full-precision doubles neither repeat nor compress.
    settings = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    with path.open("wb") as sink, pq.ParquetWriter(sink, table(slice(0, 0)).schema, **settings) as file:
        _relay(sheet.blocks(_ROW_GROUP_CELLS), table, file.write_table, workers)


def _relay[Encoded](
    blocks: list[slice],
    encode: Callable[[slice], Encoded],
    write: Callable[[Encoded], object],
    workers: Workers,
) -> None:
    """Encode the blocks on all threads, and write them in order. The workers start them in order too."""
    written = [threading.Event() for _ in blocks]

    def pass_on(index: int) -> None:
        try:
            encoded = encode(blocks[index])
            if index:
                written[index - 1].wait()
            write(encoded)
        finally:
            written[index].set()

    workers.map(pass_on, range(len(blocks)))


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

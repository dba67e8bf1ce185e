"""Write sheets in the format that the user chose."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from ipod_cli.errors import InputError
from ipod_cli.options.output import Format
from ipod_cli.results.csv_text import BLOCK_CELLS, csv_header, csv_rows
from ipod_cli.results.folder import Writer
from ipod_cli.results.sheet import Sheet, holds_numbers
from ipod_cli.runtime.workers import Workers

_ROW_GROUP_CELLS = 32_000_000

Encoded = TypeVar("Encoded")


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


def _relay(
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

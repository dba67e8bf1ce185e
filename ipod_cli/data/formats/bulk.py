"""Parse the body of a clean text file with pyarrow, a piece on each thread."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.formats.cells import Notation
from ipod_cli.data.formats.columnar import to_matrix
from ipod_cli.data.formats.content import Content
from ipod_cli.data.formats.frame import Frame
from ipod_cli.runtime.workers import Workers

PIECE_BYTES = 1 << 21
# pyarrow pays for each column of each piece. From this width on, one long column of cells is cheaper.
WIDE = 400
_ROW_END = "\x1e"

_Piece: TypeAlias = tuple[Floats, list[pa.Array]]


@dataclass(frozen=True)
class Body:
    """The rows from byte `start` on. Each has `length` fields, and the columns of `head`."""

    content: Content
    start: int
    encoding: str
    delimiter: str
    notation: Notation
    length: int
    head: Frame


class _NotCleanError(ValueError):
    """The rows do not go on as they began."""


def read_body(body: Body, workers: Workers) -> Frame | None:
    """The head's frame with all its rows, or None if any row is not like the first ones."""
    parse = _parse_cells if body.length >= WIDE else _parse_columns
    numeric = np.array(body.head.numeric_columns, int)
    try:
        pieces = workers.map(lambda span: parse(_read(body, *span), body, numeric), _spans(body))
    except ValueError:
        return None
    text = {column: _joined([columns[i] for _, columns in pieces]) for i, column in enumerate(body.head.text)}
    values = np.empty((sum(len(numbers) for numbers, _ in pieces), len(numeric)))
    stop = len(values)
    while pieces:  # Each piece is freed as it is copied, so the matrix is never held twice.
        numbers = pieces.pop()[0]
        values[stop - len(numbers) : stop] = numbers
        stop -= len(numbers)
    return replace(body.head, values=values, text=text)


def _spans(body: Body) -> list[tuple[int, int]]:
    cuts, size = [body.start], body.content.size
    with body.content.open() as stream:
        while cuts[-1] < size:
            stream.seek(cuts[-1] + PIECE_BYTES)
            cuts.append(min(size, stream.tell() + len(stream.readline())))
    return list(pairwise(cuts))


def _read(body: Body, start: int, stop: int) -> bytes:
    with body.content.open() as stream:
        stream.seek(start)
        data = stream.read(stop - start)
    return data if body.encoding == "utf_8" else data.decode(body.encoding).encode()


def _parse_columns(data: bytes, body: Body, numeric: Indices) -> _Piece:
    types = [pa.string() if column in body.head.text else pa.float64() for column in range(body.length)]
    conversion = {"null_values": body.notation.gaps, "decimal_point": body.notation.decimal}
    table = _read_csv(data, types, csv.ParseOptions(delimiter=body.delimiter), **conversion)
    if any(surplus.null_count < len(table) for surplus in table.columns[len(body.head.names) :]):
        raise _NotCleanError
    return to_matrix(table.select(numeric.tolist())), [table[column].combine_chunks() for column in body.head.text]


def _parse_cells(data: bytes, body: Body, numeric: Indices) -> _Piece:
    """Put each cell on a line of its own, and a marker after each row to check its length by."""
    marker = f"\n{_ROW_END}\n".encode()
    lines = b"".join(line + marker for line in data.splitlines() if line)
    parsing = csv.ParseOptions(delimiter="\x1f", ignore_empty_lines=False, newlines_in_values=True)
    cells = _read_csv(lines.replace(body.delimiter.encode(), b"\n"), [pa.string()], parsing)[
        0
    ].combine_chunks()
    starts = np.arange(0, len(cells), body.length + 1)
    tail = [""] * (body.length - len(body.head.names)) + [_ROW_END]
    if any(cells.slice(start + len(body.head.names), len(tail)).to_pylist() != tail for start in starts):
        raise _NotCleanError
    numbers, words = body.notation.parse(
        pc.ascii_trim_whitespace(cells.take((starts[:, None] + numeric).ravel()))
    )
    if words.any():
        raise _NotCleanError
    text = [
        pc.replace_substring(cells.take(starts + column), "\n", body.delimiter) for column in body.head.text
    ]
    return numbers.reshape(len(starts), len(numeric)), text


def _read_csv(
    data: bytes, types: list[pa.DataType], parsing: csv.ParseOptions, **conversion: object
) -> pa.Table:
    names = [str(column) for column in range(len(types))]
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    converting = csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), **conversion)
    return csv.read_csv(pa.py_buffer(data), reading, parsing, converting)


def _joined(pieces: list[pa.Array]) -> pa.Array:
    cells = pc.utf8_trim_whitespace(pa.concat_arrays([piece.cast(pa.large_string()) for piece in pieces]))
    return pc.if_else(pc.equal(cells, ""), None, cells)

"""Parse the body of a clean text file with pyarrow, a piece on each thread."""

import io
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.formats.cells import Notation
from ipod_cli.data.formats.columnar import to_matrix
from ipod_cli.data.formats.content import Content, require_room
from ipod_cli.data.formats.frame import Frame
from ipod_cli.runtime.workers import Workers

PIECE_BYTES = 1 << 20
# pyarrow pays for each column of each piece. From this width on, one long column of cells is cheaper.
WIDE = 400
_ROW_END = "\x1e"

type _Piece = tuple[Floats, list[pa.Array]]


@dataclass(frozen=True)
class Body:
    """The rows from byte `start` to `end`. Each has `length` fields, and the columns of `head`."""

    content: Content
    start: int
    end: int
    encoding: str
    delimiter: str
    notation: Notation
    length: int
    head: Frame

    @property
    def spelt(self) -> list[int]:
        """The columns whose text is kept."""
        return [*self.head.text, *self.head.written]


def read_body(body: Body, workers: Workers) -> Frame | None:
    """The head's frame with all its rows, or None if any row is not like the first ones."""
    parse = _parse_cells if body.length >= WIDE else _parse_columns
    numeric = np.array(body.head.numeric_columns, int)
    spans = _spans(body)
    # Counting the lines first lets each piece go straight to its place, so the matrix is never held twice.
    lines = np.array(workers.map(_count_lines, spans, body))
    starts = lines.cumsum() - lines
    require_room(lines.sum(), len(numeric))
    values = np.empty((lines.sum(), len(numeric)))

    def read_piece(piece: int) -> tuple[int, list[pa.Array]]:
        data = body.content.read(*spans[piece])
        data = data if body.encoding == "utf-8" else data.decode(body.encoding).encode()
        numbers, text = parse(data, body, numeric)
        if len(numbers) > lines[piece]:
            raise ValueError("some lines end in CR alone")
        values[starts[piece] : starts[piece] + len(numbers)] = numbers
        return len(numbers), text

    try:
        counts, texts = zip(*workers.map(read_piece, range(len(spans))), strict=True)
    except ValueError:
        return None
    end = 0
    for start, count in zip(starts, counts, strict=True):
        if start > end:  # Empty lines have left room unused.
            values[end : end + count] = values[start : start + count]
        end += count
    cells = {column: _joined([piece[i] for piece in texts]) for i, column in enumerate(body.spelt)}
    written = {column: cells.pop(column) for column in body.head.written}
    return replace(body.head, values=values[:end], text=cells, written=written)


def _spans(body: Body) -> list[tuple[int, int]]:
    """Each piece's size and start."""
    cuts = [body.start]
    with body.content.open() as stream:
        while cuts[-1] < body.end:
            stream.seek(cuts[-1] + PIECE_BYTES)
            cuts.append(min(body.end, stream.tell() + len(stream.readline())))
    return [(stop - start, start) for start, stop in pairwise(cuts)]


def _count_lines(span: tuple[int, int], body: Body) -> int:
    # Several times faster than bytes.count, and it releases the GIL.
    return 1 + int(np.count_nonzero(np.frombuffer(body.content.read(*span), np.uint8)[:-1] == ord("\n")))


def _parse_columns(data: bytes, body: Body, numeric: Indices) -> _Piece:
    types = [pa.string() if column in body.spelt else pa.float64() for column in range(body.length)]
    conversion = {"null_values": body.notation.gaps, "decimal_point": body.notation.decimal}
    table = _read_csv(data, types, csv.ParseOptions(delimiter=body.delimiter), **conversion)
    if any(surplus.null_count < len(table) for surplus in table.columns[len(body.head.names) :]):
        raise ValueError("a cell lies beyond the names")
    text = [table[column].combine_chunks() for column in body.spelt]
    for column in body.head.written:
        table = table.set_column(column, str(column), [_numbers(table[column].combine_chunks(), body)])
    return to_matrix(table.select(numeric.tolist())), text


def _parse_cells(data: bytes, body: Body, numeric: Indices) -> _Piece:
    """Put each cell on a line of its own, and a marker after each row to check its length by."""
    marker = f"\n{_ROW_END}\n".encode()
    lines = marker.join([*filter(None, (line.rstrip(b"\r\n") for line in io.BytesIO(data))), b""])
    parsing = csv.ParseOptions(delimiter="\x1f", ignore_empty_lines=False, newlines_in_values=True)
    table = _read_csv(lines.replace(body.delimiter.encode(), b"\n"), [pa.string()], parsing)
    cells = table[0].combine_chunks()
    starts = np.arange(0, len(cells), body.length + 1)
    tail = [""] * (body.length - len(body.head.names)) + [_ROW_END]
    if any(cells.slice(start + len(body.head.names), len(tail)).to_pylist() != tail for start in starts):
        raise ValueError("a row is of another length")
    is_numeric = np.zeros((len(starts), body.length + 1), bool)
    is_numeric[:, numeric] = True
    numbers = _numbers(cells.filter(is_numeric.ravel()), body)
    text = [pc.replace_substring(cells.take(starts + column), "\n", body.delimiter) for column in body.spelt]
    return numbers.reshape(len(starts), len(numeric)), text


def _numbers(cells: pa.Array, body: Body) -> Floats:
    numbers, words = body.notation.parse(cells)
    if words.any():
        raise ValueError("a word stands among the numbers")
    return numbers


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

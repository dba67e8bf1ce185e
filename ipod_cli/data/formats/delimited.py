"""Delimited text. The head of a large file is studied as a grid, and a clean body is then read in bulk."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace

import charset_normalizer
import pyarrow as pa

from ipod_cli.data.formats.bulk import Body, read_body
from ipod_cli.data.formats.cells import matches
from ipod_cli.data.formats.content import MAX_COLUMNS, Content, damage_reported, require_room
from ipod_cli.data.formats.extraction import extract_table
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.formats.grid import GRID_BYTES_PER_CELL, Grid
from ipod_cli.data.names import unguard
from ipod_cli.data.notes import inform
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

HEAD_BYTES = 1 << 17
_HEAD_LINES = 9
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TEXT_COPIES = 6  # The bytes, the text, and StringIO's four bytes for each character.
_LONGEST_LINE = 64 * MAX_COLUMNS
_GCT_PREAMBLE = re.compile(rb"#1\.[23]\s+(\d+)\t(\d+)(?:\t(\d+)\t(\d+))?\s")


def read_delimited(content: Content, options: InputOptions, workers: Workers) -> Frame:
    head = _head(content)
    frame = None
    if len(head) < content.size and (options.table or 1) == 1:
        frame = _read_clean(content, head, options, workers)
    frame = _as_gct(frame or _read_loose(content, head, options), head)
    text = {column: _unguarded(cells) for column, cells in frame.text.items()}
    return replace(frame, names=[unguard(name) for name in frame.names], text=text)


def _read_clean(content: Content, head: bytes, options: InputOptions, workers: Workers) -> Frame | None:
    """None unless the file goes on to its end as it begins."""
    if b"\0" in head or b"\n" not in head:  # Lines of UTF-16, or ended by CR alone, cannot be cut at \n.
        return None
    text, encoding = _decode(head, options)
    delimiter = options.delimiter or _find_delimiter(text)
    rows = list(_rows(text, delimiter))[:-1]  # The last may stop inside a quoted cell.
    grid = Grid.of(rows, options, delimiter)
    if not grid.is_number.any():
        return None
    frame, body = extract_table([grid], options)
    if frame.strays or grid.extents[body[-1] + 1 :].any():
        return None
    lines = head.splitlines(keepends=True)
    start = sum(map(len, lines[: grid.lines[body[0]] - 1]))
    require_room((content.size - start) * len(body) // (len(head) - start), len(frame.names))
    plan = Body(content, start, encoding, delimiter, grid.notation, int(grid.lengths[body[0]]), frame)
    whole = read_body(plan, workers) if plan.length >= len(frame.names) else None
    return whole and _with_encoding_note(whole, encoding)


def _read_loose(content: Content, head: bytes, options: InputOptions) -> Frame:
    remedy = "a file with no footer, stacked table or damaged row needs far less"
    require_memory(_TEXT_COPIES * content.size, "searching the whole file for its table", remedy)
    text, encoding = _decode(content.read(), options)
    delimiter = options.delimiter or _find_delimiter(text[: len(head)])
    lines = max(text.count("\n"), text.count("\r"), 1)
    require_room(lines, text.count(delimiter) // lines + 1, GRID_BYTES_PER_CELL)
    grid = Grid.of(_rows(text, delimiter, whole=True), options, delimiter)
    return _with_encoding_note(extract_table([grid], options)[0], encoding)


def _head(content: Content) -> bytes:
    """Whole lines, enough of them to show the layout."""
    with content.open() as stream:
        lines = [stream.read(HEAD_BYTES), *(stream.readline(_LONGEST_LINE) for _ in range(_HEAD_LINES))]
    return b"".join(lines)


def _decode(data: bytes, options: InputOptions) -> tuple[str, str]:
    """The text and its encoding. Few bytes of a numeric file are telling, so the candidates are few too."""
    text, encoding = None, options.encoding or ""
    if encoding:
        with damage_reported(f"file, as --encoding {encoding},"):
            text = data.decode(encoding)
    elif readings := charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10):
        text, encoding = str(readings[0]), readings[0].encoding
    if text is None or "\0" in text:
        raise InputError(
            "this is not text in a known encoding, Parquet, Feather, a workbook or .npy: "
            "if it is text, give its --encoding or remove its NUL bytes"
        )
    return text.removeprefix("\ufeff"), encoding


def _with_encoding_note(frame: Frame, encoding: str) -> Frame:
    note = inform("encoding", f"read as {encoding} text; if names look wrong, give --encoding")
    return frame if encoding.lower().startswith("utf") else replace(frame, notes=(note, *frame.notes))


def _find_delimiter(text: str) -> str:
    lines = [line[:500] for line in text.splitlines()[:200] if not line.startswith("#")]
    sample = "\n".join(lines[-30:])
    if len(candidates := [mark for mark in ",;\t| " if mark in sample]) == 1:
        return candidates[0]
    import clevercsv  # Its import takes longer than a small fit.

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
    return (dialect and dialect.delimiter) or ","


def _rows(text: str, delimiter: str, whole: bool = False) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line, start, row = 1, 1, []
    try:
        for row in reader:
            yield line, row
            start, line = line, reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} cannot be split into fields ({error}): check its quotes") from None
    if whole and row and line > start + 1 and not text.rstrip().endswith('"') and "\n" in row[-1]:
        raise InputError(f"a quote opens on line {start} and never closes")


def _unguarded(cells: pa.Array) -> pa.Array:
    if not matches(cells, "^'").any():
        return cells
    return pa.array([cell and unguard(cell) for cell in cells.to_pylist()], cells.type)


def _as_gct(frame: Frame, start: bytes) -> Frame:
    """Mark the names and descriptions, if `start` gives the version and the shape of a GCT file."""
    if not (preamble := _GCT_PREAMBLE.match(start)):
        return frame
    variables, samples = int(preamble[1]), int(preamble[2])
    described = 1 + int(preamble[3] or 1)
    if preamble[4] and int(preamble[4]):
        raise InputError("this GCT 1.3 file has rows that describe the samples: save it as GCT 1.2")
    if (len(frame.values), len(frame.names) - described) != (variables, samples):
        raise InputError(
            f"line 2 promises {variables:,} rows of {samples:,} samples, but there are "
            f"{len(frame.values):,} of {len(frame.names) - described:,}: the file may be cut off"
        )
    for column in range(described):
        frame = frame.with_text(column)
    strays = {column: sentence for column, sentence in frame.strays.items() if column >= described}
    return replace(frame, strays=strays, label_column=0, variables_in_rows=True)

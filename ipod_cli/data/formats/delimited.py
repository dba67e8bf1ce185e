"""Delimited text. The head of a large file is studied as a grid, and a clean body is then read in bulk."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from statistics import mode

import pyarrow as pa

from ipod_cli.data.formats.bulk import Body, read_body
from ipod_cli.data.formats.cells import matches
from ipod_cli.data.formats.content import MAX_COLUMNS, Content, damage_reported, require_room
from ipod_cli.data.formats.extraction import extract_table
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.formats.grid import GRID_BYTES_PER_CELL, Grid
from ipod_cli.data.names import unguard
from ipod_cli.data.notes import Note, inform, warn
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

HEAD_BYTES = 1 << 17
_HEAD_LINES = 9
_TEXT_COPIES = 6  # The bytes, the text, and StringIO's four bytes for each character.
_LONGEST_LINE = 64 * MAX_COLUMNS
_TAIL_BYTES = 1 << 20
_QUOTED = re.compile(r'"(?<![^,;|\s]")[^"]*(?:""[^"]*)*"?')
_NUMERAL = re.compile(r"[^\w,.]*[\d,.]+(?:[eE][-+]?\d+)?[^\w,.]*")


def read_delimited(content: Content, options: InputOptions, workers: Workers) -> Frame:
    head = _head(content)
    # The first of these lines may be incomplete.
    tail = content.read(start=max(0, content.size - _TAIL_BYTES)).splitlines(keepends=True)[1:]
    frame = None
    # GEO's preamble may be longer than the head, and bulk parsing takes NaN for a gap.
    is_plain = options.table in (None, 1) and options.words_may_be_gaps and not head.startswith(b"!Series")
    if len(head) < content.size and is_plain:
        frame = _read_clean(content, head, tail, options, workers)
    frame = frame or _read_loose(content, head, options)
    text = {column: _unguarded(cells) for column, cells in frame.text.items()}
    notes = (*frame.notes, *_query_last_number(tail))
    return replace(frame, names=[unguard(name) for name in frame.names], text=text, notes=notes)


def _read_clean(
    content: Content, head: bytes, tail: list[bytes], options: InputOptions, workers: Workers
) -> Frame | None:
    """None unless the file goes on to its end, or its footer, as it begins."""
    if b"\0" in head or b"\n" not in head:  # Lines of UTF-16, or ended by CR alone, cannot be cut at \n.
        return None
    text, encoding = _decode(head, options)
    delimiter = options.delimiter or _find_delimiter(text)
    rows = list(_rows(text, delimiter))[:-1]  # The last may stop inside a quoted cell.
    footer = _footer(tail, delimiter, len(rows[-1][1]) if rows else 0)
    end, studied = content.size - len(footer), len(rows)
    if footer:
        above = sum(piece.count(b"\n") for piece in content.pieces()) - footer.count(b"\n")
        rows += [(above + line, row) for line, row in _rows(footer.decode(encoding, "replace"), delimiter)]
    grid = Grid.of(rows, options, delimiter)
    is_stacked = grid.is_number[studied:].any(axis=1).sum() > 2
    if end < len(head) or is_stacked or not grid.is_number.any():
        return None
    frame, body = extract_table([grid], options)
    if frame.strays or body[-1] >= studied or grid.extents[body[-1] + 1 : studied].any():
        return None
    lines = head.splitlines(keepends=True)
    start = sum(map(len, lines[: grid.lines[body[0]] - 1]))
    require_room((end - start) * len(body) // (len(head) - start), len(frame.names))
    plan = Body(content, start, end, encoding, delimiter, grid.notation, int(grid.lengths[body[0]]), frame)
    whole = read_body(plan, workers) if plan.length >= len(frame.names) else None
    return whole and _with_encoding_note(whole, encoding)


def _footer(tail: list[bytes], delimiter: str, length: int) -> bytes:
    """The last lines that cannot be rows of `length` fields. An odd quote ends a cell of several lines."""

    def is_prose(line: bytes) -> bool:
        row = next(_rows(line.decode("latin-1"), delimiter))[1]
        return line.count(b'"') % 2 == 0 and (len(row) != length or not (any(row[1:]) or line[:1].isdigit()))

    count = len(list(takewhile(is_prose, reversed(tail))))
    footer = b"".join(tail[len(tail) - count :])
    return footer if footer.strip() else b""


def _query_last_number(tail: list[bytes]) -> list[Note]:
    """A file cut inside its last number shows only by a line without an end, and by too few digits."""
    if len(tail) < 10 or tail[-1][-1] not in b"0123456789.":
        return []
    ends = [re.search(rb"[\d.]*(e[-+]?\d+)?$", line.rstrip()[-40:], re.I) for line in tail[-100:]]
    *others, last = [len(end[0]) for end in ends if end and end[0]]
    message = "the last line has no end and its last number is oddly short: the file may be cut off"
    return [warn("cut_off", message)] if last < min(others, default=0) else []


def _read_loose(content: Content, head: bytes, options: InputOptions) -> Frame:
    remedy = "a file with no stacked table or damaged row needs far less"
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
    """The text and its encoding. Valid UTF-8 is taken as that."""
    from ftfy import guess_bytes

    with damage_reported(f"file, as --encoding {options.encoding}," if options.encoding else "text file"):
        text, encoding = (
            (data.decode(options.encoding), options.encoding) if options.encoding else guess_bytes(data)
        )
    if "\0" in text:
        raise InputError(
            "this is not text in a known encoding, nor one of the formats in the manual: "
            "if it is text, give its --encoding or remove its NUL bytes"
        )
    return text.removeprefix("\ufeff"), encoding


def _with_encoding_note(frame: Frame, encoding: str) -> Frame:
    note = inform(
        "encoding", f"read as {encoding.removeprefix('sloppy-')} text; if names look wrong, give --encoding"
    )
    return frame if encoding.lower().startswith("utf") else replace(frame, notes=(note, *frame.notes))


def _find_delimiter(text: str) -> str:
    """The mark that splits the most records into as many fields as its rows of numbers have."""
    records = [line for line in _QUOTED.sub("0", text).splitlines() if not line.startswith("#")][:200]
    marks = [mark for mark in "\t;|, " if any(mark in record for record in records)]

    def agreeing(mark: str) -> int:
        rows = [row for _, row in _rows("\n".join(records), mark) if len(row) > 1]
        numeric = [row for row in rows if any(map(_NUMERAL.fullmatch, row))]
        # Spaces alone prove nothing, as prose has them.
        lengths = [len(row) for row in numeric or (rows if mark != " " else [])]
        return [*map(len, rows)].count(mode(lengths)) if lengths else 0

    return max(marks, key=agreeing) if len(marks) > 1 else (*marks, ",")[0]


def _rows(text: str, delimiter: str, whole: bool = False) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), _LONGEST_LINE)))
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

"""Standard output, which carries only what was asked for."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ipod_cli.cli.display.terminal import printable, rich_console
from ipod_cli.errors import IpodError
from ipod_cli.results.store.summary import to_json

if TYPE_CHECKING:
    from ipod_cli.results.export.sheet import Sheet


def print_bytes(chunks: Iterable[bytes]) -> None:
    """Write whole lines of UTF-8, whatever the locale."""
    if sys.stdout is None:
        raise IpodError("cannot write to standard output: it is closed")
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(_tamed(chunk) if sys.stdout.isatty() else chunk)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise IpodError(f"cannot write to standard output: {error.strerror}") from error


def _tamed(chunk: bytes) -> bytes:
    return "\n".join(map(printable, chunk.decode().split("\n"))).encode()


def print_lines(*lines: str) -> None:
    print_bytes(f"{printable(line)}\n".encode() for line in lines)


def print_json(value: object) -> None:
    print_bytes([to_json(value)])


def print_sheet(sheet: Sheet) -> None:
    from ipod_cli.results.export.formats import csv_chunks

    print_bytes(csv_chunks(sheet))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> None:
    """Aligned columns. `align` has a `<` or `>` for each."""
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    if sys.stdout.isatty():
        from rich.table import Column, Table

        columns = [
            Column(title, justify="left" if side == "<" else "right")
            for title, side in zip(cells[0], align, strict=True)
        ]
        table = Table(*columns, box=None, pad_edge=False)
        for row in cells[1:]:
            table.add_row(*row)
        rich_console(stderr=False).print(table)
    else:
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
        print_lines(*(layout.format(*row).rstrip() for row in cells))

"""The largest input that is read."""

from ipod_cli.errors import InputError
from ipod_cli.runtime.machine import format_bytes, require_memory

MAX_ROWS = 100_000_000
MAX_COLUMNS = 2_000_000
MAX_UNPACKED_BYTES = 16_000_000_000


def require_room(rows: int, columns: int, bytes_per_cell: int = 16) -> None:
    """Refuse a table before it is built. By default there must be room for the matrix and one copy."""
    for count, limit, noun in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"about {count:,} {noun} are more than the limit of {limit:,}: split the file")
    require_memory(
        rows * columns * bytes_per_cell,
        f"reading about {rows:,} rows of {columns:,} columns",
        "cut the file down, or use a machine with more memory",
    )


def require_unpacked_size(size: int) -> None:
    """Refuse compressed or piped input that is too large to hold while it is parsed."""
    remedy = "save it as a plain file first"
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"the content is over the limit of {format_bytes(MAX_UNPACKED_BYTES)}: {remedy}")
    require_memory(2 * size, "holding the content", remedy)

"""The bytes of an input, from a file or a pipe and decompressed; their digest, and the limits on size."""

import bz2
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import xxhash

from ipod_cli.errors import InputError, IpodError
from ipod_cli.runtime.machine import format_bytes, require_memory

# A zstd stream may start with a frame to be skipped.
_COMPRESSED = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9]1AY)|(?P<xz>\xfd7zXZ)|(?P<zst>\(\xb5/\xfd|[P-_]\*M\x18)"
)
_LENIENT_CODECS: dict[str | None, Callable[[], Any]] = {
    "xz": lzma.LZMADecompressor,
    "bz2": bz2.BZ2Decompressor,
}
"""Their file readers stop in silence at padding, or at a later stream that is damaged."""
_PIECE_BYTES = 1 << 24
ZIP = b"PK\x03\x04"
MAX_ROWS = 100_000_000
MAX_COLUMNS = 2_000_000
MAX_UNPACKED_BYTES = 16_000_000_000


@dataclass(frozen=True)
class Content:
    """Bytes that several threads can read at once. A plain file stays on disk."""

    store: Path | bytes

    def open(self) -> IO[bytes]:
        return self.store.open("rb") if isinstance(self.store, Path) else io.BytesIO(self.store)

    @property
    def path(self) -> Path | None:
        return self.store if isinstance(self.store, Path) else None

    @property
    def size(self) -> int:
        return self.store.stat().st_size if isinstance(self.store, Path) else len(self.store)

    def read(self, size: int = -1, start: int = 0) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(size)

    def pieces(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(partial(stream.read, 1 << 20), b"")


def digest_of(pieces: Iterable[Any]) -> str:
    """What `xxhsum -H2` prints. A cryptographic hash would take as long as reading Parquet does."""
    state = xxhash.xxh3_128()
    for piece in pieces:
        state.update(piece)
    return f"xxh128:{state.hexdigest()}"


def open_content(source: str | Path) -> Content:
    """`source` is a path, or "-" for standard input."""
    if str(source) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped in")
        return _held(sys.stdin.buffer)
    if Path(source).is_file():
        return Content(Path(source))
    with Path(source).open("rb") as pipe:
        return _held(pipe)


def unpacked(content: Content) -> Content:
    """Undo gzip, bzip2, xz or zstd, or take the one file of a zip archive. Workbooks stay zipped."""
    start = content.read(8)
    if codec := _COMPRESSED.match(start):
        from xopen import xopen

        with damage_reported("compressed file"), content.open() as raw:
            if decompressor := _LENIENT_CODECS.get(codec.lastgroup):
                return _joined(_streams(raw, decompressor))
            return _held(xopen(raw, "rb", threads=0, format=codec.lastgroup))
    if start.startswith(ZIP):
        with damage_reported("zip archive"), content.open() as raw, zipfile.ZipFile(raw) as archive:
            files = [
                file for file in archive.infolist() if not (file.is_dir() or "__MACOSX" in file.filename)
            ]
            require_unpacked_size(sum(file.file_size for file in files))
            if len(files) == 1:
                return _held(archive.open(files[0]))
    return content


@contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    """Turn a library's failure into an InputError. Each codec and format has error classes of its own."""
    try:
        yield
    except IpodError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"this {kind} cannot be read, and may be damaged or cut off ({error})") from None


def _held(stream: IO[bytes]) -> Content:
    return _joined(iter(partial(stream.read, _PIECE_BYTES), b""))


def _streams(raw: IO[bytes], decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Each stream of a file in turn. Zeros may pad them."""
    stream = None
    for packed in iter(partial(raw.read, 1 << 16), b""):
        while packed := packed if stream else packed.lstrip(b"\0"):
            stream = stream or decompressor()
            yield stream.decompress(packed, _PIECE_BYTES)
            while not (stream.eof or stream.needs_input):
                yield stream.decompress(b"", _PIECE_BYTES)
            packed, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
    if stream:
        raise EOFError("it ends within a stream")


def _joined(pieces: Iterable[bytes]) -> Content:
    held = io.BytesIO()
    for piece in pieces:
        held.write(piece)
        require_unpacked_size(held.tell())
    return Content(held.getvalue())


def require_room(
    rows: int, columns: int, bytes_per_cell: int = 16, remedy: str = "cut the file down"
) -> None:
    """Refuse a table before it is built. By default there must be room for the matrix and one copy."""
    for count, limit, noun in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"about {count:,} {noun} are more than the limit of {limit:,}: split the file")
    require_memory(
        rows * columns * bytes_per_cell,
        f"reading about {rows:,} rows of {columns:,} columns",
        f"{remedy}, or use a machine with more memory",
    )


def require_unpacked_size(size: int) -> None:
    """Refuse compressed or piped input that is too large to hold while it is parsed."""
    remedy = "save it as a plain file first"
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"the content is over the limit of {format_bytes(MAX_UNPACKED_BYTES)}: {remedy}")
    require_memory(2 * size, "holding the content", remedy)

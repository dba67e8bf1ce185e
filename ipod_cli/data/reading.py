"""Read an input of any format as a `Table`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ipod_cli.data.formats import columnar
from ipod_cli.data.formats.content import ZIP, Content, digest_of, open_content, unpacked
from ipod_cli.data.formats.delimited import read_delimited
from ipod_cli.data.formats.extraction import extract_table
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.formats.workbook import read_worksheets
from ipod_cli.data.table.assembly import assemble
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

type Source = "str | Path | pd.DataFrame | ArrayLike"
"""A path, "-" for standard input, a DataFrame or an array."""

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


def read_table(source: Source, options: InputOptions | None = None, workers: Workers | None = None) -> Table:
    """Find the matrix in `source`. An InputError's message starts with the file's name."""
    options, workers = options or InputOptions(), workers or Workers()
    if not isinstance(source, str | Path):
        is_dataframe = hasattr(source, "iloc") and hasattr(source, "columns")
        frame = columnar.from_dataframe(source, options) if is_dataframe else columnar.from_array(source)
        digest = digest_of(["\0".join(frame.names).encode(errors="replace"), frame.values.ravel(order="K")])
        return replace(assemble(frame, options, guess=False), digest=digest)
    name = "standard input" if str(source) == "-" else str(source)
    with errors_about(name):
        if parts := _parquet_parts(Path(source)):
            contents, frame = (
                [*map(Content, parts)],
                columnar.read_parquet_folder(Path(source), parts, options, workers),
            )
        else:
            contents = [open_content(source)]
            frame = read_frame(contents[0], options, workers)
        digest = digest_of(piece for content in contents for piece in content.pieces())
        return replace(assemble(frame, options, guess=True), source=name, digest=digest)


def _parquet_parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Names that start with `.` or `_` are the writer's own records."""
    parts = [
        part
        for part in folder.rglob("*.parquet")
        if not re.search(r"(^|/)[._]", part.relative_to(folder).as_posix())
    ]
    return sorted(
        filter(Path.is_file, parts), key=lambda part: re.sub(r"\d+", lambda run: run[0].zfill(20), str(part))
    )


def read_frame(content: Content, options: InputOptions, workers: Workers) -> Frame:
    """The first bytes tell the format, so the file's name does not matter."""
    content = unpacked(content)
    start = content.read(8)
    if start.startswith((ZIP, _OLD_WORKBOOK)):
        return extract_table(read_worksheets(content, options), options)[0]
    if start.startswith(b"PAR1") and start[4:5] == b"\x15":  # PAR1 is also a gene.
        return columnar.read_parquet(content, options, workers)
    if start.startswith(b"ARROW1\0"):
        return columnar.read_feather(content, options, workers)
    if start.startswith(b"\x93NUMPY"):
        return columnar.read_npy(content)
    return read_delimited(content, options, workers)

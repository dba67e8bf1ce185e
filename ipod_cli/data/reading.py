"""Read an input of any format: the data as a `Table`, or a file about its variables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.formats import columnar
from ipod_cli.data.formats.content import ZIP, Content, digest_of, open_content, unpacked
from ipod_cli.data.formats.delimited import read_delimited
from ipod_cli.data.formats.extraction import extract_table
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.formats.workbook import read_worksheets
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import first_few
from ipod_cli.data.table.assembly import assemble
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

Source: TypeAlias = "str | Path | pd.DataFrame | ArrayLike"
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
            frame = _read_frame(contents[0], options, workers)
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


def _read_frame(content: Content, options: InputOptions, workers: Workers) -> Frame:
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


def read_groups(path: str | Path, names: Sequence[str]) -> dict[str, str]:
    """The group of each of `names` that the file lists, in the column after the one that names them."""
    with errors_about(str(path)):
        # A header is just a row that names no variable.
        frame = _read_frame(
            open_content(path), InputOptions(header=False, row_labels=True, group_by="V2"), Workers()
        )
        if len(frame.names) < 2:
            raise InputError("--groups needs two columns: a variable's name, then its group")
        columns = [frame.cells(column).to_pylist() for column in range(min(3, len(frame.names)))]
        known = set(names)
        key = max(range(len(columns)), key=lambda column: len(known.intersection(columns[column])))
        pairs = zip(columns[key], columns[key + 1 if key + 1 < len(columns) else key - 1], strict=True)
        groups = {name: group for name, group in pairs if name in known and group}
        if not groups:
            raise InputError(
                f"--groups finds none of the variables, such as {first_few(names, 3)}, in the file"
            )
        return groups


def read_square_matrix(path: str | Path, names: Sequence[str]) -> Floats:
    """The file's matrix, with rows and columns in the order of `names`. Without names, in its own order."""
    with errors_about(str(path)):
        frame = _read_frame(open_content(path), InputOptions(covariance=max(3, len(names))), Workers())
        if frame.values.shape[1] == len(frame.values) + 1:
            frame = frame.with_text([0])
        for sentence in (sentence for column, sentence in frame.strays.items() if column):
            raise InputError(sentence)
        matrix, given = frame.values, [frame.names[column] for column in frame.numeric_columns]
        if matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
            raise InputError(
                f"the matrix must be square and complete; it is {len(matrix):,} × {len(given):,}"
            )
        labels = next((cells.to_pylist() for cells in frame.text.values()), given)
        if labels != given and set(labels) == set(given) and len(set(given)) == len(given):
            matrix = matrix[positions_of(given, labels)]
        if len(given) != len(names):
            raise InputError(f"the matrix has {len(given):,} variables, and the data {len(names):,}")
        if not (absent := sorted(set(names) - set(given))):
            order = positions_of(names, given)
            return matrix[np.ix_(order, order)]
        if not _only_count(given):
            raise InputError(f"the matrix lacks {first_few(absent)}")
        return matrix


def _only_count(names: list[str]) -> bool:
    """Whether these are the names that numpy, pandas, R or this reader give to unnamed columns."""
    numbers = [name.lstrip("VX") for name in names]
    return any(numbers == [str(index + base) for index in range(len(names))] for base in (0, 1))

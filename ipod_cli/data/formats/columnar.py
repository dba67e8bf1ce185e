"""Inputs whose columns have types: Parquet, Feather, .npy, DataFrames and arrays."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from ipod_cli.arrays import Floats
from ipod_cli.data.formats.cells import Notation, first_stray, holds_identifiers
from ipod_cli.data.formats.content import Content, damage_reported, require_room
from ipod_cli.data.formats.frame import Frame, stray_sentence
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers, blocks

if TYPE_CHECKING:
    import pandas as pd

# Decoding a few columns at a time reuses their buffers, and keeps the peak near one matrix.
_BATCH_CELLS = 1 << 20


def read_parquet(content: Content, options: InputOptions, workers: Workers) -> Frame:
    from pyarrow.parquet import ParquetFile

    with damage_reported("Parquet file"), _arrow_file(content) as stream:
        file = ParquetFile(stream, pre_buffer=False)
        schema = file.schema_arrow
        if any(pa.types.is_nested(kind) for kind in schema.types):
            raise InputError("the file has nested columns: flatten them first")

        def read(columns: list[int]) -> pa.Table:
            return file.reader.read_all(columns, use_threads=workers.jobs > 1)

        return _from_arrow(schema, file.metadata.num_rows, read, options, workers)


def read_feather(content: Content, options: InputOptions, workers: Workers) -> Frame:
    with damage_reported("Feather file"), _arrow_file(content) as stream:
        table = pa.ipc.open_file(stream).read_all()
        return _from_arrow(table.schema, len(table), table.select, options, workers)


def read_npy(content: Content) -> Frame:
    with damage_reported(".npy file"), content.open() as stream:
        require_memory(2 * content.size, "reading the array", "cut it down")
        return from_array(np.load(stream, allow_pickle=False))


def from_array(data: ArrayLike) -> Frame:
    try:
        array = np.asanyarray(data)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        values = np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"the array must hold real numbers ({error})") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2:
        raise InputError(f"the array must have two dimensions, not shape {values.shape}")
    return Frame(names=[f"V{column + 1}" for column in range(values.shape[1])], values=values)


def from_dataframe(data: "pd.DataFrame", options: InputOptions) -> Frame:
    """The index labels the rows, unless it only counts them."""
    names = [_joined(name) for name in data.columns]
    is_numeric = np.array([dtype.kind in "biuf" for dtype in data.dtypes], bool)
    numeric = data if is_numeric.all() else data.iloc[:, is_numeric]
    text = {int(column): _from_pandas(data.iloc[:, column]) for column in np.flatnonzero(~is_numeric)}
    frame = Frame(names=names, values=numeric.to_numpy(float, na_value=np.nan))
    frame = _with_other_columns(frame, text, options)
    if data.index.name is None and np.array_equal(data.index, np.arange(len(data))):
        return frame
    index = data.index.map(_joined) if data.index.nlevels > 1 else data.index
    text = {**frame.text, len(names): _as_strings(_from_pandas(index))}
    return replace(frame, names=[*names, str(index.name or "")], text=text, label_column=len(names))


def to_matrix(table: pa.Table) -> Floats:
    """Numeric columns as one array, with NaN for null."""
    if not (table.num_columns and table.num_rows):
        return np.empty(table.shape)
    if pa.float16() in table.schema.types:  # A tensor cannot mix it with other types.
        table = table.cast(pa.schema((name, pa.float64()) for name in table.column_names), safe=False)
    (batch,) = table.combine_chunks().to_batches()
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def _arrow_file(content: Content) -> pa.NativeFile:
    return (
        pa.OSFile(str(content.store)) if isinstance(content.store, Path) else pa.BufferReader(content.store)
    )


def _from_arrow(
    schema: pa.Schema,
    rows: int,
    read: Callable[[list[int]], pa.Table],
    options: InputOptions,
    workers: Workers,
) -> Frame:
    names = schema.names
    require_room(rows, len(names))
    stored = schema.pandas_metadata or {}
    index = [names.index(name) for name in stored.get("index_columns", []) if name in names]
    is_numeric = np.array(
        [pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in schema.types], bool
    )
    is_numeric[index] = False
    numeric = np.flatnonzero(is_numeric).tolist()
    values = np.empty((rows, len(numeric)), order="F")

    def store(batch: tuple[int, pa.RecordBatch], part: slice) -> None:
        start, cells = batch
        values[start : start + len(cells), part] = to_matrix(pa.Table.from_batches([cells]))

    for part in blocks(len(numeric), max(2 * workers.jobs, _BATCH_CELLS // max(rows, 1))):
        batches = read(numeric[part]).to_batches(max_chunksize=1 << 15)
        starts = np.cumsum([0, *map(len, batches)])
        workers.map(store, list(zip(starts, batches, strict=False)), part)
    others = np.flatnonzero(~is_numeric).tolist()
    columns = dict(zip(others, (column.combine_chunks() for column in read(others).columns), strict=True))
    labels = {column: _as_strings(columns.pop(column)) for column in index}
    if len(stored.get("column_indexes", [])) > 1:
        names = [_joined(_parsed_tuple(name)) for name in names]
    names = ["" if name.startswith("__index_level_") else name for name in names]
    frame = Frame(names=names, values=values, text=labels, label_column=index[0] if index else None)
    return _with_other_columns(frame, columns, options)


def _with_other_columns(frame: Frame, columns: dict[int, pa.Array], options: InputOptions) -> Frame:
    """Add the columns that are not of a numeric type. Decimals, flags and numbers kept as text are parsed."""
    text, strays, parsed = dict(frame.text), {}, {}
    for column, cells in columns.items():
        strings = _as_strings(cells)
        if (
            pa.types.is_dictionary(cells.type)
            or pa.types.is_temporal(cells.type)
            or holds_identifiers(strings)
        ):
            text[column] = strings
            continue
        numbers, words = Notation.of(strings, options).parse(strings)
        if not words.any():
            parsed[column] = numbers
            continue
        text[column] = strings
        if (row := first_stray(strings, numbers, words)) is not None:
            strays[column] = stray_sentence(strings[row].as_py(), row, frame.names[column])
    frame = replace(frame, text=dict(sorted(text.items())), strays=strays)
    if not parsed:
        return frame
    is_parsed = np.isin(frame.numeric_columns, list(parsed))
    values = np.empty((len(frame.values), len(is_parsed)), order="F")
    values[:, ~is_parsed], values[:, is_parsed] = frame.values, np.transpose(list(parsed.values()))
    return replace(frame, values=values)


def _from_pandas(column: Any) -> pa.Array:
    with suppress(pa.ArrowException):
        cells = pa.array(column)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if not (isinstance(cells.type, pa.BaseExtensionType) or pa.types.is_nested(cells.type)):
            return cells
    return pa.array([str(cell) for cell in column], pa.string(), mask=np.asarray(column.isna()))


def _as_strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(cells.type):
        local = pc.local_timestamp(cells)
        if pc.floor_temporal(local, unit="day").equals(local):
            cells = local.cast(pa.date32())
    with suppress(pa.ArrowException):
        return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.large_string())


def _parsed_tuple(name: str) -> object:
    """pandas stores a name of several levels as the text of a tuple."""
    try:
        return ast.literal_eval(name)
    except (ValueError, SyntaxError):
        return name


def _joined(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)

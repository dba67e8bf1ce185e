"""Inputs whose columns have types: Parquet, Feather, .npy, DataFrames and arrays."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.formats.cells import Notation, holds_identifiers
from ipod_cli.data.formats.content import Content, damage_reported, require_room
from ipod_cli.data.formats.frame import Frame, known, possible_keys
from ipod_cli.data.names import matching
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.options.declaration import split_commas
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers, blocks

if TYPE_CHECKING:
    import pandas as pd

# Decoding a few columns at a time reuses their buffers, and keeps the peak near one matrix.
_BATCH_CELLS = 1 << 20


def read_parquet(content: Content, options: InputOptions, workers: Workers) -> Frame:
    from pyarrow.parquet import ParquetFile

    register_pandas_types()
    with damage_reported("Parquet file"), _arrow_file(content) as stream:
        file = ParquetFile(stream, pre_buffer=False)
        schema = file.schema_arrow
        # The file counts a nested column once for each of its leaves.
        leaves = np.cumsum([0, *map(_count_leaves, schema.types)])

        def read(columns: list[int]) -> pa.Table:
            wanted = [leaf for column in columns for leaf in range(leaves[column], leaves[column + 1])]
            return file.reader.read_all(wanted, use_threads=workers.jobs > 1)

        return _from_arrow(schema, file.metadata.num_rows, read, options, workers)


def read_feather(content: Content, options: InputOptions, workers: Workers) -> Frame:
    register_pandas_types()
    with damage_reported("Feather file"), _arrow_file(content) as stream:
        return from_arrow_table(pa.ipc.open_file(stream).read_all(), options, workers)


def from_arrow_table(
    table: pa.Table, options: InputOptions, workers: Workers, reordered: bool = False
) -> Frame:
    return _from_arrow(table.schema, len(table), table.select, options, workers, reordered)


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


def from_dataframe(data: pd.DataFrame, options: InputOptions) -> Frame:
    """The index labels the rows, unless it only counts them. Named levels of it can be subjects and times."""
    if (
        data.index.nlevels > 1
        and None not in (levels := data.index.names)
        and not {*levels} & {*data.columns}
    ):
        keys = [*map(str, levels)]
        if known(keys, "subject").any() or {options.subject, *split_commas(options.time)} & {*keys}:
            data = data.reset_index().set_axis(data.index)
    names = [_joined(name) for name in data.columns]
    is_numeric = np.array([dtype.kind in "biuf" for dtype in data.dtypes], bool)
    numeric = data if is_numeric.all() else data.iloc[:, is_numeric]
    others = np.flatnonzero(~is_numeric | possible_keys(names, options)).tolist()
    columns = {column: data.iloc[:, column] for column in others}
    frame = _with_other_columns(names, numeric.to_numpy(float, na_value=np.nan), is_numeric, columns, options)
    if data.index.name is None and np.array_equal(data.index, np.arange(len(data))):
        return frame
    index = data.index.map(_joined) if data.index.nlevels > 1 else data.index
    return _with_index(frame, index.name, spelt(index, options)[0])


def _with_index(frame: Frame, name: object, labels: pa.Array) -> Frame:
    text = {**frame.text, len(frame.names): labels}
    return replace(frame, names=[*frame.names, str(name or "")], text=text, label_column=len(frame.names))


def to_matrix(table: pa.Table) -> Floats:
    """Numeric columns as one array, with NaN for null."""
    if not (table.num_columns and table.num_rows):
        return np.empty(table.shape)
    if pa.float16() in table.schema.types:  # A tensor cannot mix it with other types.
        table = table.cast(pa.schema((name, pa.float64()) for name in table.column_names), safe=False)
    (batch,) = table.combine_chunks().to_batches()
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def register_pandas_types() -> None:
    """Until pandas has handed pyarrow a period, a stored one is read as a bare count."""
    import pandas as pd

    pa.array(pd.PeriodIndex([], freq="D"))


def _count_leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_count_leaves(kind.field(child).type) for child in range(kind.num_fields)) or 1


def _arrow_file(content: Content) -> pa.NativeFile:
    return pa.OSFile(str(content.path)) if content.path else pa.BufferReader(content.store)


def _from_arrow(
    schema: pa.Schema,
    rows: int,
    read: Callable[[list[int]], pa.Table],
    options: InputOptions,
    workers: Workers,
    reordered: bool = False,
) -> Frame:
    names, types = schema.names, schema.types
    require_room(rows, len(names))
    stored = schema.pandas_metadata or {}
    index = [names.index(name) for name in stored.get("index_columns", []) if name in names]
    is_numeric = np.array([pa.types.is_floating(t) or pa.types.is_integer(t) for t in types], bool)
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
    pa.default_memory_pool().release_unused()  # Arrow would keep its buffers through the whole fit.
    # Lists and records can only be left out, so their type stands in for their cells.
    columns = {
        column: pa.repeat(str(kind), rows) for column, kind in enumerate(types) if pa.types.is_nested(kind)
    }
    others = sorted({*np.flatnonzero(~is_numeric | possible_keys(names, options)).tolist()} - {*columns})
    columns |= zip(others, read(others).columns, strict=True)
    # As categories, the index's cells stay text.
    columns |= {column: spelt(columns[column], options)[0].dictionary_encode() for column in index}
    if len(stored.get("column_indexes", [])) > 1:
        names = [_joined(_parsed_tuple(name)) for name in names]
    names = ["" if name.startswith("__index_level_") else name for name in names]
    frame = _with_other_columns(names, values, is_numeric, columns, options)
    for span in (entry for entry in stored.get("index_columns", []) if isinstance(entry, dict)):
        labels = range(span["start"], span["stop"], span["step"])
        if len(labels) == rows and not reordered and (span["name"] or labels != range(rows)):
            return _with_index(frame, span["name"], pa.array(labels).cast(pa.string()))
    return replace(frame, label_column=index[0] if index else None)


def _with_other_columns(
    names: list[str], values: Floats, is_numeric: Mask, columns: dict[int, Any], options: InputOptions
) -> Frame:
    """Add the possible keys, and the other columns. Decimals, flags and numbers kept as text are parsed."""
    text, written, strays, parsed, orders = {}, {}, {}, {}, {}
    for column, given in sorted(columns.items()):
        if is_numeric[column]:
            with suppress(pa.ArrowException):  # Arrow has no sparse or extended numbers.
                written[column] = _arrow_array(given)
            continue
        cells, notation = spelt(given, options)
        text[column] = cells
        if levels := _ordered_levels(given):
            orders[column] = levels
        if notation is None or matching([names[column]], options.categorical)[0]:
            continue
        numbers, words = notation.parse(cells)
        if (words.any() or notation.doubtful) and (
            sentence := notation.stray(cells, numbers, words, names[column])
        ):
            strays[column] = sentence
        if not (words.any() or column in strays):
            parsed[column], written[column] = numbers, cells
    frame = Frame(names=names, values=values, text=text, written=written, strays=strays, orders=orders)
    return frame.with_numbers(parsed)


def _ordered_levels(column: Any) -> list[str]:
    """Of an ordered categorical of pandas' or Arrow's. Otherwise none."""
    if not getattr(column.dtype if hasattr(column, "dtype") else column.type, "ordered", False):
        return []
    return _as_strings(_arrow_array(column).dictionary).to_pylist()


def _arrow_array(column: Any) -> pa.Array:
    cells = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def spelt(column: Any, options: InputOptions) -> tuple[pa.Array, Notation | None]:
    """A column of Arrow's or pandas' as text, and the notation of its numbers. None where it holds labels."""
    try:
        typed = _arrow_array(column)
    except pa.ArrowException, OverflowError:  # Its cells are of several types.
        notation = Notation.of_typed(column, options)
        return pa.array([*map(notation.spell, column)], pa.string(), mask=np.asarray(column.isna())), notation
    kind, cells = typed.type, _as_strings(typed)
    is_label = (
        pa.types.is_dictionary(kind) or pa.types.is_temporal(kind) or isinstance(kind, pa.ExtensionType)
    )
    if is_label or holds_identifiers(cells):
        return cells, None
    is_typed = pa.types.is_decimal(kind) or pa.types.is_floating(kind)
    return cells, Notation.of(cells, replace(options, decimal=".") if is_typed else options)


def _as_strings(cells: pa.Array) -> pa.Array:
    if isinstance(cells.type, pa.ExtensionType):  # Such as pandas' periods and intervals.
        cells = pa.array(cells.to_pandas().astype("string"))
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
    except ValueError, SyntaxError:
        return name


def _joined(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)

"""A folder of Parquet files that are the parts of one table."""

import json
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ipod_cli.data.formats.columnar import from_arrow_table, register_pandas_types
from ipod_cli.data.formats.content import damage_reported, require_room
from ipod_cli.data.formats.frame import Frame
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

_SUFFIXES = ".parquet", ".parq", ".pq"
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def parquet_parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Names that start with `.` or `_` are the writer's own records."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    results = {part for file in files if file.suffix == ".json" for part in _result_files(file)}
    parts = [
        file
        for file in files
        if file.suffix.lower() in _SUFFIXES
        and file not in results
        and not re.search(r"(^|/)[._]", file.relative_to(folder).as_posix())
    ]
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda run: run[0].zfill(20), str(part)))


def _result_files(listing: Path) -> list[Path]:
    """Those that a result's summary or journal lists. A result may be written among its own input."""
    with suppress(ValueError, KeyError, TypeError):
        if "format_version" in (summary := json.loads(listing.read_bytes())):
            return [listing.parent / name for name in summary["files"]]
    return []


def read_parts(folder: Path, files: list[Path], options: InputOptions, workers: Workers) -> Frame:
    """A part has gaps in the columns that it lacks. A subfolder like `year=2024` gives a column of text."""
    from pyarrow.parquet import ParquetFile, read_metadata

    def read(file: Path) -> pa.Table:
        with ParquetFile(file) as opened:
            part = opened.read()
        for key, value in keys[file].items():
            cell = pa.scalar(None if value == _NULL_KEY else value, pa.string())
            part = part.drop_columns([key] * (key in part.column_names))
            part = part.append_column(key, pa.repeat(cell, len(part)).dictionary_encode())
        return part

    register_pandas_types()
    keys = {file: _partition_keys(file.parent.relative_to(folder)) for file in files}
    with damage_reported("folder of Parquet files"):
        shapes = [(each.num_rows, each.num_columns) for each in map(read_metadata, files)]
        require_room(sum(rows for rows, _ in shapes), max(columns for _, columns in shapes))
        table = pa.concat_tables(workers.map(read, files), promote_options="permissive")
        return from_arrow_table(table, options, workers, reordered=any(keys.values()))


def _partition_keys(subfolder: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in subfolder.parts if "=" in name)
    return {unquote(key): unquote(value) for key, value in pairs}

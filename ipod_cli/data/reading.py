"""Read any input into a `Table`."""

import hashlib
import io
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ipod_cli.data.formulas import unguard
from ipod_cli.data.options import InputOptions
from ipod_cli.data.table import Table
from ipod_cli.errors import InputError
from ipod_cli.runtime.workers import Workers

Source: TypeAlias = "str | Path | pd.DataFrame | np.ndarray[Any, Any]"
"""A path, "-" for standard input, a DataFrame or an array."""


def read_table(source: Source, options: InputOptions | None = None, workers: Workers | None = None) -> Table:
    """Find the matrix in `source`. An InputError's message starts with the file's name."""
    name, content = "the data", b""
    if isinstance(source, str | Path):
        name = "standard input" if source == "-" else str(source)
        try:
            content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
            read = (
                pd.read_parquet
                if content.startswith(b"PAR1")
                else lambda f: pd.read_csv(f, float_precision="round_trip")
            )
            source = read(io.BytesIO(content))
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: {error}") from None
    frame = (
        pd.DataFrame(source)
        if isinstance(source, pd.DataFrame)
        else pd.DataFrame(source).rename(columns=lambda j: f"V{j + 1}")
    )
    numeric = frame.select_dtypes("number")
    text = {str(c): pa.array(frame[c].astype(str).tolist()) for c in frame if c not in numeric}
    return Table(
        values=numeric.to_numpy(float),
        names=[unguard(str(column)) for column in numeric],
        row_labels=next(iter(text.values()), pa.array(np.arange(1, len(frame) + 1))),
        text=text,
        source=name,
        digest="sha256:" + hashlib.sha256(content).hexdigest(),
    )

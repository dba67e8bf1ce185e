"""The files of SPSS, Stata, R and MATLAB. Their libraries parse them, and run nothing that they hold."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, issparse

from ipod_cli.data.formats.annotated import Annotated
from ipod_cli.data.formats.choice import chosen, library
from ipod_cli.data.formats.columnar import from_array, from_dataframe
from ipod_cli.data.formats.content import Content, damage_reported, require_room
from ipod_cli.data.formats.frame import Description, Frame, answer_values
from ipod_cli.options.data import InputOptions


def read_labelled(content: Content, options: InputOptions, is_spss: bool) -> Frame:
    """SPSS or Stata. Declared missing values are gaps, and labelled codes are answers unless nominal."""
    name = "SPSS" if is_spss else "Stata"
    pyreadstat = library("pyreadstat", f"Reading {name}", "stats")
    read = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    with damage_reported(f"{name} file"):
        with content.open() as stream:
            about = read(stream, metadataonly=True)[1]
        require_room(about.number_rows or 0, about.number_columns, 32)
        with content.open() as stream:
            data = read(stream)[0]
    ordinal = {column for column, measure in about.variable_measure.items() if measure == "ordinal"}
    for column, labels in about.variable_value_labels.items():
        words = data[column].map(labels)
        if (
            words.count() < data[column].count()
        ):  # Labels on a few values, such as a scale's ends, say little.
            continue
        # SPSS calls any column of few values nominal until it is told otherwise.
        is_scale = words.nunique() <= 2 or answer_values([*words.dropna().unique()], options)
        if column in options.keys or (about.variable_measure.get(column) == "nominal" and not is_scale):
            data[column] = words.astype("category")
        else:
            ordinal.add(column)
    frame = from_dataframe(data.replace("", np.nan), options)
    return replace(frame, description=Description(ordinal=frozenset(ordinal)))


def read_r(content: Content, options: InputOptions) -> Frame:
    """An .rds or .RData file, with data frames, matrices or sparse matrices, which may stand in lists."""
    rdata = library("rdata", "Reading R's files", "stats")
    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(np.ma.filled(days.astype(float), np.nan), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s"),
    }
    converter, types = (
        rdata.conversion.SimpleConverter(constructors, default_encoding="utf-8"),
        rdata.parser.RObjectType,
    )

    def converted(stored: Any) -> Any:
        """A workspace may also hold functions, which the library can't always convert."""
        if stored.info.type is types.LIST:
            return rdata.conversion.convert_list(stored, converted)
        return None if stored.info.type in (types.CLO, types.ENV) else converter.convert(stored)

    with damage_reported("R file"), warnings.catch_warnings(action="ignore"):
        objects = dict(_tables(converted(rdata.parser.parse_data(content.read()).object)))
    name, notes = chosen([*objects], options)
    frame = _from_r(objects[name], options)
    return replace(frame, notes=(*notes, *frame.notes))


def _from_r(data: Any, options: InputOptions) -> Frame:
    if hasattr(data, "Dimnames"):
        matrix = csc_array((data.x, data.i, data.p), shape=tuple(data.Dim))
        matrix.check_format()  # scipy trusts the indices from here on.
        down, across = (None if names is None else pd.DataFrame(index=names) for names in data.Dimnames)
        return Annotated(matrix, down, across).oriented(options).frame(options)
    if isinstance(data, np.ndarray):
        return from_array(data)
    data = data if isinstance(data, pd.DataFrame) else data.to_pandas().rename_axis(index=None, columns=None)
    is_counted = np.array_equal(data.index, np.arange(1, len(data) + 1))
    return from_dataframe(data.reset_index(drop=is_counted) if is_counted else data, options)


def read_matlab(content: Content, options: InputOptions) -> Frame:
    with damage_reported("MATLAB file"), content.open() as stream:
        if content.read(10) == b"MATLAB 7.3":
            h5py = library("h5py", "Reading MATLAB 7.3", "omics")
            with h5py.File(stream, "r") as file:
                stored = {name: each for name, each in file.items() if isinstance(each, h5py.Dataset)}
                require_room(1, 1, 16 * sum(each.size for each in stored.values()))
                objects = dict(_tables({name: each[()].T for name, each in stored.items()}))
        else:
            from scipy.io import loadmat

            objects = dict(_tables(loadmat(stream, simplify_cells=True, spmatrix=False)))
    largest = max(objects, key=lambda name: np.prod(objects[name].shape), default=None)
    name, notes = chosen([*objects], options, largest)
    matrix = objects[name]
    frame = Annotated(matrix).oriented(options).frame(options) if issparse(matrix) else from_array(matrix)
    return replace(frame, notes=(*notes, *frame.notes))


def _tables(data: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The objects of two dimensions. One within a list or a struct is named like `study.counts`."""
    if isinstance(data, Mapping):
        for key, member in data.items():
            yield from _tables(member, f"{name}.{key}" if name else str(key))
    elif (
        isinstance(data, pd.DataFrame)
        or all(hasattr(data, slot) for slot in ("Dimnames", "i", "p", "x"))
        or (getattr(data, "ndim", 0) == 2 and data.dtype.kind in "biuf")
    ):
        yield name, data

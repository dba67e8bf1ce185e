"""AnnData, Cell Ranger's output, Matrix Market and BIOM."""

import json
import re
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.io import mminfo, mmread
from scipy.sparse import csr_array

from ipod_cli.data.formats.annotated import Annotated, holds_counts
from ipod_cli.data.formats.choice import chosen, library
from ipod_cli.data.formats.content import Content, damage_reported, open_content, require_room, unpacked
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.notes import inform
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.machine import require_memory

_BYTES_PER_ENTRY, _HEAD_BYTES = 60, 1 << 20
_OPTIONAL = {"type": None, "date": "", "generated_by": ""}
"""The library asks for these entries of a BIOM file, which other writers leave out."""
_GENES = "Gene Expression"


def read_hdf5(content: Content, options: InputOptions) -> Frame:
    h5py = library("h5py", "An HDF5 file, such as AnnData's, Cell Ranger's or BIOM's,", "omics")
    with damage_reported("HDF5 file"), content.open() as stream, h5py.File(stream, "r") as file:
        if {"obs", "var"} <= {*file}:
            return _h5ad(file, options).frame(options)
        if {"observation", "sample"} <= {*file}:
            return _from_biom(library("biom", "BIOM", "omics").Table.from_hdf5(file)).frame(options)
        if groups := [
            group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group
        ]:
            return _cell_ranger_hdf5(groups[0], options).frame(options)
    raise InputError("this HDF5 file is not AnnData's, Cell Ranger's or BIOM's: save its table as Parquet")


def _h5ad(file: Any, options: InputOptions) -> Annotated:
    io = library("anndata.io", "AnnData", "omics")

    def opened(stored: Any) -> Any:
        """Only a matrix by columns must be read whole."""
        if (encoding := stored.attrs.get("encoding-type", "array")) == "csc_matrix":
            require_memory(_BYTES_PER_ENTRY * len(stored["data"]), "reading the matrix", "save it as CSR")
            (matrix := io.read_elem(stored)).check_format()
            return csr_array(matrix)
        return stored if encoding == "array" else io.sparse_dataset(stored)

    paths = {"X": "X", **{name: f"layers/{name}" for name in file.get("layers", ())}, "raw": "raw/X"}
    layers = {name: opened(file[path]) for name, path in paths.items() if path in file}
    raw = io.read_elem(file["raw/var"]) if "raw/X" in file else None
    return _from_layers(layers, io.read_elem(file["obs"]), io.read_elem(file["var"]), raw, options)


def from_anndata(data: Any, options: InputOptions) -> Frame:
    layers = {"X": data.X, **data.layers, "raw": data.raw and data.raw.X}
    layers = {name: matrix for name, matrix in layers.items() if name and matrix is not None}
    return _from_layers(layers, data.obs, data.var, data.raw and data.raw.var, options).frame(options)


def _from_layers(
    layers: dict[str, Any],
    obs: pd.DataFrame,
    var: pd.DataFrame,
    raw: pd.DataFrame | None,
    options: InputOptions,
) -> Annotated:
    """Raw counts are preferred, since the model of counts needs them."""
    counts = next((name for name, matrix in layers.items() if holds_counts(matrix)), None)
    name, notes = chosen([*layers], options, counts)
    if name == counts and len(layers) > 1 and options.table is None:
        notes.append(inform("raw_counts", f"{name} was chosen because it holds raw counts"))
    return Annotated(layers[name], obs, raw if name == "raw" else var, tuple(notes))


def _cell_ranger_hdf5(group: Any, options: InputOptions) -> Annotated:
    def text(path: str) -> list[str]:
        return group[path].asstr("utf-8")[:].tolist()

    require_memory(_BYTES_PER_ENTRY * len(group["data"]), "reading the matrix", "give the filtered one")
    parts = tuple(group[part][:] for part in ("data", "indices", "indptr"))
    matrix = csr_array(parts, shape=tuple(group["shape"][:][::-1]))
    matrix.check_format()
    fields = [f"features/{name}" for name in ("id", "name", "feature_type")]
    features = pd.DataFrame(
        dict(enumerate(map(text, fields if "features" in group else ["genes", "gene_names"])))
    )
    return _from_cell_ranger(matrix, text("barcodes"), features, options)


def _from_cell_ranger(
    matrix: Any, barcodes: list[str], features: pd.DataFrame, options: InputOptions
) -> Annotated:
    """`features` has the ids, and perhaps the names and the types. Each type is a table."""
    if matrix.shape != (len(barcodes), len(features)):
        raise InputError("the matrix does not have a row for each feature and a column for each barcode")
    types = features.get(2, pd.Series(_GENES, features.index))
    kind, notes = chosen([*types.unique()], options, _GENES)
    is_kept = (types == kind).to_numpy()
    variables = pd.DataFrame({"id": features[0].to_numpy()}, features.get(1, features[0]))[is_kept]
    matrix = matrix if is_kept.all() else csr_array(matrix)[:, is_kept]
    return Annotated(matrix, pd.DataFrame(index=barcodes), variables, tuple(notes))


def read_matrix_market(content: Content, path: Path | None, options: InputOptions) -> Frame:
    """Cell Ranger puts the features and the barcodes in files beside it."""
    with damage_reported("Matrix Market file"):
        # Given an open file, scipy's reader seeks in it on leaving, and a failure there ends the process.
        rows, columns, entries, *_ = mminfo(BytesIO(content.read(_HEAD_BYTES)))
        require_room(rows, columns, 0)
        require_memory(_BYTES_PER_ENTRY * entries, "reading the matrix", "cut it down")
        matrix = mmread(BytesIO(content.read()), spmatrix=False)
        features, barcodes = (_beside(path, stem) for stem in ("features|genes", "barcodes"))
    if features is not None and barcodes is not None:
        return _from_cell_ranger(matrix.T, barcodes[0].tolist(), features, options).frame(options)
    message = f"the {rows:,} rows are read as observations: give --transpose if each is a variable"
    notes = (inform("rows_as_observations", message),) * (options.transpose is None)
    return Annotated(matrix, notes=notes).oriented(options).frame(options)


def _beside(matrix: Path | None, stems: str) -> pd.DataFrame | None:
    """The file that has one of these in place of `matrix` in its name."""
    if matrix is None or "matrix.mtx" not in matrix.name:
        return None
    pattern = re.escape(matrix.name.partition("matrix.mtx")[0]) + rf"({stems})\.tsv(\.gz)?"
    for file in sorted(matrix.parent.iterdir()):
        if re.fullmatch(pattern, file.name):
            with unpacked(open_content(file)).open() as stream:
                return pd.read_csv(stream, sep="\t", header=None, dtype=str, na_filter=False)
    return None


def read_biom_json(content: Content, options: InputOptions) -> Frame:
    biom = library("biom", "BIOM", "omics")
    with damage_reported("BIOM file"):
        return _from_biom(biom.Table.from_json(_OPTIONAL | json.loads(content.read()))).frame(options)


def _from_biom(table: Any) -> Annotated:
    """BIOM's observations are the taxa, and so our variables."""

    def about(axis: str) -> pd.DataFrame:
        records = [
            {
                name: "; ".join(map(str, cell)) if isinstance(cell, list) else cell
                for name, cell in each.items()
            }
            for each in table.metadata(axis=axis) or ()
        ]
        return pd.DataFrame(records or None, table.ids(axis))

    return Annotated(table.matrix_data.T, about("sample"), about("observation"))

"""Read an input of any format as a `Table`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ipod_cli.data.formats import columnar
from ipod_cli.data.formats.content import ZIP, Content, digest_of, open_content, unpacked
from ipod_cli.data.formats.delimited import read_delimited
from ipod_cli.data.formats.extraction import extract_table
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.formats.parts import parquet_parts, read_parts
from ipod_cli.data.formats.workbook import read_worksheets
from ipod_cli.data.table.assembly import assemble
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

type Source = "str | Path | pd.DataFrame | ArrayLike"
"""A path, "-" for standard input, a DataFrame, an array, a sparse matrix or an AnnData."""

_SIGNATURES = re.compile(
    rb"(?P<workbook>%b|\xd0\xcf\x11\xe0)"
    rb"|(?P<parquet>PAR1\x15)"  # PAR1 is also a gene.
    rb"|(?P<feather>ARROW1\0)"
    rb"|(?P<npy>\x93NUMPY)"
    rb"|(?P<hdf5>\x89HDF)"
    rb"|(?P<matrix_market>%%%%MatrixMarket)"
    rb'|(?P<biom>\s*\{\s*"\w+"\s*:)'
    rb"|(?P<spss>\$FL[23]@)"
    rb"|(?P<stata><stata_dta>|[h-s][\x01\x02]\x01)"
    rb"|(?P<r>(RD[AXB][23]\n)?([XB]\n[\0-\3]|A\r?\n[23]\r?\n\d{6}\r?\n))"
    rb"|(?P<matlab>MATLAB [57]\.\d MAT-file)" % ZIP
)


def read_table(source: Source, options: InputOptions | None = None, workers: Workers | None = None) -> Table:
    """Find the matrix in `source`. An InputError's message starts with the file's name."""
    options, workers = options or InputOptions(), workers or Workers()
    if not isinstance(source, str | Path):
        frame = _from_object(source, options)
        digest = digest_of(["\0".join(frame.names).encode(errors="replace"), frame.values.ravel(order="K")])
        return replace(assemble(frame, options, guess=False), digest=digest)
    name = "standard input" if str(source) == "-" else str(source)
    with errors_about(name):
        if parts := parquet_parts(Path(source)):
            contents, frame = [*map(Content, parts)], read_parts(Path(source), parts, options, workers)
        else:
            # Cell Ranger's folder stands for the matrix in it.
            matrices = [*Path(source).glob("*matrix.mtx*")]
            contents = [open_content(matrices[0] if len(matrices) == 1 else source)]
            frame = read_frame(contents[0], options, workers)
        digest = digest_of(piece for content in contents for piece in content.pieces())
        return replace(assemble(frame, options, guess=True), source=name, digest=digest)


def _from_object(data: Any, options: InputOptions) -> Frame:
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return columnar.from_dataframe(data, options)
    if hasattr(data, "obs_names"):
        from ipod_cli.data.formats.omics import from_anndata

        return from_anndata(data, options)
    if hasattr(data, "tocsr"):
        from ipod_cli.data.formats.annotated import Annotated

        return Annotated(data).oriented(options).frame(options)
    return columnar.from_array(data)


def read_frame(packed: Content, options: InputOptions, workers: Workers) -> Frame:
    """The first bytes tell the format, so the file's name does not matter."""
    content = unpacked(packed)
    signature = _SIGNATURES.match(content.read(256))
    match format := signature and signature.lastgroup:
        case None:
            return read_delimited(content, options, workers)
        case "workbook":
            grids = read_worksheets(content, options)
            return extract_table(grids, replace(options, table=options.table_number))[0]
        case "parquet":
            return columnar.read_parquet(content, options, workers)
        case "feather":
            return columnar.read_feather(content, options, workers)
        case "npy":
            return columnar.read_npy(content)
    from ipod_cli.data.formats import omics, packages  # They load pandas, which a text file can do without.

    match format:
        case "hdf5":
            return omics.read_hdf5(content, options)
        case "matrix_market":
            return omics.read_matrix_market(content, packed.path, options)
        case "biom":
            return omics.read_biom_json(content, options)
        case "r":
            return packages.read_r(content, options)
        case "matlab":
            return packages.read_matlab(content, options)
    return packages.read_labelled(content, options, is_spss=format == "spss")

"""A matrix with tables about its rows and its columns, as AnnData and BIOM hold. It may be sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.formats.columnar import spelt
from ipod_cli.data.formats.content import require_room
from ipod_cli.data.formats.frame import Description, Frame
from ipod_cli.data.names import make_unique, matching
from ipod_cli.data.notes import Note, counted, inform
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import blocks

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True)
class Annotated:
    matrix: Any
    """Observations × variables. It need only give runs of rows, so it may stay in its file."""
    observations: pd.DataFrame | None = None
    variables: pd.DataFrame | None = None
    """Their indexes are the labels and the names."""
    notes: tuple[Note, ...] = ()

    def oriented(self, options: InputOptions) -> Annotated:
        """For a matrix whose format does not say which way it stands."""
        if not options.transpose:
            return self
        note = inform(
            "transposed", f"each of the {counted(self.matrix.shape[0], 'row')} is read as a variable"
        )
        return Annotated(self.matrix.T, self.variables, self.observations, (*self.notes, note))

    def frame(self, options: InputOptions) -> Frame:
        """Only the variables that the options leave are made dense."""
        matrix = csr_array(self.matrix) if issparse(self.matrix) else self.matrix
        (n, p), about_rows, about_columns = matrix.shape, self.observations, self.variables
        if np.dtype(matrix.dtype).kind not in "biuf":
            raise InputError(f"the matrix must hold real numbers, not {matrix.dtype}")
        require_room(n, p, 0)
        given = (f"V{j + 1}" for j in range(p)) if about_columns is None else map(str, about_columns.index)
        names, renamed = make_unique([*given])
        kept, notes = _narrowed(matrix, np.array(names, object), options)
        require_room(n, int(kept.sum()), remedy="keep fewer with --top, --min-prevalence or --columns")
        values = np.empty((n, int(kept.sum())))
        for rows, block in _row_blocks(matrix):
            values[rows] = block[:, kept].toarray()
        cells, quantities = _as_text(about_rows, options)
        labels = [] if about_rows is None else [spelt(about_rows.index, options)[0]]
        headings = make_unique([*names, *cells, *["row"] * len(labels)])[0][p:]
        described = {name: each.filter(kept) for name, each in _as_text(about_columns, options)[0].items()}
        return Frame(
            names=[*np.compress(kept, np.array(names, object)), *headings],
            values=values,
            text=dict(enumerate([*cells.values(), *labels], values.shape[1])),
            label_column=values.shape[1] + len(cells) if labels else None,
            annotations={name: each.fill_null("").to_pylist() for name, each in described.items()},
            description=Description(
                metadata=frozenset(headings),
                quantities=frozenset(
                    new for old, new in zip(cells, headings, strict=False) if old in quantities
                ),
                omitted=tuple(np.compress(~kept, np.array(names, object))),
            ),
            is_settled=True,
            notes=(*self.notes, *renamed, *notes),
        )


def holds_counts(matrix: Any) -> bool:
    """Judged by the first rows."""
    values = csr_array((csr_array(matrix) if issparse(matrix) else matrix)[:200]).data.astype(float)
    return bool(len(values) and ((values >= 0) & (values == np.floor(values))).all())


def _as_text(table: pd.DataFrame | None, options: InputOptions) -> tuple[dict[str, pa.Array], set[str]]:
    """Its columns, and the names of those that hold numbers."""
    columns = {} if table is None else {str(name): column for name, column in table.items()}
    cells = {name: spelt(column, options)[0] for name, column in columns.items()}
    return cells, {name for name, column in columns.items() if column.dtype.kind in "iuf"}


def _row_blocks(matrix: Any) -> Iterator[tuple[slice, csr_array]]:
    for rows in blocks(matrix.shape[0], max(1, _BLOCK_CELLS // max(matrix.shape[1], 1))):
        block = csr_array(matrix[rows]).astype(float)
        block.check_format()  # scipy trusts the indices from here on.
        block.sum_duplicates()
        yield rows, block


def _narrowed(matrix: Any, names: np.ndarray, options: InputOptions) -> tuple[Mask, list[Note]]:
    """The columns that preparation could keep. It then applies the same options again, to these."""
    listed, notes = names.tolist(), []
    kept = matching(listed, options.columns) if options.columns else np.ones(len(names), bool)
    kept &= ~matching(listed, options.exclude)
    drivers = matching(listed, (*options.covariates, *options.keys, *options.time))

    def leave_out(columns: Mask, kind: str, reason: str) -> None:
        if (columns := columns & ~drivers).any():
            notes.append(
                inform(kind, f"left out {counted(int(columns.sum()), 'column')} {reason}", [*names[columns]])
            )
        kept[columns] = False

    leave_out(~kept, "unselected_columns", "as asked")
    # Differences and log-ratios would change the ranking beyond what the sparse cells can tell.
    top = options.top if set(options.transform) <= {"none", "log1p", "log-entropy"} else None
    is_of_all_rows = not (options.group_by or options.last or options.until or options.between)
    if top or options.min_prevalence:
        counts, variances = _moments(matrix, bool({"log1p", "log-entropy"} & {*options.transform}))
        needed = options.rows_needed(matrix.shape[0]) if is_of_all_rows else 1
        leave_out(kept & (counts < needed), "rare_columns", f"with fewer than {needed:,} values other than 0")
    if top:
        # Where only some rows will rank them, twice as many stay for that.
        ranked = np.argsort(-np.where(kept & ~drivers, variances, -np.inf), kind="stable")
        beyond = np.isin(np.arange(len(names)), ranked[top * (1 if is_of_all_rows else 2) :])
        leave_out(kept & beyond, "top_columns", "of lesser variance")
    return kept | drivers, notes


def _moments(matrix: Any, is_logged: bool) -> tuple[Floats, Floats]:
    """Each column's count of cells other than 0, and its variance. One that is mostly gaps gets none."""
    (n, p), sums = matrix.shape, np.zeros((4, matrix.shape[1]))
    for _, block in _row_blocks(matrix):
        gaps, values = np.isnan(block.data), np.nan_to_num(block.data)
        # A value that the transform refuses keeps its column, so that it is reported.
        values = np.log1p(values.clip(-1 + 1e-16)) if is_logged else values
        sums += [np.bincount(block.indices, each, p) for each in (values != 0, gaps, values, values**2)]
    counts, gaps, totals, squares = sums
    cells = (n - gaps).clip(1)
    return counts, np.where(2 * gaps > n, 0, squares / cells - (totals / cells) ** 2)

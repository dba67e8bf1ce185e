"""Known drivers: find them, line them up with the rows, and regress them out."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.linalg import orth

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.content import require_room
from ipod_cli.data.names import matching, split_names
from ipod_cli.data.notes import Note, counted, inform, warn
from ipod_cli.data.preparation.diagnostics import looks_like_levels
from ipod_cli.data.preparation.transforms import DIFFERENCING, apply_transforms
from ipod_cli.data.reading import read_table
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.reshaping import encode
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class Covariates:
    names: list[str]
    design: Floats
    """A row for each row of the input, in its order, with NaN where a covariate is unknown."""

    def of(self, table: Table) -> Floats:
        return self.design[table.rows.positions]


def gather_covariates(table: Table, options: InputOptions, workers: Workers) -> tuple[Table, Covariates]:
    """Take the covariates' columns out of the table, and read the covariates' files."""
    known = [*table.names, *table.text]
    given = split_names(options.covariates, {*known, *filter(_is_file, options.covariates)})
    files = [item for item in given if item not in known and _is_file(item)]
    is_covariate = matching(known, tuple(item for item in given if item not in files), "--covariates")
    numeric, p = is_covariate[: len(table.names)], len(table.names)
    text = {
        name: table.text[name] for name, chosen in zip(table.text, is_covariate[p:], strict=True) if chosen
    }
    own = replace(table.keep_columns(numeric), text=text, notes=())
    table = table.keep_columns(~numeric)
    table = replace(table, text={name: cells for name, cells in table.text.items() if name not in text})
    if own.names and DIFFERENCING.intersection(options.transform):
        # An index's price must become a return with the stocks'. A batch number or an age needs no logarithm.
        own = apply_transforms(own, [name for name in options.transform if name != "clr"], workers)[0]
        table = table.noted(inform("transformed_covariates", "transformed like the variables", own.names))
    parts = [(own, own.rows.positions, np.arange(len(own.values)))]
    for file in files:
        side = _read_covariates(file, options)
        rows, note = _join(table.rows, side, bool(DIFFERENCING.intersection(options.transform)))
        parts.append((side, table.rows.positions[rows >= 0], rows[rows >= 0]))
        table = table.noted(*side.notes, note)
    designs = []
    for part, positions, rows in parts:
        columns = np.hstack(
            [part.values[rows], *(_indicators(name, cells.take(rows)) for name, cells in part.text.items())]
        )
        designs.append(np.full((table.rows.in_input, columns.shape[1]), np.nan))
        designs[-1][positions] = columns
        if np.isinf(part.values).any():
            raise InputError(f"in the covariates, {part.first_cell(np.isinf(part.values))}")
    return table, Covariates(
        [name for part, _, _ in parts for name in (*part.names, *part.text)], np.hstack(designs)
    )


def drop_uncovered_rows(table: Table, covariates: Covariates, options: InputOptions) -> Table:
    unknown = np.any(np.isnan(covariates.of(table)), axis=1)
    if unknown.any() and options.missing == "error":
        (row,) = table.rows.describe(np.flatnonzero(unknown)[:1])
        raise InputError(f"{row} lacks a covariate, and --missing error allows no gaps")
    return table.drop_rows(unknown, "rows_without_covariates", "lacking a covariate")


def regress_out(table: Table, covariates: Covariates) -> tuple[Table, int, Mask]:
    """The residuals about the same means, the degrees of freedom spent, and which columns have some left."""
    design = covariates.of(table)
    design = design[:, np.ptp(design, axis=0) > 0]
    design = (design - design.mean(axis=0)) / np.ptp(design, axis=0)
    basis = orth(design, rcond=1e-9) if design.size else design
    n, spent = basis.shape
    if n - spent < 4:
        raise InputError(f"--covariates take {spent:,} degrees of freedom, too many for {counted(n, 'row')}")
    means = table.values.mean(axis=0)
    values = table.values - means
    before = np.einsum("ij,ij->j", values, values)
    values -= basis @ (basis.T @ values)
    explained = np.einsum("ij,ij->j", values, values) < 1e-10 * before
    values += means
    table = replace(table, values=values).noted(inform("covariates", "regressed out", covariates.names))
    return (
        table.drop_columns(explained, "explained_columns", "that the covariates determine"),
        spent,
        ~explained,
    )


def _is_file(item: str) -> bool:
    try:
        return Path(item).exists() and not Path(item).is_dir()
    except OSError:  # Too long for a path.
        return False


def _read_covariates(file: str, options: InputOptions) -> Table:
    side = read_table(file, InputOptions(na_values=options.na_values, day_first=options.day_first))
    notes = [
        replace(note, message=f"{file}: {note.message}") for note in side.notes if note.kind != "row_labels"
    ]
    if side.names and looks_like_levels(side.values):
        notes.append(warn("level_covariates", f"{file} seems to hold price levels, and is used as it is"))
    side, labels = replace(side, notes=tuple(notes)), side.rows.labels
    if labels is None:
        return side
    if pc.count_distinct(labels).as_py() < len(labels) and side.rows.dates is None:
        return replace(side, rows=replace(side.rows, labels=None))  # A category, so itself a covariate.
    side = replace(
        side, text={name: cells for name, cells in side.text.items() if name != side.row_label_name}
    )
    if not (side.names or side.text):
        raise InputError(f"--covariates {file} holds only row labels")
    return side


def _join(rows: RowIndex, side: Table, differenced: bool) -> tuple[Indices, Note]:
    """For each of `rows`, its row in `side`, or −1."""
    labelled = rows.labels is not None and side.rows.labels is not None
    if labelled:
        dated = rows.dates is not None and side.rows.dates is not None
        ours, theirs = (
            pa.array(r.dates) if dated else pc.cast(r.labels, pa.large_string()) for r in (rows, side.rows)
        )
        if pc.count_distinct(theirs).as_py() < len(theirs):
            raise InputError(f"--covariates {side.source} has several rows of the same date")
        if (found := pc.index_in(ours, theirs).fill_null(-1).to_numpy().astype(np.int64)).max() >= 0:
            return found, inform("covariates_joined", f"joined {side.source} on the row labels")
    # A file of returns is one row shorter than the prices.
    short = rows.in_input - len(side.values)
    if short not in (0, int(differenced)):
        raise InputError(
            f"--covariates {side.source} shares no row labels with the data, "
            f"and has {len(side.values):,} rows against {rows.in_input:,}"
        )
    in_file_order = np.append(side.rows.positions.argsort(), -1)
    why = "no row label matches" if labelled else "there are no row labels on both sides"
    message = f"joined {side.source} by position, since {why}"
    return in_file_order[rows.positions - short], (warn if labelled else inform)(
        "covariates_by_position", message
    )


def _indicators(name: str, cells: pa.Array) -> Floats:
    """A column for each level."""
    codes, levels = encode(cells)
    if len(levels) > max(2, len(codes) / 2):
        raise InputError(
            f"the covariate {name} has {len(levels):,} levels in {len(codes):,} rows: leave it out"
        )
    require_room(len(codes), len(levels), 48)
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(levels)))

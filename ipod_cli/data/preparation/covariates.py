"""Known drivers: find them, and line them up with the rows."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Indices
from ipod_cli.data.names import make_unique, matching, split_names
from ipod_cli.data.notes import Note, inform, warn
from ipod_cli.data.preparation.diagnostics import looks_like_levels
from ipod_cli.data.preparation.transforms import DIFFERENCING
from ipod_cli.data.reading import read_table
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.reshaping import encode
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions


def gather_covariates(table: Table, options: InputOptions) -> Table:
    """The covariates of each row, from the table's own columns and from files. Its notes are its own."""
    known = [*table.names, *table.text]
    given = split_names(options.covariates, {*known, *filter(_is_file, options.covariates)})
    files = [item for item in given if item not in known and _is_file(item)]
    is_covariate = matching(known, tuple(item for item in given if item not in files), "--covariates")
    found = replace(table.without(set(compress(known, ~is_covariate))), annotations={}, notes=())
    differenced = bool(DIFFERENCING.intersection(options.transform))
    if found.names and differenced:
        found = found.noted(inform("transformed_covariates", "transformed like the variables", found.names))
    for file in files:
        side = _read_covariates(file, options)
        rows, note = _join(table.rows, side, differenced)
        names = make_unique([*known, *side.names, *side.text])[0][len(known) :]
        known += names
        values = np.hstack([found.values, np.where(rows[:, None] < 0, np.nan, side.values[rows])])
        cells = [column.take(pa.array(rows, mask=rows < 0)) for column in side.text.values()]
        text = found.text | dict(zip(names[len(side.names) :], cells, strict=True))
        found = replace(found, values=values, names=found.names + names[: len(side.names)], text=text)
        found = found.noted(*side.notes, note)
    if np.isinf(found.values).any():
        raise InputError(f"in the covariates, {found.first_cell(np.isinf(found.values))}")
    for name, column in found.text.items():
        codes, levels = encode(column)
        if np.sum(np.bincount(codes[codes >= 0]) == 1) > len(column) / 2:
            raise InputError(
                f"the covariate {name} has {len(levels):,} levels in {len(column):,} rows, "
                "so most rows are alone in theirs: leave it out"
            )
    return found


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
    side = side.without([side.row_label_name])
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

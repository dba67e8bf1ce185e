"""Known drivers: find them, line them up with the rows, and regress them out."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.linalg import orth

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.formats.content import require_room
from ipod_cli.data.names import make_unique, matching, positions_of, split_names
from ipod_cli.data.notes import Note, counted, inform, warn
from ipod_cli.data.preparation.diagnostics import looks_like_levels
from ipod_cli.data.preparation.transforms import DIFFERENCING, Step, apply_transforms, learn_transforms
from ipod_cli.data.reading import read_table
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions, Missing
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class Coding:
    """How covariates become the columns of a design: the numeric ones, then an indicator of each level."""

    numeric: list[str]
    transformed: list[str]
    """Those that go through `transforms`: an index's price must become a return with the stocks'."""
    transforms: list[Step]
    categorical: list[str]
    levels: list[list[str]]

    def design(self, covariates: Table, positions: Indices, workers: Workers) -> Floats:
        """For the rows at `positions`, with NaN where a covariate is unknown."""
        own = apply_transforms(covariates.select(self.transformed), self.transforms, workers).at(positions)
        covariates = covariates.at(positions)
        columns = [np.array(covariates.select(self.numeric).values)]
        columns[0][:, positions_of(self.transformed, self.numeric)] = own.values
        for name, levels in zip(self.categorical, self.levels, strict=True):
            require_room(len(positions), len(levels), 48)
            cells = column_as_text(covariates, name, "--covariates")
            codes = pc.index_in(cells, pa.array(levels, cells.type)).fill_null(-1).to_numpy()[:, None]
            # A new level has no indicator, and so the mean effect of the known ones, which sum to zero.
            columns.append(np.where(np.array(cells.is_null())[:, None], np.nan, codes == range(len(levels))))
        return np.hstack(columns)


@dataclass(frozen=True, eq=False)
class Regression:
    coding: Coding
    means: Floats
    covariance: Floats
    """Both of the design's q columns."""
    coefficients: Floats
    """q × p. With Σ the residuals' covariance, the total is Σ + coefficients′ · covariance · coefficients."""

    def remove(self, table: Table, covariates: Table, workers: Workers) -> Table:
        """The residuals, about the variables' own means."""
        design = self.coding.design(covariates, table.rows.positions, workers)
        fitted = (design - self.means) @ self.coefficients
        return replace(table, values=np.subtract(table.values, fitted, out=fitted))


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
        if (levels := pc.count_distinct(column).as_py()) > max(2, len(column) / 2):
            raise InputError(
                f"the covariate {name} has {levels:,} levels in {len(column):,} rows: leave it out"
            )
    return found


def learn_coding(
    covariates: Table, own: list[str], options: InputOptions, training: Indices | None, workers: Workers
) -> Coding:
    """`own` are the input's columns. They are transformed only for differences: an age needs no logarithm."""
    differenced = DIFFERENCING.intersection(options.transform)
    transformed = [name for name in covariates.names if differenced and name in own]
    transforms = [name for name in options.transform if transformed and name != "clr"]
    steps = learn_transforms(covariates.select(transformed), transforms, training, workers)[1]
    levels = [encode(cells)[1].to_pylist() for cells in covariates.at(training).text.values()]
    return Coding(covariates.names, transformed, steps, list(covariates.text), levels)


def drop_uncovered_rows(table: Table, design: Floats, policy: Missing) -> Table:
    unknown = np.any(np.isnan(design), axis=1)
    if unknown.any() and policy == "error":
        (row,) = table.rows.describe(np.flatnonzero(unknown)[:1])
        raise InputError(f"{row} lacks a covariate, and --missing error allows no gaps")
    return table.drop_rows(unknown, "rows_without_covariates", "lacking a covariate")


def regress(table: Table, coding: Coding, design: Floats) -> tuple[Table, Regression, Floats]:
    """The columns that least squares leaves something of, their regression, and the design's basis."""
    means, ranges = design.mean(axis=0), np.ptp(design, axis=0)
    centred, ranges = design - means, np.where(ranges > 0, ranges, np.inf)
    basis = orth(centred / ranges, rcond=1e-9)
    n, spent = basis.shape
    if n - spent < 4:
        raise InputError(f"--covariates take {spent:,} degrees of freedom, too many for {counted(n, 'row')}")
    values = table.values - table.values.mean(axis=0)
    projections = basis.T @ values
    explained = np.sum(projections**2, axis=0) > (1 - 1e-10) * np.einsum("ij,ij->j", values, values)
    coefficients = np.linalg.pinv(basis.T @ centred / ranges) / ranges[:, None] @ projections[:, ~explained]
    table = table.noted(inform("covariates", "regressed out", [*coding.numeric, *coding.categorical]))
    table = table.drop_columns(explained, "explained_columns", "that the covariates determine")
    return table, Regression(coding, means, centred.T @ centred / (n - 1), coefficients), basis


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

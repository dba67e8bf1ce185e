"""Rearrange a table's rows: transpose it, widen a long one, or split it into groups."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from ipod_cli.arrays import Indices, Mask
from ipod_cli.data.formats.cells import PLAIN, as_text
from ipod_cli.data.formats.content import require_room
from ipod_cli.data.formats.frame import Description, known
from ipod_cli.data.names import make_unique, matching, no_such_column, split_names
from ipod_cli.data.notes import counted, inform
from ipod_cli.data.table.labelled import RowIndex, Table, errors_about
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

MAX_GROUPS = 10_000


def column_as_text(table: Table, name: str, option: str) -> pa.Array:
    """The cells of the column that `option` names, whether numeric or not."""
    if name in table.text:
        return table.text[name]
    if name not in table.names:
        raise no_such_column(option, name, [*table.text, *table.names])
    return as_text(table.values[:, table.names.index(name)])


def encode(cells: pa.Array) -> tuple[Indices, pa.Array]:
    """Each cell's position among the distinct values, −1 for null; and those values, as they first appear."""
    encoded = cells.dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary


def transpose(table: Table, is_sample: Mask) -> Table:
    """The row labels become names. Text columns, and numeric ones of a known kind, become annotations."""
    count, labels, others = len(table.values), table.rows.labels, table.names_of(~is_sample)
    names, notes = make_unique(
        [f"V{row + 1}" for row in range(count)] if labels is None else labels.to_pylist()
    )
    if others:
        notes.append(inform("not_samples", "these columns are not read as samples (see --samples)", others))
    described = [name for name in table.text if labels is None or name != table.row_label_name]
    described += compress(others, known(others, "annotation"))
    annotations = {name: column_as_text(table, name, "").fill_null("").to_pylist() for name in described}
    table = table.keep_columns(is_sample)
    samples = pa.array(table.names, pa.string())
    text = {name: pa.array(cells, mask=np.equal(cells, "")) for name, cells in table.annotations.items()}
    quantities = [name for name, cells in text.items() if not PLAIN.parse(cells)[1].any()]
    return replace(
        table,
        values=table.values.T,
        names=names,
        rows=RowIndex(positions=np.arange(len(samples)), in_input=len(samples), labels=samples),
        text=text,
        description=Description(metadata=frozenset(text), quantities=frozenset(quantities)),
        annotations=annotations,
    ).noted(inform("transposed", f"each of the {counted(count, 'row')} is read as a variable"), *notes)


def widen(table: Table, options: InputOptions) -> Table:
    """Pivot on `options.long`. A row is a label within any group, subject and time that the options name."""
    row_column, name_column, value_column = options.long
    keys = {name: column_as_text(table, name, "--long") for name in (row_column, name_column)}
    if value_column not in table.names:
        column_as_text(table, value_column, "--long")
        raise InputError(f"--long takes its values from {value_column}, which is not numeric")
    for name, cells in keys.items():
        if cells.null_count:
            (row,) = table.rows.describe(np.flatnonzero(cells.is_null())[:1])
            raise InputError(f"{row}, column {name} is empty, so --long has no place for its value")
    columns, names = encode(keys.pop(name_column))
    rows = encode(keys[row_column])[0]
    for name in (*options.keys[2:], *split_names(options.time, table.names)):
        if name in (*table.text, *table.names):
            keys[name] = column_as_text(table, name, "--long")
            rows = encode(pa.array(encode(keys[name])[0] * len(rows) + rows))[0]
    firsts = np.unique(rows, return_index=True)[1]
    require_room(len(firsts), len(names))
    owner = np.full((len(firsts), len(names)), -1)
    owner[rows, columns] = np.arange(len(rows))
    given = table.values[:, table.names.index(value_column)]
    lines = owner[rows, columns]
    if (clashes := np.flatnonzero(~np.isclose(given, given[lines], 0, 0, equal_nan=True))).size:
        first = clashes[0]
        raise InputError(
            f"rows {first + 1} and {lines[first] + 1} give different values for "
            f"{keys[row_column][first]} and {names[columns[first]]}: "
            "remove one, or give --group-by or --subject"
        )
    if (repeats := np.flatnonzero(lines != np.arange(len(rows)))).size:
        merged = table.rows.describe(repeats)
        table = table.noted(inform("repeated_lines", "merged the lines that a later one repeats", merged))
    drivers = _row_covariates(table, options, rows, firsts)
    values = np.append(given, np.nan)[owner]
    values = np.hstack([values, drivers.values]) if drivers.names else values
    text = drivers.text | {name: cells.take(firsts) for name, cells in keys.items()}
    wide = RowIndex(
        positions=np.arange(len(firsts)), in_input=len(firsts), labels=text[row_column], label_name=row_column
    )
    note = inform(
        "long_form", f"{counted(len(rows), 'line')} make {len(firsts):,} rows of {len(names):,} variables"
    )
    unique = make_unique(names.to_pylist() + drivers.names)[0]
    return Table(values=values, names=unique, rows=wide, text=text, notes=(*table.notes, note))


def _row_covariates(table: Table, options: InputOptions, rows: Indices, firsts: Indices) -> Table:
    """The columns of a long table that --covariates names, with one value for each of the wide `rows`."""
    names = [*table.names, *table.text]
    table = table.without({*compress(names, ~matching(names, options.covariates)), *options.long})
    for name in (*table.names, *table.text):
        codes = encode(column_as_text(table, name, "--covariates"))[0]
        if (clashes := np.flatnonzero(codes != codes[firsts][rows])).size:
            raise InputError(
                f"the covariate {name} must be the same on all lines of a {options.long[0]}, "
                f"but rows {firsts[rows[clashes[0]]] + 1} and {clashes[0] + 1} differ"
            )
    return table.take_rows(firsts)


def split_groups(table: Table, column: str) -> dict[str, Table]:
    """One table for each value of `column`, in order of first appearance, without that column."""
    with errors_about(table.source):
        codes, groups = encode(column_as_text(table, column, "--group-by"))
        if not 0 < len(groups) <= min(MAX_GROUPS, len(codes) / 2):
            raise InputError(f"--group-by {column} would make {len(groups):,} groups of {len(codes):,} rows")
    table = table.without([column])
    table, codes = table.drop_rows(codes < 0, "ungrouped_rows", f"with no {column}"), codes[codes >= 0]
    members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return {group: table.take_rows(rows) for group, rows in zip(groups.to_pylist(), members, strict=True)}

"""Split a table by the values of one column."""

from dataclasses import replace

import numpy as np

from ipod_cli.data.reading import errors_about
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.errors import InputError

MAX_GROUPS = 10_000


def split_groups(table: Table, column: str) -> dict[str, Table]:
    """One table for each value of `column`, in order of first appearance, without that column."""
    with errors_about(table.source):
        codes, groups = encode(column_as_text(table, column, "--group-by"))
        if not 0 < len(groups) <= min(MAX_GROUPS, len(codes) / 2):
            raise InputError(f"--group-by {column} would make {len(groups):,} groups of {len(codes):,} rows")
    table = table.keep_columns(np.array([name != column for name in table.names], bool))
    table = replace(table, text={name: cells for name, cells in table.text.items() if name != column})
    table, codes = table.drop_rows(codes < 0, "ungrouped_rows", f"with no {column}"), codes[codes >= 0]
    members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return {group: table.take_rows(rows) for group, rows in zip(groups.to_pylist(), members, strict=True)}

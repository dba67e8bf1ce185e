"""Split a table by the values of one column."""

from dataclasses import replace

import numpy as np

from ipod_cli.data.table import Table


def split_groups(table: Table, column: str) -> dict[str, Table]:
    """One table for each value of `column`, in order of first appearance."""
    labels = np.array(table.text[column].to_pylist())
    return {
        str(label): replace(
            table,
            values=table.values[labels == label],
            row_labels=table.row_labels.filter(labels == label),
            text={},
        )
        for label in dict.fromkeys(labels)
    }

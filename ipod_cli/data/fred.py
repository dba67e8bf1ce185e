"""The transformation codes of FRED-MD and FRED-QD (McCracken and Ng 2016)."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.notes import counted, inform
from ipod_cli.data.table import Table
from ipod_cli.errors import InputError

# Codes 1 to 3 start from the level, 4 to 6 from its logarithm, and 7 from its growth rate.
_DIFFERENCES = np.array([0, 1, 2, 0, 1, 2, 1])


def apply_codes(table: Table, codes: Floats) -> Table:
    """Make each series stationary as its code says. The first rows are lost to the differences."""
    if (unknown := ~np.isin(codes, np.arange(1, 8))).any():
        raise InputError(f"the transformation code of {table.names_of(unknown)[0]} is not one of 1 to 7")
    logged, growth = (codes >= 4) & (codes <= 6), codes == 7
    if (impossible := ((table.values <= 0) & logged) | ((table.values == 0) & growth)).any():
        raise InputError(f"{table.first_cell(impossible)}, which its transformation code does not allow")
    values = table.values.copy()
    values[:, logged] = np.log(values[:, logged])
    values[1:, growth] = values[1:, growth] / values[:-1, growth] - 1
    differences = _DIFFERENCES[codes.astype(int) - 1]
    for order in (1, 2):
        values[1:, differences >= order] = np.diff(values[:, differences >= order], axis=0)
    lost = int((differences + growth).max(initial=0))
    note = inform(
        "transformation_codes", f"applied the transformation codes, which use up {counted(lost, 'row')}"
    )
    return replace(table, values=values).take_rows(slice(lost, None)).noted(note)

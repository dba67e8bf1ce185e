"""Bring subjects who were measured in other units, as by another scanner, to those of the typical subject."""

from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.notes import counted, inform
from ipod_cli.data.table.labelled import Table
from ipod_cli.linalg.design import Design

_OTHER_UNITS = 10
"""People do not differ by this factor in the spread of all their variables at once."""
_LEAST_CELLS = 20
"""Fewer could do so by chance."""


def in_common_units(table: Table, typical: Floats | None = None) -> tuple[Table, Floats | None]:
    """Also returns the typical subject's variances, if any subject was rescaled. They can be given again.

    Whole numbers are answers or counts, which have no units. A subject's means stay as they are.
    """
    panel = table.rows.panel
    if panel is None or table.rows.subject is None or not (panel.sizes > 1).any():
        return table, None
    deviations = Design(panel.labels, table.values[:, :0]).within(table.values)
    counts = (panel.members @ ~np.isnan(deviations) - 1).clip(0)
    squares = panel.members @ np.nan_to_num(deviations) ** 2
    if typical is None:
        typical = squares.sum(axis=0) / counts.sum(axis=0).clip(1)
        ratios = _ratios(squares, counts, typical)
        typical *= np.quantile(ratios[panel.sizes > 1], 0.5, method="higher")
    spreads = np.sqrt(_ratios(squares, counts, typical))
    has_units = (panel.members @ (table.values > np.floor(table.values))).any(axis=1)
    is_other = (spreads > _OTHER_UNITS) | ((spreads > 0) & (spreads < 1 / _OTHER_UNITS))
    is_other &= has_units & (counts.sum(axis=1) >= _LEAST_CELLS)
    if not is_other.any():
        return table, None
    message = (
        f"rescaled {counted(int(is_other.sum()), 'subject')} whose values seem to be in other units, from"
    )
    note = inform("other_units", message, table.rows.describe(np.unique(panel.firsts)[is_other]))
    changes = 1 / np.where(is_other, spreads, 1) - 1
    return replace(table, values=table.values + deviations * changes[panel.labels, None]).noted(note), typical


def _ratios(squares: Floats, counts: Floats, variances: Floats) -> Floats:
    """Each subject's variance over these, in the mean over its cells."""
    return squares @ (1 / (variances + 1e-200)) / counts.sum(axis=1).clip(1)

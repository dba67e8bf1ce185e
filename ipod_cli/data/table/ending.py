"""End a table where --until says."""

import re

import numpy as np

from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.table.dates import COMPACT_DATE
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError

_ISO_DATE = r"\d{4}(-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?)?"


def end_at(table: Table, until: str) -> Table:
    """Keep the rows, which are in time order, up to the last with this label or within this date."""
    rows, count = table.rows, len(table.values)
    if len(found := np.flatnonzero(np.array(table.row_labels.cast("str").to_pylist(), object) == until)):
        end = found[-1] + 1
    elif rows.dates is None:
        last = table.row_labels[-1]
        raise InputError(
            f"--until {until} is no row's {'label' if rows.labels else 'number'}: the last is {last}"
        )
    else:
        period = _period(until)
        end = int(np.count_nonzero(rows.dates.astype(period.dtype) <= period))
        if not end:
            raise InputError(f"--until {until} is before the first row, {table.row_labels[0]}")
        if rows.dates[-1].astype(period.dtype) < period:
            return table.noted(
                warn("early_end", f"the data end at {table.row_labels[-1]}, before --until {until}")
            )
    note = inform(
        "until", f"ended at {table.row_labels[end - 1]}, leaving out {counted(count - end, 'later row')}"
    )
    return table.take_rows(slice(end)).noted(note) if end < count else table


def _period(text: str) -> np.datetime64:
    """A year, a month, a day or an instant."""
    iso = "-".join(filter(None, (text[:4], text[4:6], text[6:]))) if re.match(COMPACT_DATE, text) else text
    try:
        if re.fullmatch(_ISO_DATE, iso):
            return np.datetime64(iso)
    except ValueError:
        pass
    raise InputError(f"--until {text} is neither a row's label nor a date like 2024-03-31")

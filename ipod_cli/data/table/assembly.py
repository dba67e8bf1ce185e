"""Give each column of a frame its role, and each row its place in time."""

import re
from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.formats.cells import as_number, matches
from ipod_cli.data.formats.frame import Frame
from ipod_cli.data.names import make_unique, matching
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.table.dates import parse_dates
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.labels import find_row_labels
from ipod_cli.data.table.reshaping import transpose, widen
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_SUMMARY = r"(?i)^((grand |sub)?totals?|sum|mean|average|avg|median|std|stdev|std\.? dev\.?|min|max|count):?$"
_TIME_NAME = re.compile(r"(?i)date|dt$|time|year|day|period")


def assemble(frame: Frame, options: InputOptions, guess: bool) -> Table:
    """Without `guess`, as for a DataFrame, no row or numeric column is taken for anything but data."""
    if not len(frame.values):
        raise InputError("the table has no rows")
    transposed = frame.variables_in_rows if options.transpose is None else options.transpose
    if options.long:
        frame, transposed = replace(frame, label_column=None), False
    else:
        frame = find_row_labels(frame, options, guess, transposed)
    table = _as_table(frame, options, transposed)
    table = _blank_out(table, [*frame.missing_codes, *map(as_number, options.na_values)])
    if guess:
        table = _drop_summary_rows(_drop_blank_rows(table), bool(options.covariance or transposed))
    if options.long:
        table = widen(table, options)
    elif transposed:
        table = transpose(table)
    if not options.covariance:
        table = _in_time_order(table, options)
    if frame.transformation_codes is not None and not (options.long or transposed):
        table = apply_codes(table, frame.transformation_codes[frame.numeric_columns])
    return table


def _as_table(frame: Frame, options: InputOptions, transposed: bool) -> Table:
    label, names = frame.label_column, list(frame.names)
    if label is not None and not names[label] and "row" not in names:
        names[label] = "row"
    # The counter that pandas or R put in front of better labels is of no further use.
    counter = 0 if label not in (None, 0) and 0 in frame.text and names[0] in ("", "Unnamed: 0") else None
    names, renamed = make_unique(
        [name or "counter" * (column == counter) for column, name in enumerate(names)]
    )
    _refuse_strays(frame, names, options, transposed)
    count = len(frame.values)
    rows, notes = RowIndex(positions=np.arange(count), in_input=count), [*frame.notes, *renamed]
    if label is not None:
        rows = replace(rows, labels=frame.text[label].fill_null(""), label_name=names[label])
        column = f"column {names[label]}" if frame.names[label] else "the unnamed column"
        notes.append(inform("row_labels", f"{column} holds the {'names' if transposed else 'row labels'}"))
    return Table(
        values=frame.values,
        names=[names[column] for column in frame.numeric_columns],
        rows=rows,
        text={names[column]: cells for column, cells in sorted(frame.text.items()) if column != counter},
        notes=tuple(notes),
    )


def _refuse_strays(frame: Frame, names: list[str], options: InputOptions, transposed: bool) -> None:
    """A word in a numeric column is an error, unless that column is not wanted as numbers anyway."""
    strays = {
        names[column]: sentence for column, sentence in frame.strays.items() if column != frame.label_column
    }
    suspects = list(strays)
    if options.long:
        wanted = np.array([name == options.long[2] for name in suspects], bool)
    elif transposed:
        wanted = ~matching(suspects, options.exclude)
    else:
        wanted = matching(suspects, options.columns or ("*",)) | matching(suspects, options.covariates)
        wanted &= ~matching(suspects, (*options.exclude, options.group_by or ""))
    for name in np.array(suspects, object)[wanted][:1]:
        remedies = "--row-labels if the column holds labels" if name == names[0] else "--exclude the column"
        raise InputError(f"{strays[name]}. Correct it, give --na-value if it marks a gap, or {remedies}")


def _blank_out(table: Table, numbers: list[float | None]) -> Table:
    codes = sorted({number for number in numbers if number is not None})
    if not codes or not (coded := np.isin(table.values, codes)).any():
        return table
    message = f"read {counted(int(coded.sum()), 'cell')} as gaps, for holding a missing-value code"
    note = inform("missing_codes", message, [f"{code:g}" for code in codes])
    return replace(table, values=np.where(coded, np.nan, table.values)).noted(note)


def _drop_blank_rows(table: Table) -> Table:
    """Rows of bare separators, which spreadsheets leave behind."""
    rows = np.flatnonzero(np.isnan(table.values[:, :1]).all(axis=1))
    for cells in table.text.values():
        rows = rows[cells.take(rows).is_null().to_numpy(zero_copy_only=False)]
    rows = rows[np.isnan(table.values[rows]).all(axis=1)]
    if not len(rows):
        return table
    table = table.take_rows(np.delete(np.arange(len(table.values)), rows))
    count = len(table.values)
    return replace(table, rows=replace(table.rows, positions=np.arange(count), in_input=count))


def _drop_summary_rows(table: Table, rows_are_variables: bool) -> Table:
    """Totals and averages at the foot of the table. Among variables, MAX and MIN are more likely names."""
    count, labels = len(table.values), table.rows.labels
    if count < 4 or rows_are_variables:
        return table
    end = count
    if labels is not None:
        while end > 1 and matches(labels[end - 1 : end], _SUMMARY)[0]:
            end -= 1
    if end == count and _ends_with_totals(table):
        end -= 1
    if end == count:
        return table
    dropped = table.rows.describe(np.arange(end, count))
    note = warn("summary_rows", "left out the totals or averages below the table", dropped)
    table = table.take_rows(slice(end))
    return replace(table, rows=replace(table.rows, in_input=end)).noted(note)


def _ends_with_totals(table: Table) -> bool:
    for column in table.values.T[:20]:
        with np.errstate(all="ignore"):
            total, scale = np.nansum(column[:-1]), abs(column[-1])
            if not abs(total - column[-1]) <= 1e-4 * scale:
                return False
    return bool((np.count_nonzero(table.values[:, :20], axis=0) > 3).any()) and len(table.names) > 1


def _in_time_order(table: Table, options: InputOptions) -> Table:
    rows = table.rows
    if rows.labels is None:
        return table
    dates = parse_dates(rows.labels, options.day_first, bool(_TIME_NAME.search(rows.label_name)))
    if dates is None:
        return table
    if (undated := np.flatnonzero(np.isnat(dates))).size:
        message = "the rows stay in the file's order, because some labels are not dates"
        return table.noted(warn("undated_rows", message, rows.describe(undated)))
    table = replace(table, rows=replace(rows, dates=dates))
    if (dates[1:] >= dates[:-1]).all():
        return table
    newest_first = (dates[1:] <= dates[:-1]).all()
    order = np.arange(len(dates))[::-1] if newest_first else dates.argsort(kind="stable")
    return table.take_rows(order).noted(inform("time_order", "put the rows in time order"))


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

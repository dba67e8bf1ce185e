"""Give each column of a frame its role, and each row its place in time."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ipod_cli.arrays import Mask
from ipod_cli.data.formats.cells import as_number
from ipod_cli.data.formats.frame import CODES, Frame, known
from ipod_cli.data.names import is_wanted, make_unique, matching
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.table.answers import with_answers
from ipod_cli.data.table.arrangement import (
    drop_survey_metadata,
    find_samples,
    is_transposed,
    refuse_long_form,
)
from ipod_cli.data.table.dates import parse_dates
from ipod_cli.data.table.ending import end_at
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.labels import find_row_labels
from ipod_cli.data.table.reshaping import encode, transpose, widen
from ipod_cli.data.table.subjects import with_subject_and_time
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.options.declaration import split_commas

FEW_LEVELS = 20


def assemble(frame: Frame, options: InputOptions, guess: bool) -> Table:
    """Without `guess`, as for a DataFrame, no row or numeric column is taken for anything but data."""
    if not len(frame.values):
        raise InputError("the table has no rows")
    found = len(frame.values), frame.values.shape[1] + len(frame.strays)
    if (shape := frame.declared_shape) and shape != found:
        raise InputError(
            f"line 2 promises {shape[0]:,} rows of {shape[1]:,} samples, "
            f"but there are {found[0]:,} of {found[1]:,}: the file may be cut off"
        )
    if frame.is_settled:
        options, guess = replace(options, transpose=False, samples=(), long=(), row_labels=None), False
    transposed = not options.long and is_transposed(frame, options, guess)
    if options.reads_answers and not (transposed or options.long or frame.is_settled):
        frame = with_answers(frame, options)
    table, strays = _as_table(find_row_labels(frame, options, guess, transposed), options, transposed)
    if guess and not transposed:
        table = drop_survey_metadata(table, options)
    names = [*table.names, *table.text]
    wanted = _needs_numbers(names, options, transposed)
    suspects = [name for name in compress(names, wanted) if name in strays]
    for name in compress(suspects, ~matching(suspects, options.exclude)):
        if transposed or not _is_category(table, name, options):
            raise InputError(strays[name])
    table = _blank_out(table, [*frame.missing_codes, *map(as_number, options.na_values)])
    if guess:
        table = _drop_summary_rows(_drop_blank_rows(table), options, transposed)
    if options.long:
        table = widen(table, options)
    elif transposed:
        table = transpose(table, wanted[: len(table.names)])
    table = _drop_tallies(table, options) if guess else table
    if not options.covariance:
        named = with_subject_and_time(_in_time_order(table, options), options)
        # With a value or two on each line, the ids may as well be those of the variables.
        is_panel = (
            options.subject
            or options.time
            or (named.rows.subject and len({*named.names} - {*named.rows.times}) > 2)
        )
        is_settled = is_panel or options.long or transposed or options.group_by or options.columns
        if guess and len(table.values) > 1 and not is_settled:
            refuse_long_form(table, options)
        table = named
    if options.until is not None:
        table = end_at(table, options.until)
    if CODES in frame.annotations and not (options.long or transposed):
        table = _apply_codes(table, options)
    return table


def _as_table(frame: Frame, options: InputOptions, transposed: bool) -> tuple[Table, dict[str, str]]:
    """The table, and an error message for each column that has a word among its numbers."""
    frame = frame.with_text(column for column, name in enumerate(frame.names) if name in options.keys)
    label, names = frame.label_column, list(frame.names)
    if label is not None and not names[label] and "row" not in names:
        names[label] = "row"
    # The counter that pandas or R put in front of better labels is of no further use.
    counter = 0 if label not in (None, 0) and 0 in frame.text and names[0] in ("", "Unnamed: 0") else None
    names, renamed = make_unique(
        [name or "counter" * (column == counter) for column, name in enumerate(names)]
    )
    count, numeric = len(frame.values), frame.numeric_columns
    rows, notes = RowIndex(positions=np.arange(count), in_input=count), [*frame.notes, *renamed]
    if label is not None:
        rows = replace(rows, labels=frame.text[label].fill_null(""), label_name=names[label])
        column = f"column {names[label]}" if frame.names[label] else "the unnamed column"
        notes.append(inform("row_labels", f"{column} holds the {'names' if transposed else 'row labels'}"))
    remedy = "name the --samples" if transposed else "--exclude the column"
    strays = {
        names[column]: f"{sentence}, or {remedy if column else '--row-labels if the column holds labels'}"
        for column, sentence in frame.strays.items()
        if column != label
    }
    padded = {name: cells + [""] * len(names) for name, cells in frame.annotations.items()}
    table = Table(
        values=frame.values,
        names=[names[column] for column in numeric],
        rows=rows,
        text={names[column]: cells for column, cells in sorted(frame.text.items()) if column != counter},
        annotations={name: [cells[column] for column in numeric] for name, cells in padded.items()},
        description=frame.description,
        notes=tuple(notes),
    )
    return table, strays


def _needs_numbers(names: list[str], options: InputOptions, transposed: bool) -> Mask:
    """A word among numbers is an error only in these columns."""
    if transposed:
        return find_samples(names, options)
    wanted = matching(names, options.long[2:]) if options.long else is_wanted(names, options)
    return wanted | matching(names, options.covariates) & ~matching(names, options.keys)


def _is_category(table: Table, name: str, options: InputOptions) -> bool:
    """Whether a covariate's words among numbers name levels, as in 1, 2 and 3b. A slip occurs once."""
    if matching([name], options.categorical)[0]:
        return True
    codes = encode(table.text[name])[0]
    is_covariate = options.holds_covariates or matching([name], options.covariates)[0]
    return bool(is_covariate and codes.max() < FEW_LEVELS and np.bincount(codes[codes >= 0]).min() > 1)


def _drop_tallies(table: Table, options: InputOptions) -> Table:
    """A read counter's tallies of what matched no gene. An option may still name one."""
    is_tally = known(table.names, "tally")
    if not is_tally.any():
        return table
    is_tally &= ~matching(table.names, options.covariates) & ~np.isin(
        table.names, split_commas(options.columns)
    )
    note = inform("tallies", "left out the tallies of unassigned reads", names := table.names_of(is_tally))
    description = replace(table.description, omitted=(*table.description.omitted, *names))
    return replace(table.keep_columns(~is_tally), description=description).noted(*[note] * bool(names))


def _blank_out(table: Table, numbers: list[float | None]) -> Table:
    codes = sorted({number for number in numbers if number is not None})
    # A file of single precision holds each code rounded.
    rounded = [float(np.float32(code)) for code in codes if 1e-38 < abs(code) < 3.4e38]
    if not codes or not (coded := np.isin(table.values, [*codes, *rounded])).any():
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


def _drop_summary_rows(table: Table, options: InputOptions, transposed: bool) -> Table:
    """Totals and averages at the foot of the table."""
    count = end = len(table.values)
    labels = table.text.get(options.long[0]) if options.long else table.rows.labels
    if count < 4 or options.covariance:
        return table
    roles = ["total"] if transposed else ["total", "summary"]
    while labels is not None and end > 1 and known([labels[end - 1].as_py()], *roles)[0]:
        end -= 1
    if end == count and not transposed and _ends_with_totals(table):
        end -= 1
    if end == count:
        return table
    dropped = table.rows.describe(np.arange(end, count))
    note = warn("summary_rows", "left out the totals or summaries below the table", dropped)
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
    dates = parse_dates(rows.labels, options.day_first, known([rows.label_name], "time")[0])
    if dates is None:
        return table
    if (undated := np.isnat(dates)).any():
        message = "some labels are not dates, so their rows stay beside the ones above them"
        table = table.noted(warn("undated_rows", message, rows.describe(np.flatnonzero(undated))))
        dates = dates[~undated][(np.cumsum(~undated) - 1).clip(0)]
    else:
        table = replace(table, rows=replace(rows, dates=dates))
    if (dates[1:] >= dates[:-1]).all():
        return table
    newest_first = (dates[1:] <= dates[:-1]).all()
    order = np.arange(len(dates))[::-1] if newest_first else dates.argsort(kind="stable")
    return table.take_rows(order).noted(inform("time_order", "put the rows in time order"))


# Codes 1 to 3 start from the level, 4 to 6 from its logarithm, and 7 from its growth rate.
_DIFFERENCES = np.array([0, 1, 2, 0, 1, 2, 1])


def _apply_codes(table: Table, options: InputOptions) -> Table:
    """Make each series stationary as its code says. The first rows are lost to the differences."""
    given = np.array([as_number(code.replace(",", ".")) for code in table.annotations[CODES]], float)
    codes = np.where(_needs_numbers(table.names, options, transposed=False), given, 1)
    if (unknown := ~np.isin(codes, np.arange(1, 8))).any():
        raise InputError(f"the transformation code of {table.names_of(unknown)[0]} is not one of 1 to 7")
    logged, growth = (codes >= 4) & (codes <= 6), codes == 7
    impossible = np.any(((table.values <= 0) & logged) | ((table.values == 0) & growth), axis=0)
    if impossible.any():
        message = "blanked the series with a value that their transformation code does not allow"
        table = table.noted(warn("impossible_codes", message, table.names_of(impossible)))
    values = np.where(impossible, np.nan, table.values)
    values[:, logged] = np.log(values[:, logged])
    values[1:, growth] = values[1:, growth] / values[:-1, growth] - 1
    differences = _DIFFERENCES[codes.astype(int) - 1]
    for order in (1, 2):
        values[1:, differences >= order] = np.diff(values[:, differences >= order], axis=0)
    lost = int((differences + growth).max(initial=0))
    note = inform(
        "transformation_codes", f"applied the transformation codes, which use up {counted(lost, 'row')}"
    )
    return replace(table, values=values, annotations={}).take_rows(slice(lost, None)).noted(note)

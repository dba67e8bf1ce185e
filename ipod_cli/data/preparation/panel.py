"""Put each subject's rows together and in time order, and say which of them follow each other."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.formats.cells import as_number
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.table.dates import parse_dates
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.data.table.subjects import repeating_levels
from ipod_cli.errors import InputError
from ipod_cli.estimators.sample.panel import LEAST_SUBJECTS, Panel
from ipod_cli.options.data import InputOptions

_USUAL_SHARE = 0.1
"""One step of time is the shortest interval that makes up this share of them."""


def with_panel(table: Table, covariates: Table | None, options: InputOptions) -> tuple[Table, Table | None]:
    """Both in the panel's order, where there are subjects, times or lags.

    Their columns are not variables. Subjects with several rows are a covariate, and get their own means.
    """
    subject = (covariates or table).rows.subject
    if options.between and subject is None:
        raise InputError("--between needs to know whose each row is: give --subject COLUMN")
    if options.looks_ahead and subject is not None:
        flag = "--forecast" if options.forecast else "--horizon"
        raise InputError(f"{flag} takes one series, but {subject} names several: give --group-by")
    if subject is None and (options.forecast or not (table.rows.times or options.lags)):
        return table.without(table.rows.times), covariates
    holder = covariates if covariates and subject not in table.text else table
    names = None if subject is None else column_as_text(holder, subject, "--subject")
    order, panel = _ordered(table, names, options)
    rows = replace(table.rows, subject=subject)
    if subject is not None and names is not None:
        given = covariates or replace(table.without({*table.names, *table.text}), annotations={}, notes=())
        covariates = given.without([subject])
        if options.between:
            rows = replace(rows, labels=names, label_name=subject, dates=None)
        elif subject in given.text or repeating_levels(replace(given, text={subject: names}), subject):
            covariates = replace(covariates, text={subject: names} | covariates.text)

    def arranged(each: Table) -> Table:
        each = each.take_rows(slice(None) if (np.diff(order) > 0).all() else order)
        return replace(each, rows=replace(rows[order], panel=panel))

    has_covariates = covariates and (covariates.names or covariates.text)
    table = arranged(table.without({subject or "", *rows.times}))
    return table, arranged(covariates) if covariates and has_covariates else None


def _ordered(table: Table, subjects: pa.Array | None, options: InputOptions) -> tuple[Indices, Panel]:
    """The order of the rows, and their panel in that order."""
    n = len(table.values)
    codes, names = (np.zeros(n, np.int64), pa.array([""])) if subjects is None else encode(subjects)
    times = [_time(table, name, options) for name in table.rows.times]
    if not times and table.rows.dates is not None:
        times = [_as_numbers(table.rows.dates)]
    # A row without a time stays behind the one above it.
    known = [time[np.maximum.accumulate(np.arange(n) * ~np.isnan(time))] for time in times]
    order = np.lexsort([*known[::-1], codes])
    *coarse, intervals = np.diff(
        [codes[order].astype(float), *([time[order] for time in times] or [np.arange(float(n))])]
    )
    is_within = ~np.any(coarse, axis=0) & (codes[order][1:] >= 0)
    if (options.time or options.lags) and len(ties := np.flatnonzero(is_within & (intervals == 0))):
        rows = " and ".join(table.rows.describe(order[ties[0] :][:2]))
        raise InputError(f"{rows} have the same time: name the --subject, or more columns in --time")
    lengths = intervals / _one_step(intervals[is_within & (intervals > 0)])
    steps = np.cumsum([0, *np.where(is_within & (lengths > 0) & (lengths < 1.5), 1, 2)])
    digests = np.array([*(xxh64_intdigest(name.encode()) >> 1 for name in names.to_pylist()), -1])
    return order, Panel(digests[codes[order]], steps)


def _time(table: Table, name: str, options: InputOptions) -> Floats:
    cells = column_as_text(table, name, "--time")
    if name == table.row_label_name and table.rows.dates is not None:
        return _as_numbers(table.rows.dates)
    if name in table.names:
        return table.values[:, table.names.index(name)]
    codes, levels = encode(cells)
    if None not in (numbers := [*map(as_number, levels.to_pylist())]):
        return np.array([*numbers, np.nan])[codes]
    if (dates := parse_dates(cells.fill_null(""), options.day_first, True)) is None:
        raise InputError(
            f"--time takes numbers or dates, but {name} holds {levels[numbers.index(None)].as_py()!r}"
        )
    return _as_numbers(dates)


def _as_numbers(dates: NDArray[np.datetime64]) -> Floats:
    """Daily rows count only the days of the week that occur, so that Monday follows Friday in a market."""
    numbers, known = np.full(len(dates), np.nan), dates[is_known := ~np.isnat(dates)]
    days = known.astype("datetime64[D]")
    if (days == known).all():
        week = np.isin(np.arange(7), (days.view(np.int64) + 3) % 7)  # Day 0 was a Thursday.
        is_daily = (np.diff(np.unique(days).view(np.int64)) == 1).any()
        numbers[is_known] = np.busday_count(days.min(), days, week | ~is_daily)
    else:
        numbers[is_known] = (known - known.min()) / np.timedelta64(1, "s")
    return numbers


def _one_step(intervals: Floats) -> float:
    """Or their median, where prompts come at random times."""
    lengths, counts = np.unique(intervals, return_counts=True)
    usual = lengths[(counts >= _USUAL_SHARE * len(intervals)) & (counts > 1)]
    return float(usual[0] if len(usual) else np.median(intervals) if len(intervals) else 1)


def drop_unanswered(table: Table) -> Table:
    """The rows that lack all the questions. These are the columns that mostly empty rows usually lack.

    The others are what a diary records unasked, such as a trait or the phase of the study.
    """
    gaps = np.isnan(table.values)
    mostly_empty = gaps[gaps.mean(axis=1) > 0.5]
    is_question = 2 * mostly_empty.sum(axis=0) > len(mostly_empty)
    unanswered = gaps[:, is_question].all(axis=1) & (is_question.mean() > 0.5)
    if not unanswered.any():
        return table
    message = f"left out {counted(int(unanswered.sum()), 'row')} with no answers"
    rows = table.rows.describe(np.flatnonzero(unanswered))
    return table.take_rows(np.flatnonzero(~unanswered)).noted(inform("unanswered_rows", message, rows))


def note_panel(table: Table) -> Table:
    """Say what was taken for the subject and the time, and what the result will describe."""
    if table.rows.times:
        table = table.noted(
            inform("time_columns", "took as the time, and not as variables", table.rows.times)
        )
    if table.rows.subject is None or (panel := table.rows.panel) is None:
        return table
    count, name = len(panel.sizes), table.rows.subject
    table = table.noted(inform("subjects", f"the rows are of {counted(count, 'subject')}, named by", [name]))
    if count >= LEAST_SUBJECTS:
        return table
    message = (
        f"with fewer than {LEAST_SUBJECTS} subjects, variances are taken across the rows: "
        "the intervals and tests describe these subjects alone, and not the population that they came from"
    )
    return table.noted(warn("few_subjects", message))


def subject_means(table: Table) -> Table:
    """One row for each subject, in the place of its first."""
    panel = table.rows.panel
    assert panel is not None
    counts = panel.members @ ~np.isnan(table.values)
    means = panel.members @ np.nan_to_num(table.values) / np.where(counts > 0, counts, np.nan)
    firsts = np.unique(panel.firsts)
    for name, cells in table.text.items():
        if ((codes := encode(cells)[0]) != codes[panel.firsts]).any():
            raise InputError(f"--between needs one {name} for each subject: leave that covariate out")
    is_named = panel.subjects[firsts] >= 0
    return replace(table.take_rows(firsts[is_named]), values=means[is_named])

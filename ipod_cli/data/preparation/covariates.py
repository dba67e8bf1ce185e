"""Known drivers: find them, and line them up with the rows."""

import shlex
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.formats.cells import PLAIN, as_text
from ipod_cli.data.formats.frame import known
from ipod_cli.data.names import make_unique, matching, split_names
from ipod_cli.data.notes import Note, first_few, inform
from ipod_cli.data.preparation.codes import refuse_codes
from ipod_cli.data.preparation.diagnostics import looks_like_levels
from ipod_cli.data.preparation.statistics import Ranges, spaced
from ipod_cli.data.reading import read_table
from ipod_cli.data.table.assembly import FEW_LEVELS
from ipod_cli.data.table.labelled import RowIndex, Table
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.data.table.subjects import doubtful_subject, may_be_subject, repeating_levels, stands_in_runs
from ipod_cli.errors import InputError
from ipod_cli.linalg.design import Design
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers

_JUDGED_COLUMNS, _LEAST_JUMP = 50, 2.5
"""The last is an F ratio, which chance seldom gives over twenty levels or more."""


class _CovariateOptions(InputOptions):
    reads_answers, holds_covariates = False, True


def gather_covariates(table: Table, options: InputOptions, workers: Workers) -> Table:
    """The covariates of each row, as numbers and categories to learn from. Its notes are its own."""
    found = _with_subject(_with_categories(find_covariates(table, options), options), table, options)
    refuse_codes(found, Ranges.of(found.values, workers), options.keep_values, workers)
    own = [name for name in found.names if options.differences and name in table.names]
    if own:
        found = found.noted(inform("transformed_covariates", "transformed like the variables", own))
    _refuse_prices(found.without(own), table, options)
    for name, column in found.text.items():
        codes, levels = encode(column)
        if name != found.rows.subject and np.sum(np.bincount(codes[codes >= 0]) == 1) > len(column) / 2:
            raise InputError(
                f"the covariate {name} has {len(levels):,} levels in {len(column):,} rows, "
                "so most rows are alone in theirs: leave it out"
            )
    return found


def find_covariates(table: Table, options: InputOptions) -> Table:
    """As they stand in the table's own columns and in files."""
    columns = [*table.names, *table.text]
    given = split_names(options.covariates, {*columns, *filter(_is_file, options.covariates)})
    files = [item for item in given if item not in columns and _is_file(item)]
    is_covariate = matching(columns, tuple(item for item in given if item not in files), "--covariates")
    found = replace(table.without(set(compress(columns, ~is_covariate))), annotations={}, notes=())
    quantities = [name for name in found.text if name in table.description.quantities]
    found = _as_numbers(
        found, [*compress(quantities, ~matching(quantities, (*options.keys, *options.categorical)))]
    )
    differenced = options.differences > 0
    for file in files:
        side = _read_covariates(file, options)
        rows, note = _join(table.rows, side, differenced)
        names = make_unique([*columns, *side.names, *side.text])[0][len(columns) :]
        columns += names
        values = np.hstack([found.values, np.where(rows[:, None] < 0, np.nan, side.values[rows])])
        cells = [column.take(pa.array(rows, mask=rows < 0)) for column in side.text.values()]
        text = found.text | dict(zip(names[len(side.names) :], cells, strict=True))
        found = replace(found, values=values, names=found.names + names[: len(side.names)], text=text)
        found = found.noted(*side.notes, note)
    if np.isinf(found.values).any():
        raise InputError(f"in the covariates, {found.first_cell(np.isinf(found.values))}")
    return found


def _as_numbers(covariates: Table, names: list[str]) -> Table:
    numbers = [PLAIN.parse(covariates.text[name])[0] for name in names]
    values = np.column_stack([covariates.values, *numbers])
    return replace(covariates.without(names), values=values, names=covariates.names + names)


def gather_groups(table: Table, group_by: str, options: InputOptions) -> tuple[Table, str]:
    """The table and its column of groups, which is joined to it like a covariate if `group_by` is a file."""
    columns = [*table.names, *table.text]
    if group_by in columns or not _is_file(group_by):
        return table, group_by
    side = _read_covariates(group_by, options)
    if len(names := [*side.names, *side.text]) > 1:
        raise InputError(f"--group-by {group_by} must have one column of groups, not {first_few(names)}")
    if side.names:  # Read as a key, 1.10 stays apart from 1.1.
        side = _read_covariates(group_by, options, key=names[0])
    rows, note = _join(table.rows, side, differenced=False)
    name = make_unique([*columns, *names])[0][-1]
    groups = side.text[names[0]].take(pa.array(rows, mask=rows < 0))
    return replace(table, text=table.text | {name: groups}).noted(*side.notes, note), name


def _with_categories(covariates: Table, options: InputOptions) -> Table:
    """Turn the numbers that name categories into text, and say how each column of whole numbers is read."""
    names, p = [*covariates.names, *covariates.text], len(covariates.names)
    categorical = matching(names, options.categorical, "--categorical")
    numeric = matching(names, options.numeric, "--numeric")
    if (torn := numeric & (categorical | (np.arange(len(names)) >= p))).any():
        raise InputError(f"--numeric {names[torn.argmax()]} names a covariate that is text, or --categorical")
    unsaid = ~(categorical | numeric)[:p] & ~(covariates.values > np.floor(covariates.values)).any(axis=0)
    guessed = unsaid & np.array([_names_categories(column) for column in covariates.values.T], bool)
    unsaid &= np.array([name != covariates.rows.subject for name in covariates.names], bool)
    for chosen, kind, message in (
        (
            guessed & unsaid,
            "categorical_covariates",
            "read whole numbers as categories (--numeric fits a slope)",
        ),
        (unsaid & ~guessed, "numeric_covariates", "fitted a slope to whole numbers (see --categorical)"),
    ):
        if chosen.any():
            covariates = covariates.noted(inform(kind, message, covariates.names_of(chosen)))
    coded = covariates.names_of(guessed | categorical[:p])
    text = {name: column_as_text(covariates, name, "--covariates") for name in coded}
    # --categorical keeps cells as they are written. Where all are numbers, NA is a gap and 1.0 is 1.
    for name in compress(names[p:], categorical[p:]):
        numbers, words = PLAIN.parse(covariates.text[name])
        text |= {} if words.any() else {name: as_text(numbers)}
    return replace(covariates.without(coded), text=covariates.text | text)


def _with_subject(covariates: Table, table: Table, options: InputOptions) -> Table:
    """Where none is named yet, the categorical covariate that looks most like one. No id gets a slope."""
    subject = table.rows.subject
    dates = table.rows.dates
    is_one_series = options.forecast or (dates is not None and len(np.unique(dates)) == len(dates))
    if subject is None and options.subject is None and not is_one_series:
        ids = [name for name in (*covariates.text, *covariates.names) if may_be_subject(covariates, name)]
        ids = [*compress(ids, ~matching(ids, options.numeric))]
        sure = [name for name in ids if name in covariates.text or known([name], "subject")[0]]
        subject = max(sure, key=partial(repeating_levels, covariates), default=None)
        for name in [] if subject else ids:
            if stands_in_runs(covariates, name) or _has_own_levels(covariates.select([name]), table):
                raise doubtful_subject(name, f"--numeric {shlex.quote(name)} to fit a slope")
    if subject in covariates.names:
        cells = column_as_text(covariates, subject, "--subject")
        covariates = replace(covariates.without([subject]), text=covariates.text | {subject: cells})
    return replace(covariates, rows=replace(covariates.rows, subject=subject))


def _has_own_levels(covariate: Table, table: Table) -> bool:
    """Whether the variables' means jump between its neighbouring values, as no trend would make them."""
    is_known = ~np.isnan(covariate.values[:, 0])
    groups = np.unique(covariate.values[is_known, 0], return_inverse=True)[1]
    design = Design(groups, np.empty((len(groups), 0)))
    values = table.without(covariate.names).values[:, spaced(len(table.names) - 1, _JUDGED_COLUMNS)][is_known]
    jumps = (
        np.diff(design.group_means(values), axis=0) ** 2
        / (1 / design.sizes[1:] + 1 / design.sizes[:-1])[:, None]
    )
    within = np.nansum(design.within(values) ** 2, axis=0) / (len(groups) - design.rank)
    return bool(np.mean(np.nansum(jumps, axis=0) / len(jumps) > _LEAST_JUMP * within) > 0.5)


def _names_categories(whole_numbers: Floats) -> bool:
    """Categories fit whatever a slope would, so they are safe where they cost few degrees of freedom.

    Many of them must look designed: numbered off from the start, or of one size, as pairs are.
    """
    values, counts = np.unique(whole_numbers[~np.isnan(whole_numbers)], return_counts=True)
    if not len(values) or np.mean(counts == 1) > 0.5:
        return False
    few = len(values) <= min(FEW_LEVELS, counts.sum() / 4)
    numbered = values[0] in (0, 1) and (np.diff(values) == 1).all()
    balanced = np.bincount(counts).max() >= 0.8 * len(values)
    return bool(few or numbered or balanced)


def _refuse_prices(covariates: Table, table: Table, options: InputOptions) -> None:
    """Levels cannot explain changes: those that a transform takes, or returns, which have both signs."""
    differenced = options.differences
    sample = table.values[spaced(len(table.values), 200)]
    signed = (sample < 0).any(axis=0) & (sample > 0).any(axis=0)
    if not differenced and ("none" in options.transform or np.sum(signed) <= len(table.names) / 2):
        return
    for name in covariates.names_of(~matching(covariates.names, options.numeric)):
        column = covariates.select([name]).values
        steps = np.diff(column[~np.isnan(column)])
        # A trend or a sorted age seldom falls, and the steps of a smooth signal resemble their neighbours.
        wanders = min(np.sum(steps > 0), np.sum(steps < 0)) > np.count_nonzero(steps) / 5
        random_walk = abs(steps[1:] @ steps[:-1]) < 0.3 * steps @ steps and not (column <= 0).any()
        if wanders and (differenced or random_walk) and looks_like_levels(column):
            raise InputError(
                f"each value of the covariate {name} is close to the one before, as with price levels: "
                f"give its returns, or --numeric {shlex.quote(name)} to take it as it is"
            )


def _is_file(item: str) -> bool:
    try:
        return Path(item).exists() and not Path(item).is_dir()
    except OSError:  # Too long for a path.
        return False


def _read_covariates(file: str, options: InputOptions, key: str | None = None) -> Table:
    reading = _CovariateOptions(
        covariates=options.categorical,
        categorical=options.categorical,
        na_values=options.na_values,
        day_first=options.day_first,
        transpose=False,
        group_by=key,
        subject="none",
    )
    side = read_table(file, reading)
    notes = [
        replace(note, message=f"{file}: {note.message}") for note in side.notes if note.kind != "row_labels"
    ]
    side, labels = replace(side, notes=tuple(notes)), side.rows.labels
    if labels is None:
        return side
    if pc.count_distinct(labels).as_py() < len(labels) and side.rows.dates is None:
        return replace(side, rows=replace(side.rows, labels=None))  # A category, so itself a covariate.
    side = side.without([side.row_label_name])
    if not (side.names or side.text):
        raise InputError(f"{file} holds only row labels")
    return side


def _join(rows: RowIndex, side: Table, differenced: bool) -> tuple[Indices, Note]:
    """For each of `rows`, its row in `side`, or −1."""
    if rows.labels is not None and side.rows.labels is not None:
        dated = rows.dates is not None and side.rows.dates is not None
        ours, theirs = (
            pa.array(r.dates) if dated else pc.cast(r.labels, pa.large_string()) for r in (rows, side.rows)
        )
        if pc.count_distinct(theirs).as_py() < len(theirs):
            raise InputError(f"{side.source} has several rows of the same date")
        if (found := pc.index_in(ours, theirs).fill_null(-1).to_numpy().astype(np.int64)).max() >= 0:
            return found, inform("covariates_joined", f"joined {side.source} on the row labels")
        raise InputError(
            f"{side.source} shares no row labels with the data ({side.rows.labels[0]} against "
            f"{rows.labels[0]}): make them agree, or remove its labels to join it by position"
        )
    return _by_position(rows, side, differenced), inform(
        "covariates_by_position", f"joined {side.source} by position, since one side has no row labels"
    )


def _by_position(rows: RowIndex, side: Table, differenced: bool) -> Indices:
    """Both files are taken to be in the same order, which need not be that of time."""
    short = rows.in_input - len(side.values)
    if short not in (0, int(differenced)):
        raise InputError(
            f"{side.source} is joined by position, for want of row labels, "
            f"and has {len(side.values):,} rows against {rows.in_input:,}"
        )
    in_file_order = side.rows.positions.argsort()
    if not short:
        if differenced and (np.diff(in_file_order) < 0).any():
            raise InputError(
                f"{side.source} is not in time order, and the data have no dates to take "
                "differences by: add them, or put both files in time order"
            )
        return in_file_order[rows.positions]
    # A file of returns lacks the row of the earliest price, wherever that stands.
    return np.insert(in_file_order, rows.positions[0], -1)[rows.positions]

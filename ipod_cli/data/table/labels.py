"""Decide which column labels the rows."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ipod_cli.data.formats.cells import as_text, matches
from ipod_cli.data.formats.frame import Frame, is_label_name
from ipod_cli.data.notes import warn
from ipod_cli.data.table.dates import COMPACT_DATE, looks_like_date
from ipod_cli.options.data import InputOptions


def find_row_labels(frame: Frame, options: InputOptions, guess: bool, transposed: bool) -> Frame:
    """Set `label_column`, and make that column text. Numbers are taken for labels only under `guess`."""
    if options.row_labels is False or not frame.names:
        return replace(frame, label_column=None)
    first = frame.label_column
    if first is None and (options.row_labels or _holds_labels(frame, 0, guess)):
        first = 0
    if first is not None:
        frame = frame.with_text(first)
    elif guess and 0 not in frame.text:
        frame = _query_rising_column(frame)
    # Dates and identifiers also stand further right, as they do behind the counter that pandas and R write.
    for column in frame.numeric_columns if guess and not transposed else ():
        if column and is_label_name(frame.names[column]) and _holds_labels(frame, column, guess):
            frame = frame.with_text(column)
    named_genes = transposed and first is not None and frame.names[first]  # These may well repeat.
    if options.row_labels or named_genes or (first is not None and _identifies_rows(frame, first)):
        return replace(frame, label_column=first)
    others = [column for column in sorted(frame.text) if column != first and column not in frame.strays]
    dated = [column for column in others if looks_like_date(frame.text[column][0].as_py())]
    unique = [column for column in others if _identifies_rows(frame, column)]
    return replace(frame, label_column=next(iter(dated + unique), first))


def _holds_labels(frame: Frame, column: int, guess: bool) -> bool:
    name = frame.names[column]
    announced = not name or is_label_name(name)
    if column in frame.text:
        return announced or column not in frame.strays
    numbers = frame.numbers(column)
    if not guess or not len(numbers):
        return False
    if np.isnan(numbers[-1]):  # A row of totals has no label.
        numbers = numbers[:-1]
    if not np.isfinite(numbers).all() or len(numbers) < 2:
        return False
    steps = np.diff(numbers)
    whole, monotone = (numbers == numbers.round()).all(), (steps >= 0).all() or (steps <= 0).all()
    if whole and (announced or monotone) and matches(as_text(numbers), COMPACT_DATE).all():
        return True
    if announced:
        may_repeat = column == 0 and name.lower().endswith("id")
        is_identifier = whole and (may_repeat or len(np.unique(numbers)) == len(numbers))
        return bool(not name or is_identifier or (monotone and steps.any()))
    return bool(whole and len(numbers) >= 5 and abs(steps[0]) == 1 and (steps == steps[0]).all())


def _identifies_rows(frame: Frame, column: int) -> bool:
    """False for a mere counter, and for a category that repeats."""
    labels = frame.text[column]
    if looks_like_date(labels[0].as_py()):
        return True
    some = labels[:1000]
    counts = some.to_pylist() in ([str(row + base) for row in range(len(some))] for base in (0, 1))
    return not counts and pc.count_distinct(some).as_py() == len(some)


def _query_rising_column(frame: Frame) -> Frame:
    numbers = frame.numbers(0)
    if len(numbers) < 20 or not (numbers == numbers.round()).all() or not (np.diff(numbers) > 0).all():
        return frame
    message = (
        f"the first column, {frame.names[0]}, rises in every row but is taken as a variable: "
        "give --row-labels if it is an index or a date, or --no-row-labels"
    )
    return replace(frame, notes=(*frame.notes, warn("possible_row_labels", message)))

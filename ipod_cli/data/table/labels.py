"""Decide which column labels the rows."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ipod_cli.data.formats.cells import as_text, matches
from ipod_cli.data.formats.frame import LABELS, VARIABLES, Frame, known
from ipod_cli.data.names import is_wanted
from ipod_cli.data.table.dates import COMPACT_DATE, looks_like_date
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions


def find_row_labels(frame: Frame, options: InputOptions, guess: bool, transposed: bool) -> Frame:
    """Set `label_column`, and make that column text. Numbers are taken for labels only under `guess`."""
    if options.row_labels is False or options.long or not frame.names:
        return replace(frame, label_column=None)
    first = frame.label_column
    if first is None and (options.row_labels or holds_labels(frame, 0, guess)):
        first = 0
    if first is not None:
        frame = frame.with_text([first])
    elif guess and 0 not in frame.text and is_wanted(frame.names[:1], options)[0]:
        _refuse_rising_column(frame)
    # Dates and identifiers also stand further right, as they do behind the counter that pandas and R write.
    roles = VARIABLES if transposed else LABELS
    headed = np.flatnonzero(known(frame.names, *roles)).tolist() if guess else []
    frame = frame.with_text(column for column in headed if transposed or holds_labels(frame, column, guess))
    named_genes = transposed and first is not None and frame.names[first]  # These may well repeat.
    if options.row_labels or named_genes or (first is not None and identifies_rows(frame, first)):
        return replace(frame, label_column=first)
    others = [column for column in sorted(frame.text) if column != first and column not in frame.strays]
    genes = [column for column in others if transposed and column in headed]
    dated = [column for column in others if looks_like_date(frame.text[column][0].as_py())]
    unique = [column for column in others if identifies_rows(frame, column)]
    return replace(frame, label_column=next(iter(genes + dated + unique), first))


def holds_labels(frame: Frame, column: int, guess: bool) -> bool:
    name = frame.names[column]
    announced = not name or bool(known([name], *LABELS)[0])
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
    if not name or (announced and monotone and steps.any()):
        return True
    if whole and (announced or monotone) and matches(as_text(numbers), COMPACT_DATE).all():
        return True
    if announced:
        may_repeat = column == 0 and name.lower().endswith("id")
        distinct = pc.count_distinct(frame.cells(column)[: len(numbers)]).as_py()
        is_code = whole or distinct > len(np.unique(numbers))  # As where 1.10 follows 1.9.
        return bool(is_code and (may_repeat or distinct == len(numbers)))
    return bool(whole and len(numbers) >= 5 and abs(steps[0]) == 1 and (steps == steps[0]).all())


def identifies_rows(frame: Frame, column: int) -> bool:
    """False for a mere counter, and for a category that repeats."""
    labels = frame.text[column]
    if looks_like_date(labels[0].as_py()):
        return True
    some = labels[:1000]
    counts = some.to_pylist() in ([str(row + base) for row in range(len(some))] for base in (0, 1))
    return not counts and pc.count_distinct(some).as_py() == len(some)


def _refuse_rising_column(frame: Frame) -> None:
    numbers = frame.numbers(0)
    if len(numbers) >= 20 and (numbers == numbers.round()).all() and (np.diff(numbers) > 0).all():
        raise InputError(
            f"the first column, {frame.names[0]}, rises in every row: "
            "give --row-labels if it is an index or a date, or --no-row-labels if it is a variable"
        )

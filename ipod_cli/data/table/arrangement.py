"""Recognise a table that is not one row for each observation and one column for each variable."""

from functools import cache
from itertools import compress

import numpy as np
from scipy.special import pdtr

from ipod_cli.arrays import Indices, Mask
from ipod_cli.data.formats.frame import HEADINGS, VARIABLES, Frame, known
from ipod_cli.data.names import is_wanted, matching
from ipod_cli.data.notes import inform
from ipod_cli.data.table.dates import looks_like_date
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.labels import holds_labels, identifies_rows
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

_STUDIED_ROWS = 50_000
# A long table has few values on a line, and its keys stand near the left.
_FEW_COLUMNS = 10


def is_transposed(frame: Frame, options: InputOptions, guess: bool) -> bool:
    """Whether the variables are in rows. It stops where they only seem to be."""
    if options.transpose is not None or options.samples or frame.declared_shape:
        return options.transpose is not False
    if not guess or options.covariance or frame.values.shape[1] < 3:
        return False
    is_counter = frame.names[0] in ("", "Unnamed: 0") and 0 not in frame.text
    column = 1 if is_counter else frame.label_column or 0
    heading, names = frame.names[column], [frame.names[other] for other in frame.numeric_columns[:1000]]
    is_headed = known([heading], *VARIABLES)[0]
    is_key = (is_headed or column in frame.text) and holds_labels(frame, column, guess)
    labels = frame.cells(column)[:_STUDIED_ROWS].to_pylist() if is_key else []
    if labels and labels[0] in names:  # A matrix of the variables against themselves.
        return False
    if len(set(labels)) > len(labels) / 2 and known([heading], "variables")[0]:
        return True
    further = [*compress(frame.text, known([frame.names[other] for other in frame.text], "variables"))]
    if labels and is_headed:
        sign = f"the rows are headed {heading}"
    elif further and identifies_rows(frame, further[0]):
        sign = f"each row has its own {frame.names[further[0]]}"
    elif len(found := {*compress(labels, known(labels, "variable_name"))}) >= max(3, len(labels) / 100):
        sign = f"the rows have names like {min(found)}"
    elif len(found := {*compress(names, known(names, "sample_name"))}) > len(names) / 2:
        sign = f"the columns have names like {min(found)}"
    else:
        return False
    raise InputError(f"{sign}: give --transpose if each row is a variable, or --no-transpose")


def find_samples(names: list[str], options: InputOptions) -> Mask:
    """Which columns hold samples, where the variables are in rows."""
    if options.samples:
        return matching(names, options.samples, "--samples")
    if options.covariance:
        return np.ones(len(names), bool)
    quantities = (known(names, role) for role in HEADINGS if role.startswith("quantity"))
    return next((found for found in quantities if found.sum() > 1), ~known(names, "annotation"))


def drop_survey_metadata(table: Table, options: InputOptions) -> Table:
    """Leave out the columns about a response, rather than of it, unless an option names them."""
    names = [*table.names, *table.text]
    if not known(names, "survey").any():
        return table
    named = (
        *options.columns,
        *options.exclude,
        *options.covariates,
        *options.long,
        *options.keys,
        *options.time,
    )
    metadata = list(compress(names, known(names, "survey", "beside_survey") & ~matching(names, named)))
    note = inform("survey_metadata", "left out what the survey tool recorded", metadata)
    return table.without(metadata).noted(note) if metadata else table


def refuse_long_form(table: Table, options: InputOptions) -> None:
    """Stop where dates repeat, and another column tells the lines of each date apart."""
    table = table.take_rows(slice(_STUDIED_ROWS))
    numbered = [*compress(table.names, np.all(np.modf(table.values[:, :_FEW_COLUMNS])[0] == 0, axis=0))]
    names = [*table.text, *numbered]
    times = [name for name, cells in table.text.items() if looks_like_date(cells[0].as_py())]
    times += compress(names, known(names, "calendar"))
    if not times and len(table.names) <= 2:  # With a single value on each line, any label will do for a date.
        times = names[:1]
    # Beside many variables, a column of text does no harm: the rows are those of a panel or a design.
    others = [name for name in (names if len(table.names) <= _FEW_COLUMNS else numbered) if name not in times]
    others = [*compress(others, is_wanted(others, options))]
    codes = cache(lambda name: encode(column_as_text(table, name, "--long"))[0])
    for time in times:
        if keys := [name for name in others if _crosses(codes(time), codes(name))]:
            raise InputError(
                f"each {time} has several lines, one for each {keys[0]}: give --long {time},{keys[0]},VALUE "
                f"to make each {keys[0]} a variable, --group-by {keys[0]} to get a result for each, "
                f"--subject {keys[0]} for the network within them, "
                f"or --exclude {','.join(keys)} to pool the lines"
            )


def _crosses(first: Indices, second: Indices) -> bool:
    """Whether hardly any rows agree in both codes, where by chance many would, or they fill a whole grid."""
    expected = _pairs(first) * _pairs(second) / _pairs(np.zeros_like(first))
    if expected < 3:
        return False
    found = _pairs((first + 1) * (len(second) + 1) + second)
    is_grid = not found and len(first) == (first.max() + 1) * (second.max() + 1)
    return bool(is_grid or (found < expected / 10 and pdtr(found, expected) < 1e-3))


def _pairs(codes: Indices) -> int:
    """How many pairs of rows agree."""
    counts = np.unique(codes, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2

"""Decide which column names each row's subject, and which columns count its time."""

import shlex
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.cells import matches
from ipod_cli.data.formats.frame import known
from ipod_cli.data.names import matching, split_names
from ipod_cli.data.table.dates import looks_like_date
from ipod_cli.data.table.labelled import Table
from ipod_cli.data.table.reshaping import column_as_text, encode
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

MANY_LEVELS = 8
"""Under an unknown heading, fewer values are more often classes than people."""
_LONGEST_SCALE = 11
_LEFTMOST = 10
"""Counters without a known heading are sought among this many columns."""
_LEAST_STEPS = 20
"""Fewer steps could all rise by chance."""


def with_subject_and_time(table: Table, options: InputOptions) -> Table:
    """Name these columns in the row index. The subject's becomes text, unless a file of covariates has it."""
    columns = [*table.names, *table.text]
    if options.subject is None:
        subject = _find_subject(table, options)
    else:
        subject = None if options.subject == "none" and "none" not in columns else options.subject
    if subject is not None and (subject in columns or not options.covariates):
        cells = column_as_text(table, subject, "--subject")
        table = replace(table.without([subject]), text=table.text | {subject: cells})
    times = split_names(options.time, columns) or _find_counters(table, subject, options)
    return replace(table, rows=replace(table.rows, subject=subject, times=tuple(times)))


def repeating_levels(table: Table, name: str) -> int:
    """How many values a column of text or whole numbers has, if most rows share theirs with another; or 0."""
    if name not in table.text and _whole_numbers(table, name) is None:
        return 0
    codes = _codes(table, name)
    counts = np.bincount(codes[codes >= 0])
    return len(counts) if 2 * np.sum(counts == 1) <= counts.sum() else 0


def may_be_subject(table: Table, name: str) -> bool:
    """Whether a column repeats as ids do, and nothing says that it is something else."""
    if known([name], "subject")[0]:
        return repeating_levels(table, name) > 2  # With two values, `patient` is more likely a yes or a no.
    is_date = name in table.text and looks_like_date(table.text[name][0].as_py())
    is_other = is_date or known([name], "calendar", "counter", "not_subject")[0]
    return not is_other and repeating_levels(table, name) >= MANY_LEVELS


def stands_in_runs(table: Table, name: str) -> bool:
    """Whether all the rows of each value are together."""
    codes = _codes(table, name)
    return bool(np.count_nonzero(np.diff(codes[codes >= 0])) == codes.max())


def doubtful_subject(name: str, otherwise: str) -> InputError:
    return InputError(
        f"the values of {name} repeat down the rows, like the ids of people: "
        f"give --subject {shlex.quote(name)} for the network within them, or {otherwise}"
    )


def _find_subject(table: Table, options: InputOptions) -> str | None:
    columns = _open_columns(table, options)
    for name in compress(columns, known(columns, "subject")):
        # Among the variables, such a heading may be a word that was counted, or a trait that was rated.
        is_first = name in table.names[:1] and repeating_levels(table, name) > _LONGEST_SCALE
        if may_be_subject(table, name) and (name in table.text or is_first or stands_in_runs(table, name)):
            return name
    labels = [table.row_label_name] if table.rows.labels is not None else []
    suspects = [name for name in (*labels, *table.names[:1]) if name in columns]
    for name in compress(suspects, ~known(suspects, "calendar", "counter", "not_subject")):
        if table.rows.dates is not None or repeating_levels(table, name) < 2:
            continue
        if stands_in_runs(table, name) and _counters_within(table, [name], columns, must_restart=True):
            return name
        is_left_open = not matching([name], options.covariates)[0]
        if is_left_open and may_be_subject(table, name) and (name in labels or stands_in_runs(table, name)):
            raise doubtful_subject(name, "--subject none to take the rows as independent")
    return None


def _open_columns(table: Table, options: InputOptions) -> list[str]:
    """Those that no option has ruled out."""
    names = [*table.text, *table.names]
    return [*compress(names, ~matching(names, (*options.exclude, *options.keys, *options.numeric)))]


def _find_counters(table: Table, subject: str | None, options: InputOptions) -> list[str]:
    """The columns that count days, prompts and the like, coarsest first."""
    columns = _open_columns(table, options)
    columns = [name for name in columns if name not in (subject, *split_names(options.columns, columns))]
    headed = [
        name
        for name in compress(columns, known(columns, "counter"))
        if _whole_numbers(table, name) is not None
    ]
    keys = [name for name in (subject, options.group_by) if name and name in table.text]
    if subject in table.text:  # In a shuffled file, only their headings tell.
        return _counters_within(table, keys, columns) or headed
    found = _counters_within(table, keys, headed) if len(headed) > 1 else []
    return found if len(found) > 1 else []


def _counters_within(
    table: Table, keys: list[str], columns: list[str], must_restart: bool = False
) -> list[str]:
    """Columns that never fall while the keys and the earlier ones stand still. They tell the rows apart."""
    codes = np.array([np.zeros(len(table.values), np.int64), *(_codes(table, name) for name in keys)])
    order = np.lexsort(codes)
    is_tied: Mask = np.all(np.diff(codes[:, order]) == 0, axis=0)
    is_headed = known(columns, "calendar", "counter")
    is_near = np.isin(columns, [*table.text, *table.names[:_LEFTMOST]]) & (is_tied.sum() >= _LEAST_STEPS)
    numbers = {name: _whole_numbers(table, name) for name in compress(columns, is_headed | is_near)}
    steps = {name: np.diff(values[order]) for name, values in numbers.items() if values is not None}
    if must_restart:
        steps = {name: each for name, each in steps.items() if np.mean(each[~is_tied] < 0) > 0.5}
    found: list[str] = []
    while is_tied.any():
        rises = {
            name: np.sum(each[is_tied] > 0) for name, each in steps.items() if not (each[is_tied] < 0).any()
        }
        if not (rising := [name for name in rises if rises[name]]):
            return []
        found.append(coarsest := min(rising, key=rises.__getitem__))
        is_tied &= steps[coarsest] == 0
    return found


def _codes(table: Table, name: str) -> Indices:
    return encode(column_as_text(table, name, "--subject"))[0]


def _whole_numbers(table: Table, name: str) -> Floats | None:
    """The column's values, if they are all whole numbers or gaps. A column of labels may hold such."""
    if (cells := table.text.get(name)) is None:
        values = table.values[:, table.names.index(name)]
        return None if (values > np.floor(values)).any() else values
    is_whole = matches(cells.fill_null("0"), r"^-?\d+$").all()
    return pc.cast(cells, "float64").to_numpy(zero_copy_only=False) if is_whole else None

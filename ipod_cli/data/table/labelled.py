"""A data matrix with its labels."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.formats.frame import Description
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import Note, counted, warn
from ipod_cli.errors import InputError
from ipod_cli.estimators.sample.panel import Panel


@dataclass(frozen=True, kw_only=True, eq=False)
class RowIndex:
    """What is known about each row, other than its values."""

    positions: Indices
    """Where each stood among the input's rows, from 0."""
    in_input: int
    """How many rows the input had."""
    labels: pa.Array | None = None
    label_name: str = "row"
    dates: NDArray[np.datetime64] | None = None
    """Set where every label is a date."""
    subject: str | None = None
    times: tuple[str, ...] = ()
    """The names of the columns that say whose each row is, and when it was taken."""
    panel: Panel | None = None
    """Set once the rows have been put in order by these."""

    def __getitem__(self, rows: Indices | slice) -> RowIndex:
        labels = self.labels
        if labels is not None:
            labels = labels[rows] if isinstance(rows, slice) else labels.take(rows)
        dates = None if self.dates is None else self.dates[rows]
        return replace(
            self,
            positions=self.positions[rows],
            labels=labels,
            dates=dates,
            panel=self.panel and self.panel[rows],
        )

    def reading_order(self) -> Indices:
        """Puts the rows back as they were before a panel ordered them: by their dates, or as in the input."""
        return (self.positions if self.dates is None else self.dates).argsort(kind="stable")

    def describe(self, rows: Indices) -> list[str]:
        """Such as "row 3 (2024-01-04)"."""
        numbers = [f"row {position + 1}" for position in self.positions[rows]]
        if self.labels is None:
            return numbers
        return [
            f"{a} ({b})" if b else a for a, b in zip(numbers, self.labels.take(rows).to_pylist(), strict=True)
        ]


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """Observations in rows and variables in columns."""

    values: Floats
    """n × p, NaN at the gaps, in either memory order. It may be the caller's array, so is never modified."""
    names: list[str]
    """The p variables' names, all different."""
    rows: RowIndex
    text: dict[str, pa.Array] = field(default_factory=dict)
    """The columns that are not variables, the labels' among them, as n strings or nulls each."""
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """What the input says about each variable, such as a gene's description: p strings each."""
    description: Description = field(default_factory=Description)
    source: str = "the data"
    """What to call the input in a message."""
    digest: str = ""
    """Of the input's bytes, as `algorithm:hex`."""
    notes: tuple[Note, ...] = ()

    @property
    def row_labels(self) -> pa.Array:
        """n strings; or, where the input has no labels, the rows' positions in it as integers from 1."""
        return pa.array(self.rows.positions + 1) if self.rows.labels is None else self.rows.labels

    @property
    def row_label_name(self) -> str:
        return self.rows.label_name

    def noted(self, *notes: Note) -> Table:
        return replace(self, notes=(*self.notes, *notes))

    def take_rows(self, rows: Indices | slice) -> Table:
        indices = np.arange(len(self.values))[rows]
        text = {name: cells.take(indices) for name, cells in self.text.items()}
        return replace(self, values=self.values[rows], rows=self.rows[rows], text=text)

    def at(self, positions: Indices | None) -> Table:
        """The rows that stood at these positions in the input, in their present order. None takes all."""
        if positions is None:
            return self
        return self.take_rows(np.flatnonzero(np.isin(self.rows.positions, positions)))

    def select(self, names: list[str]) -> Table:
        """These variables, in this order."""
        if names == self.names:
            return self
        columns = positions_of(names, self.names)
        annotations = {
            name: [cells[column] for column in columns] for name, cells in self.annotations.items()
        }
        return replace(self, values=self.values[:, columns], names=names, annotations=annotations)

    def without(self, names: Collection[str]) -> Table:
        """All other columns, numeric or not."""
        text = {name: cells for name, cells in self.text.items() if name not in names}
        return replace(self.select([name for name in self.names if name not in names]), text=text)

    def keep_columns(self, keep: Mask) -> Table:
        return self.select(self.names_of(keep))

    def drop_columns(self, drop: Mask, kind: str, reason: str, warning: object = True) -> Table:
        notes = [note.warning_if(warning) for note in self.dropping(drop, kind, reason)]
        return self.keep_columns(~drop).noted(*notes)

    def dropping(self, drop: Mask, kind: str, reason: str) -> list[Note]:
        """The warning "left out 3 columns {reason}", if there are any."""
        message = f"left out {counted(int(drop.sum()), 'column')} {reason}"
        return [warn(kind, message, self.names_of(drop))] if drop.any() else []

    def drop_rows(self, drop: Mask, kind: str, reason: str) -> Table:
        """Warn "left out 3 rows {reason}"."""
        if not drop.any():
            return self
        message = f"left out {counted(int(drop.sum()), 'row')} {reason}"
        note = warn(kind, message, self.rows.describe(np.flatnonzero(drop)))
        return self.take_rows(np.flatnonzero(~drop)).noted(note)

    def names_of(self, columns: Mask) -> list[str]:
        return list(compress(self.names, columns))

    def first_cell(self, where: Mask) -> str:
        """Describe the first cell of an n × p mask that is true, with its value."""
        row, column = divmod(int(where.argmax()), where.shape[1])
        value = self.values[row, column]
        (place,) = self.rows.describe(np.array([row]))
        return f"{place}, column {self.names[column]} is {'empty' if np.isnan(value) else f'{value:g}'}"


@contextmanager
def errors_about(source: str) -> Iterator[None]:
    """Put the input's name before the message of an error about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}" if source != Table.source else str(error)) from None
    except OSError as error:
        raise InputError(f"{source}: {(error.strerror or str(error)).lower()}") from None

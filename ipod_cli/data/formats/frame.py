"""What every format is read into: named columns, before their roles are known."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.formats.cells import as_text, matches
from ipod_cli.data.notes import Note
from ipod_cli.options.data import InputOptions

HEADINGS: dict[str, list[str]] = tomllib.loads(files("ipod_cli.data").joinpath("headings.toml").read_text())
CODES = "transformation code"
LABELS = ("label", "variables")
VARIABLES = ("variables", "perhaps_variables")


def known(names: Sequence[str | None], *roles: str) -> Mask:
    """Which names `HEADINGS` gives one of these roles."""
    pattern = "|".join(entry for role in roles for entry in HEADINGS[role]).replace(" ", "[ _.-]?")
    return matches(pc.ascii_lower(pa.array(names, pa.large_string())), f"^(?:{pattern})$")


def possible_keys(names: list[str], options: InputOptions) -> Mask:
    """The columns whose numbers may turn out to be labels, names or groups."""
    named = {"", *options.keys, *names[: bool(options.row_labels)]}
    return known(names, "label", *VARIABLES) | np.array([name in named for name in names], bool)


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    names: list[str]
    """Of all columns, as given: they may be empty or repeated."""
    values: Floats
    """The numeric columns, in order."""
    text: dict[int, pa.Array] = field(default_factory=dict)
    """The other columns, by position, null where a cell is empty."""
    written: dict[int, pa.Array] = field(default_factory=dict)
    """The numeric columns among the `possible_keys`, as the input has them: 1.10 is not 1.1, nor 007 7."""
    strays: dict[int, str] = field(default_factory=dict)
    """For each text column that was meant to be numeric, a sentence on the first cell that is not."""
    label_column: int | None = None
    """Set where the format says which column labels the rows."""
    declared_shape: tuple[int, int] | None = None
    """A GCT file's count of variables, which are in rows, and of samples."""
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """Rows that describe the columns, with a cell for each: a GCT file's, or FRED's `CODES`."""
    missing_codes: tuple[float, ...] = ()
    """Numbers that the file declares to mean a gap."""
    notes: tuple[Note, ...] = ()

    @property
    def numeric_columns(self) -> list[int]:
        return [column for column in range(len(self.names)) if column not in self.text]

    def numbers(self, column: int) -> Floats:
        return self.values[:, self._slot(column)]

    def cells(self, column: int) -> pa.Array:
        """Any column as text."""
        if column in self.text:
            return self.text[column]
        numbers = self.numbers(column)
        if column not in self.written:
            return as_text(numbers)
        cells = pc.if_else(np.isnan(numbers), None, self.written[column].cast(pa.large_string()))
        # Whole numbers gain a ".0" in any column that has held a gap.
        floated = pc.all(pc.ends_with(cells, ".0")).as_py()
        return pc.utf8_slice_codeunits(cells, 0, -2) if floated else cells

    def with_text(self, columns: Iterable[int]) -> Frame:
        """The same frame, with these columns as text."""
        text = {int(column): self.cells(column) for column in columns if column not in self.text}
        if not (slots := [self._slot(column) for column in text]):
            return self
        values = self.values[:, 1:] if slots == [0] else np.delete(self.values, slots, axis=1)
        return replace(self, values=values, text=self.text | text)

    def _slot(self, column: int) -> int:
        return column - sum(other < column for other in self.text)

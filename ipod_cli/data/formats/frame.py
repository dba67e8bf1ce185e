"""What every format is read into: named columns, before their roles are known."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipod_cli.arrays import Floats, Mask
from ipod_cli.data.formats.cells import as_text, matches
from ipod_cli.data.names import split_names
from ipod_cli.data.notes import Note
from ipod_cli.options.data import InputOptions

HEADINGS: dict[str, list[str]] = tomllib.loads(files("ipod_cli.data").joinpath("headings.toml").read_text())
_SCALES: dict[str, dict[str, float]] = tomllib.loads(
    files("ipod_cli.data").joinpath("scales.toml").read_text()
)
CODES = "transformation code"
LABELS = ("label", "variables")
VARIABLES = ("variables", "perhaps_variables")


def known(names: Sequence[str | None], *roles: str) -> Mask:
    """Which names `HEADINGS` gives one of these roles."""
    pattern = "|".join(entry for role in roles for entry in HEADINGS[role]).replace(" ", "[ _.-]?")
    return matches(pc.ascii_lower(pa.array(names, pa.large_string())), f"^(?:{pattern})$")


def answer_values(words: list[str], options: InputOptions) -> dict[str, float] | None:
    """Each word's value, if all are on one scale: that of --levels, or a known one."""
    given: dict[str, float] = {
        level.casefold(): place for place, level in enumerate(split_names(options.levels, words), 1)
    }
    for scale in given, *_SCALES.values():
        if all(word.casefold() in scale for word in words):
            return {word: scale[word.casefold()] for word in words}
    return None


def possible_keys(names: list[str], options: InputOptions) -> Mask:
    """The columns whose numbers may turn out to be labels, names or groups."""
    named = {"", *options.keys, *names[: bool(options.row_labels)]}
    return known(names, "label", *VARIABLES) | np.array([name in named for name in names], bool)


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a file itself says of its columns, by their names."""

    ordinal: frozenset[str] = frozenset()
    metadata: frozenset[str] = frozenset()
    """These describe the rows. They are held as text, and are never variables."""
    quantities: frozenset[str] = frozenset()
    """Those of them that are numbers."""
    omitted: tuple[str, ...] = ()
    """The variables of a sparse matrix that the options left out before it was made dense."""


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
    """Rows that describe the columns, with a cell for each: such as a GCT file's, or `CODES`."""
    missing_codes: tuple[float, ...] = ()
    """Numbers that the file declares to mean a gap."""
    orders: dict[int, list[str]] = field(default_factory=dict)
    """The levels of the text columns that are ordered categories, lowest first."""
    description: Description = field(default_factory=Description)
    is_settled: bool = False
    """Whether the format has said which columns are variables, and that the rows are observations."""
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

    def with_numbers(self, columns: Mapping[int, Floats]) -> Frame:
        """The same frame, with these numbers in place of some columns of text."""
        if not columns:
            return self
        text = {column: cells for column, cells in self.text.items() if column not in columns}
        is_new = np.isin([column for column in range(len(self.names)) if column not in text], [*columns])
        values = np.empty((len(self.values), len(is_new)), order="F")
        values[:, ~is_new], values[:, is_new] = (
            self.values,
            np.transpose([columns[j] for j in sorted(columns)]),
        )
        strays = {column: sentence for column, sentence in self.strays.items() if column not in columns}
        return replace(self, values=values, text=text, strays=strays)

    def _slot(self, column: int) -> int:
        return column - sum(other < column for other in self.text)

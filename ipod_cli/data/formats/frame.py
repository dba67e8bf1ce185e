"""What every format is read into: named columns, before their roles are known."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ipod_cli.arrays import Floats
from ipod_cli.data.formats.cells import as_text
from ipod_cli.data.notes import Note

OTU_CORNER = re.compile(r"(?i)#\s*(otu|asv|feature)[ _]?id")
_LABEL_NAME = re.compile(
    r"(?i:(obs|sas|cal|trade|observation)?[ _.]?(date|dt)|datetime|time|timestamp|year|quarter|month|week|day"
    r"|period|yyyymm(dd)?|index|row|rownames?|obs|id|names?|variable|sample|subject|participant|gene|probe"
    r"|unnamed: 0|#|.*[ _.]id|(sample|subject|patient|gene|probe)id)"
)


def is_label_name(name: str) -> bool:
    """Whether people give this name to a column of dates or identifiers."""
    return bool(_LABEL_NAME.fullmatch(name) or OTU_CORNER.fullmatch(name))


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    names: list[str]
    """Of all columns, as given: they may be empty or repeated."""
    values: Floats
    """The numeric columns, in order."""
    text: dict[int, pa.Array] = field(default_factory=dict)
    """The other columns, by position, null where a cell is empty."""
    strays: dict[int, str] = field(default_factory=dict)
    """For each text column that was meant to be numeric, a sentence on the first cell that is not."""
    label_column: int | None = None
    """Set where the format says which column labels the rows."""
    variables_in_rows: bool = False
    missing_codes: tuple[float, ...] = ()
    """Numbers that the file declares to mean a gap."""
    transformation_codes: Floats | None = None
    """FRED's code for each column."""
    notes: tuple[Note, ...] = ()

    @property
    def numeric_columns(self) -> list[int]:
        return [column for column in range(len(self.names)) if column not in self.text]

    def numbers(self, column: int) -> Floats:
        return self.values[:, self._slot(column)]

    def with_text(self, column: int) -> "Frame":
        """The same frame, with this column as text."""
        if column in self.text:
            return self
        slot = self._slot(column)
        values = self.values[:, 1:] if slot == 0 else np.delete(self.values, slot, axis=1)
        return replace(self, values=values, text={**self.text, column: as_text(self.numbers(column))})

    def _slot(self, column: int) -> int:
        return column - sum(other < column for other in self.text)


def stray_sentence(cell: str, row: int, name: str, line: int | None = None) -> str:
    where = f"row {row + 1}{f' (line {line})' if line else ''}, column {name}"
    return f"{where}: {cell[:40]!r} is not a number"

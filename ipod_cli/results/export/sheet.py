"""A table that is produced a block of rows at a time, so that it need not fit in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ipod_cli.runtime.workers import blocks

if TYPE_CHECKING:
    import pandas as pd

type Columns = Sequence[str] | NDArray[Any]
"""One column of text (a list, or an array of objects), one of numbers, or a matrix of several."""


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    length: int
    rows: Callable[[slice], list[Columns]]
    stride: int = 1
    """`rows` is asked only for slices that start at a multiple of this."""

    @classmethod
    def of(cls, columns: Mapping[str, Columns]) -> Self:
        """From named single columns."""
        return cls.stacked(list(columns), *columns.values())

    @classmethod
    def stacked(cls, header: list[str], *parts: Columns) -> Self:
        """From columns and matrices that stand side by side."""
        return cls(header, len(parts[0]), lambda rows: [part[rows] for part in parts])

    def blocks(self, cells: int) -> list[slice]:
        """Runs of rows with about this many cells each."""
        return blocks(self.length, self.stride * max(1, cells // (self.stride * len(self.header))))

    def columns(self, rows: slice) -> Iterator[Columns]:
        """These rows, one column at a time."""
        for part in self.rows(rows):
            if isinstance(part, np.ndarray) and part.ndim == 2:
                yield from np.ascontiguousarray(part.T)
            else:
                yield part

    def to_dict(self) -> dict[str, Columns]:
        return dict(zip(self.header, self.columns(slice(0, self.length)), strict=True))

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.to_dict())


def holds_numbers(part: Columns) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind in "biuf"

"""What `compare` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from ipod_cli.data.notes import Note
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.evaluation.scoring import TRUTH_FIGURES, Score
from ipod_cli.options.output import Format
from ipod_cli.results.folder import Contents, OutputFolder
from ipod_cli.results.formats import sheet_files
from ipod_cli.results.manifest import FORMAT_VERSION
from ipod_cli.results.provenance import describe_input, describe_notes
from ipod_cli.results.result import Result
from ipod_cli.results.sheet import Sheet
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd

TABLE = "comparison"

_TYPES = {"method": "str", "note": "str", "k": "Int64", "edges": "Int64", "positive_definite": "boolean"}
"""Of the columns that are not floats."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Several methods' scores on one data matrix."""

    scores: tuple[Score, ...]
    """Best first: by `entropy_loss` where the truth is known, else by `held_out_nll`. Failures come last."""
    data: Prepared
    """The input, with its names, its source and the notes on what was dropped or filled."""
    validation: str
    """How rows were held out, in words, such as "5 folds"."""
    has_truth: bool
    results: Mapping[str, Result] = field(default_factory=dict)
    """The estimate from all rows of each method that gave one."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The options and the times."""

    def __repr__(self) -> str:
        return f"<Comparison, best first: {', '.join(score.method for score in self.scores)}>"

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.data.notes

    @property
    def columns(self) -> list[str]:
        """The fields of `Score` that make up the table."""
        hidden = {"fit", *(() if self.has_truth else TRUTH_FIGURES)}
        return [entry.name for entry in fields(Score) if entry.name not in hidden]

    def records(self) -> list[dict[str, Any]]:
        return [{column: getattr(score, column) for column in self.columns} for score in self.scores]

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each method, best first, indexed by name."""
        import pandas as pd

        types = {name: _TYPES.get(name, "float64") for name in self.columns}
        return pd.DataFrame(self.records()).astype(types).set_index("method")

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json, which `--json` prints."""
        headline = {
            "format_version": FORMAT_VERSION,
            "method": "compare",
            "methods": self.records(),
            "validation": self.validation,
        }
        return headline | describe_input(self.data) | dict(self.provenance) | describe_notes(self.notes)

    def sheet(self) -> Sheet:
        """The table, with NaN for a figure that is missing."""
        columns: dict[str, Any] = {}
        for name in self.columns:
            cells = [getattr(score, name) for score in self.scores]
            if name in _TYPES:
                columns[name] = ["" if cell is None else str(cell) for cell in cells]
            else:
                columns[name] = np.array(cells, dtype=float)
        return Sheet.of(columns)

    def save(self, folder: str | os.PathLike[str], *, format: Format = "csv", force: bool = False) -> None:
        """Write the table and each method's result folder, as `-o` does."""
        with OutputFolder(folder, force=force, inputs=[self.data.source]) as output:
            output.publish(self.contents(format=format))

    def contents(self, *, format: Format = "csv", workers: Workers | None = None) -> Contents:
        """The files of this comparison's folder, yet to be written."""
        folders = {name: each.contents(format=format, workers=workers) for name, each in self.results.items()}
        return Contents(self.summary, sheet_files({TABLE: self.sheet()}, "csv", Workers()), folders)

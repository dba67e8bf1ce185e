"""What `compare` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ipod_cli.data.notes import Note
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.evaluation.scoring import TRUTH_FIGURES, Score
from ipod_cli.options.running import Format
from ipod_cli.results.backtest import Backtest
from ipod_cli.results.export.formats import sheet_files
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.result import Result
from ipod_cli.results.store.folder import Contents, Storable
from ipod_cli.results.store.summary import FORMAT_VERSION, describe_input, describe_notes, plain
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd

TABLE, FORECASTS, BREACHES = "comparison", "forecasts", "breaches"

_TYPES = {"method": "str", "note": "str", "k": "Int64", "edges": "Int64", "positive_definite": "boolean"}
"""Of the columns that are not floats."""


class Figure(NamedTuple):
    """How a column is shown: its heading in the report and on a terminal, and its `format`."""

    title: str
    short_title: str
    style: str


_FIGURES = {
    "entropy_loss": Figure("Entropy loss", "entropy", ",.2f"),
    "frobenius_loss": Figure("Frobenius loss", "Frobenius", ".4f"),
    "spectral_loss": Figure("Spectral loss", "spectral", ".3f"),
    "false_positive_rate": Figure("False positives", "false +", ".2%"),
    "false_negative_rate": Figure("False negatives", "false -", ".1%"),
    "f1": Figure("F1", "F1", ".3f"),
    "held_out_nll": Figure("Held-out loss", "NLL", ".4f"),
    "held_out_se": Figure("SE", "SE", ".4f"),
    "difference_se": Figure("Paired SE", "paired SE", ".4f"),
    "min_variance_risk": Figure("Risk", "risk", "#.4g"),
    "min_variance_risk_se": Figure("Risk SE", "risk SE", "#.2g"),
    "risk_difference_se": Figure("Paired risk SE", "paired SE", "#.2g"),
    "bias": Figure("Bias", "bias", ".2f"),
    "turnover": Figure("Turnover", "turnover", ".3f"),
    "k": Figure("K", "K", "d"),
    "edges": Figure("Edges", "edges", ",d"),
    "seconds": Figure("Seconds", "seconds", ".2f"),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Storable):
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
    backtest: Backtest | None = None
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

    @property
    def figures(self) -> dict[str, Figure]:
        """The columns that hold numbers."""
        return {name: figure for name, figure in _FIGURES.items() if name in self.columns}

    def records(self) -> list[dict[str, Any]]:
        return [{column: getattr(score, column) for column in self.columns} for score in self.scores]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method, best first, indexed by name."""
        import pandas as pd

        types = {name: _TYPES.get(name, "float64") for name in self.columns}
        return pd.DataFrame(self.records()).astype(types).set_index("method")

    @property
    def forecasts(self) -> pd.DataFrame | None:
        """Each held-out row's forecast and outcome, for each method and portfolio. None without `weights`."""
        return self.backtest and self.backtest.forecasts_sheet().to_frame()

    @property
    def breaches(self) -> pd.DataFrame | None:
        """The tests of those forecasts, indexed by method and portfolio."""
        if self.backtest is None:
            return None
        return self.backtest.breaches_sheet().to_frame().set_index(["method", "portfolio"])

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json, which `--json` prints."""
        headline = {
            "format_version": FORMAT_VERSION,
            "method": "compare",
            "methods": self.records(),
            "validation": self.validation,
        }
        if self.backtest:
            columns = self.backtest.breaches_sheet().to_dict()
            rows = zip(*columns.values(), strict=True)
            headline[BREACHES] = plain([dict(zip(columns, row, strict=True)) for row in rows])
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

    def contents(self, *, format: Format, dense: bool, workers: Workers) -> Contents:
        """The tables, and a result folder for each method."""
        folders = {
            name: each.contents(format=format, dense=dense, workers=workers)
            for name, each in self.results.items()
        }
        sheets = {TABLE: self.sheet()}
        if self.backtest:
            sheets |= {FORECASTS: self.backtest.forecasts_sheet(), BREACHES: self.backtest.breaches_sheet()}
        return Contents(self.summary, sheet_files(sheets, "csv", Workers()), folders)

"""What `estimate_k` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ipod_cli.data.notes import Note
from ipod_cli.estimators.fit import FactorCount
from ipod_cli.options.running import Format
from ipod_cli.results.export.formats import sheet_files
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.export.tables import loading_columns
from ipod_cli.results.store.folder import Contents, Storable
from ipod_cli.results.store.summary import FORMAT_VERSION, describe_notes, plain
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FactorResult(FactorCount, Storable):
    """The number of factors by every criterion, with the spectrum behind it."""

    names: list[str]
    notes: tuple[Note, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The entries of `summary` that the count doesn't hold: `n`, `p`, the input, the options, the times."""

    def __repr__(self) -> str:
        return f"<FactorResult: k={self.k}, criteria={self.criteria}>"

    @property
    def criterion(self) -> str:
        """The one that chose `k`."""
        return self.provenance.get("options", {}).get("criterion") or "fit"

    @property
    def at_limit(self) -> list[str]:
        """The criteria that stopped at `max_k`. They say only that K is at least that."""
        return [name for name, k in self.criteria.items() if k >= self.max_k]

    @property
    def answers(self) -> dict[str, str]:
        """Each criterion's K as readers see it: "8+" at a limit of 8."""
        return {name: f"{k}{'+' * (name in self.at_limit)}" for name, k in self.criteria.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json, which `--json` prints."""
        headline = {
            "format_version": FORMAT_VERSION,
            "method": "estimate-k",
            "k": self.k,
            "criterion": self.criterion,
            "criteria": self.criteria,
            "max_k": self.max_k,
            "at_limit": self.at_limit,
            "eigenvalues": self.eigenvalues,
            "ratios": self.ratios,
            "explained": self.explained,
        }
        return plain(headline) | dict(self.provenance) | describe_notes(self.notes)

    @property
    def spectrum(self) -> pd.DataFrame:
        """Each component's eigenvalue, its ratio to the next, and the variance explained so far."""
        return self._spectrum_sheet().to_frame().set_index("component")

    @property
    def variables(self) -> pd.DataFrame:
        """The loadings of the standardised variables on the `k` factors, indexed by name."""
        return self._variables_sheet().to_frame().set_index("variable")

    def contents(self, *, format: Format, dense: bool, workers: Workers) -> Contents:
        sheets = {"eigenvalues": self._spectrum_sheet(), "loadings": self._variables_sheet()}
        return Contents(self.summary, sheet_files(sheets, format, workers))

    def _spectrum_sheet(self) -> Sheet:
        return Sheet.of(
            {
                "component": np.arange(1, len(self.eigenvalues) + 1),
                "eigenvalue": self.eigenvalues,
                "ratio": np.append(self.ratios, np.nan),
                "explained": self.explained,
            }
        )

    def _variables_sheet(self) -> Sheet:
        return Sheet.of({"variable": self.names, **loading_columns(self.loadings)})

"""What `diff` returns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ipod_cli.data.notes import Note
from ipod_cli.estimators.fit import Differences
from ipod_cli.options.running import Format
from ipod_cli.results.export.formats import sheet_files
from ipod_cli.results.export.sheet import Columns, Sheet
from ipod_cli.results.methods import describe_differences
from ipod_cli.results.result import Result
from ipod_cli.results.store.folder import Contents, Storable
from ipod_cli.results.store.subfolders import named_after_groups
from ipod_cli.results.store.summary import FORMAT_VERSION, SUMMARY, describe_notes, plain
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd

USUAL_RATE = 0.05
_OWN_FILES = (SUMMARY, "differences.csv", "differences.parquet", "report.html")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DiffResult(Storable):
    """How the networks of some groups differ."""

    groups: dict[str, Result]
    """Each group's own fit. All have the same variables, in the same order, and the same K."""
    tests: Differences
    inputs: tuple[str, ...] = ()
    """The files that were read, or what stood in for them."""
    notes: tuple[Note, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<DiffResult of {len(self.groups)} groups: p_value={self.p_value:.3g}>"

    @property
    def p_value(self) -> float:
        """For any difference at all."""
        return self.tests.overall_p_value

    @property
    def differences(self) -> pd.DataFrame:
        """One row for each pair, surest first."""
        return self.sheet().to_frame()

    @property
    def names(self) -> list[str]:
        return self._first.names

    @property
    def k(self) -> int:
        return self._first.k

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        folders = {group: folder for folder, group in self._subfolders.items()}
        groups = {
            name: {"n": fit.summary["n"], "edges": len(fit.network), "folder": folders[name]}
            for name, fit in self.groups.items()
        }
        rate = self.provenance["options"]["fdr"] or USUAL_RATE
        headline = {
            "format_version": FORMAT_VERSION,
            "method": "diff",
            "n": sum(fit.summary["n"] for fit in self.groups.values()),
            "p": len(self.names),
            "kinds": dict(Counter(next(iter(self.groups.values())).kinds)),
            "k": self.k,
            "p_value": self.p_value,
            "discoveries": np.sum(self.tests.q_value <= rate),
            "false_discovery_rate": rate,
            "groups": groups,
            "input": ", ".join(self.inputs),
        }
        summary = plain(headline) | dict(self.provenance) | describe_notes(self.notes)
        return summary | describe_differences(summary)

    def sheet(self) -> Sheet:
        names, tests = np.array(self.names, dtype=object), self.tests
        columns: dict[str, Columns] = {"source": names[tests.source], "target": names[tests.target]}
        for group, values in zip(self.groups, tests.partial_correlations.T, strict=True):
            columns[f"partial_correlation_{group}"] = values
        return Sheet.of(columns | {"p_value": tests.p_value, "q_value": tests.q_value})

    def contents(self, *, format: Format, dense: bool, workers: Workers) -> Contents:
        subfolders = {
            folder: self.groups[group].contents(format=format, dense=dense, workers=workers)
            for folder, group in self._subfolders.items()
        }
        return Contents(self.summary, sheet_files({"differences": self.sheet()}, format, workers), subfolders)

    @property
    def _first(self) -> Result:
        return next(iter(self.groups.values()))

    @property
    def _subfolders(self) -> dict[str, str]:
        return group_subfolders(list(self.groups))


def group_subfolders(groups: list[str]) -> dict[str, str]:
    """Each subfolder's name, with its group. None takes the name of a file beside it."""
    return named_after_groups(groups, reserved=_OWN_FILES)

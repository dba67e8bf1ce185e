"""What `ipod` and `tilt` return, and `load` brings back."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.notes import Note, first_few, raise_warnings
from ipod_cli.errors import InputError
from ipod_cli.options.comparison import RiskOptions
from ipod_cli.options.data import NOT_FOR_SCORE, InputOptions
from ipod_cli.options.declaration import offered
from ipod_cli.options.running import DENSE_LIMIT, Format
from ipod_cli.results.export import tables
from ipod_cli.results.export.formats import sheet_files
from ipod_cli.results.network import NamedFit
from ipod_cli.results.store.folder import Contents, Storable, named_folder
from ipod_cli.results.store.model import read_model, write_model
from ipod_cli.results.store.summary import (
    FORMAT_VERSION,
    MODEL,
    SUMMARY,
    describe_notes,
    model_digest,
    plain,
    read_summary,
)
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime import Certificate

if TYPE_CHECKING:
    import pandas as pd

    from ipod_cli.data.reading import Source


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(NamedFit, Storable):
    """A named estimate of Ω. It makes a p × p array only when asked for one."""

    __array_ufunc__ = None  # Makes `array @ result` call __rmatmul__.

    def __repr__(self) -> str:
        return f"<Result of {self.method}: p={len(self.names)}, k={self.k}, {len(self.network)} edges>"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        headline = {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "n": None,
            "p": len(self.names),
            "k": self.k,
            "edges": len(self.network),
            **({} if self.lagged_network is None else {"lagged_edges": len(self.lagged_network)}),
            "positive_definite": self.positive_definite,
            "blend_weight": self.blend_weight,
            "min_variance_risk": self.min_variance_risk,
            "min_variance_leverage": abs(self.min_variance_weights).sum(),
            "lp_certificate": self.certificate and asdict(self.certificate),
            "details": self.details,
        }
        return plain(headline) | dict(self.provenance) | describe_notes(self.notes)

    @property
    def edges(self) -> pd.DataFrame:
        """One row for each linked pair, strongest first."""
        return tables.edges_sheet(self).to_frame()

    @property
    def lagged_edges(self) -> pd.DataFrame | None:
        """One row for each lagged link, strongest first, and then the own lags. None without `lags`."""
        sheet = tables.lagged_edges_sheet(self)
        return sheet and sheet.to_frame()

    @property
    def pairs(self) -> pd.DataFrame | None:
        """One row for each pair that the option `pairs` asked for, surest first."""
        sheet = tables.pairs_sheet(self)
        return sheet and sheet.to_frame()

    @property
    def variables(self) -> pd.DataFrame:
        """Each variable's mean, scale, degree, minimum-variance weight and loadings, indexed by name."""
        return tables.variables_sheet(self).to_frame().set_index("variable")

    @property
    def factors(self) -> pd.DataFrame | None:
        """Each row's factor scores, indexed by its label. None for a covariance matrix."""
        sheet = tables.factors_sheet(self)
        return sheet and sheet.to_frame().set_index(self.row_label_name)

    @property
    def shape(self) -> tuple[int, int]:
        return self.precision.shape

    def __matmul__(self, other: ArrayLike) -> Floats:
        """Ωx. A Series or DataFrame is matched by the names in its index, an array by position."""
        if hasattr(other, "loc"):
            other = self._aligned(other)
        return self.precision @ other

    def __rmatmul__(self, other: ArrayLike) -> Floats:
        return (self @ np.transpose(other)).T

    def __array__(self, *_: object, **__: object) -> NoReturn:
        # pandas never defers to __rmatmul__. Given an array, it would go by position and not by name.
        raise TypeError(
            "a Result is not an array: write `result @ x` for a Series or DataFrame x, "
            "or use to_frame() or to_dense()"
        )

    def log_det(self) -> float:
        """log det Ω. Raises ValueError unless Ω is positive definite."""
        return self.precision.log_det()

    def block(self, rows: Iterable[str], columns: Iterable[str] | None = None) -> pd.DataFrame:
        """The entries of Ω for the named variables. `columns` defaults to `rows`."""
        down = self._positions(rows)
        across = down if columns is None else self._positions(columns)
        return self._frame(self.precision.block(down, across), down, across)

    def to_dense(self) -> Floats:
        """Ω, with the very values of precision.csv."""
        return self.precision.to_dense()

    def to_frame(self) -> pd.DataFrame:
        """Ω, with names on its rows and columns."""
        everything = np.arange(len(self.names))
        return self._frame(self.to_dense(), everything, everything)

    def covariance(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """The entries of Σ for the named variables, or for all. Any covariates' part is included."""
        positions = np.arange(len(self.names)) if names is None else self._positions(names)
        return self._frame(self.covariance_among(positions), positions, positions)

    def covariance_among(self, positions: Indices) -> Floats:
        p, count = len(self.names), len(positions)
        require_memory(
            8 * 6 * p * count, f"The covariances of {count:,} variables", "name fewer, or use risk"
        )
        picks = np.zeros((p, count))
        picks[positions, np.arange(count)] = 1
        block = self.covariance_times(picks)[positions]
        return (block + block.T) / 2

    def risk(
        self,
        weights: Any,
        *,
        contributions: bool = False,
        level: float = RiskOptions.level,
        benchmark: str | None = None,
    ) -> pd.DataFrame:
        """Each portfolio's volatility and its parts, and its tail losses; or each holding's contribution.

        `weights` is a file, a DataFrame with a column for each portfolio, a Series, a dict or an array.
        """
        from ipod_cli.results.risk import Portfolios, contributions_sheet, risk_sheet

        portfolios, level = Portfolios.of(weights, self), RiskOptions(level=level).level
        benchmark = None if benchmark is None else str(benchmark)
        if contributions:
            return (
                contributions_sheet(self, portfolios, benchmark)
                .to_frame()
                .set_index(["portfolio", "variable"])
            )
        return risk_sheet(self, portfolios, level, benchmark).to_frame().set_index("portfolio")

    def score(self, data: Source, **options: Any) -> pd.DataFrame:
        """How odd each new row is. The keywords are those of the command `score`."""
        from ipod_cli.results.scores import scores_sheet

        if unknown := options.keys() - offered(InputOptions, without=NOT_FOR_SCORE).keys():
            raise TypeError(f"score() got an unexpected keyword argument {min(unknown)!r}")
        sheet, notes = scores_sheet(self, data, options, Workers())
        raise_warnings(notes, stacklevel=3)
        return sheet.to_frame().set_index(sheet.header[0])

    def contents(self, *, format: Format, dense: bool, workers: Workers) -> Contents:
        sheets = {"edges": tables.edges_sheet(self), "variables": tables.variables_sheet(self)}
        if factors := tables.factors_sheet(self):
            sheets["factors"] = factors
        if lagged_edges := tables.lagged_edges_sheet(self):
            sheets["lagged_edges"] = lagged_edges
        if pairs := tables.pairs_sheet(self):
            sheets["pairs"] = pairs
        if dense or len(self.names) <= DENSE_LIMIT:
            sheets["precision"] = tables.precision_sheet(self)
        files = sheet_files(sheets, format, workers)
        return Contents(self.summary, files | {MODEL: partial(write_model, self)})

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def _aligned(self, labelled: Any) -> Any:
        """Its rows in the order of `names`. Any others must be of variables that the fit left out."""
        labelled = labelled.rename(index=str)
        given, noted = labelled.index, {item for note in self.notes for item in note.items}
        faults = {
            "lacks": [name for name in self.names if name not in given],
            "repeats": list(given[given.duplicated()].unique()),
            "has the unknown names": [
                name for name in given if name not in self._position_of and name not in noted
            ],
        }
        if found := [f"{fault} {first_few(names)}" for fault, names in faults.items() if names]:
            raise InputError(
                f"the index of x {' and '.join(found)}. "
                "x.reindex(result.names, fill_value=0) drops unknown names and fills absent ones"
            )
        return labelled.loc[self.names]

    def _positions(self, names: Iterable[str]) -> Indices:
        names = [names] if isinstance(names, str) else names
        return np.array([self._position_of[str(name)] for name in names], dtype=np.int64)

    def _frame(self, values: Floats, rows: Indices, columns: Indices) -> pd.DataFrame:
        import pandas as pd

        names = pd.Index(self.names)
        return pd.DataFrame(values, names[rows].rename("variable"), names[columns], copy=False)


def load(folder: str | os.PathLike[str]) -> Result:
    """Read a result back exactly, from its summary and its model. Raises InputError if either is damaged."""
    folder = named_folder(folder)
    summary = read_summary(folder)
    if MODEL not in summary["files"]:
        raise InputError(f"{folder} holds no estimate: it has no {MODEL}")
    arrays = read_model(folder / MODEL, summary.get("file_bytes", {}).get(MODEL))
    if read_summary(folder) != summary:
        raise InputError(f"{folder} was replaced by another run while it was read")
    if summary.get("model_digest") not in (None, model_digest(folder / MODEL)):
        raise InputError(f"{folder / MODEL} is damaged: it belongs to another run than {SUMMARY}")
    if arrays["preparation"] and not isinstance(summary.get("options"), dict):
        raise InputError(f"{folder / SUMMARY} is damaged: it has no options")
    try:
        certificate = summary["lp_certificate"]
        return Result(
            **arrays,
            **{name: summary[name] for name in ("method", "positive_definite", "blend_weight", "details")},
            certificate=certificate and Certificate(**certificate),
            notes=tuple(Note(**note | {"items": tuple(note["items"])}) for note in summary["notes"]),
            provenance=summary,
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / SUMMARY} is damaged: {error!r}") from None

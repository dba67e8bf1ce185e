"""How input is read and prepared. This module is light enough for `--help` to import."""

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from ipod_cli.errors import InputError

Transform: TypeAlias = Literal[
    "none", "log", "log1p", "diff", "log-return", "winsorize", "rank", "log-entropy", "clr"
]
Missing: TypeAlias = Literal["fill", "error", "drop-rows", "drop-columns"]
DecimalMark: TypeAlias = Literal[".", ","]

TRANSFORMS: tuple[str, ...] = get_args(Transform)


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """`None` leaves a choice to the file. A tuple field also takes a list or one comma-separated string."""

    header: bool | None = None
    """`--header` / `--no-header`: whether the table's first row holds names."""
    row_labels: bool | None = None
    """`--row-labels` / `--no-row-labels`: whether the first column labels the rows."""
    transpose: bool | None = None
    """`--transpose` / `--no-transpose`: whether variables are in rows. GCT and OTU tables need no flag."""
    table: int | None = None
    """`--table N`: which of several stacked tables or sheets to read, from 1."""
    na_values: tuple[str, ...] = ()
    """`--na-value CODE`, repeatable: further codes for a missing value. These are not split at commas."""
    long: tuple[str, ...] = ()
    """`--long ROW,NAME,VALUE`: the three columns of a table with one value on each line."""
    covariance: int | None = None
    """`--covariance N`: the input is a covariance or correlation matrix of N observations."""
    delimiter: str | None = None
    r"""`--delimiter CHARACTER`: what separates the fields. `\t` stands for a tab."""
    decimal: DecimalMark | None = None
    """`--decimal .|,`: the decimal mark. The other one may separate thousands."""
    day_first: bool | None = None
    """`--day-first` / `--month-first`: how to read a date such as 01/02/2024."""
    encoding: str | None = None
    """`--encoding NAME`: the encoding of a text file, such as cp1251."""

    group_by: str | None = None
    """`--group-by COLUMN`: one result for each value of this column, which is then not a variable."""
    columns: tuple[str, ...] = ()
    """`--columns PATTERNS`, repeatable: keep the variables with these names or wildcard patterns."""
    exclude: tuple[str, ...] = ()
    """`--exclude PATTERNS`, repeatable: leave out the variables with these names or wildcard patterns."""
    min_prevalence: float | None = None
    """`--min-prevalence X`: the share (below 1) or count of rows where a variable must be off its mode."""
    transform: tuple[str, ...] = ()
    """`--transform NAMES`: applied in order. `none` accepts price levels and skewed values as they are."""
    last: int | None = None
    """`--last N`: keep the last N rows, after the transforms."""
    top: int | None = None
    """`--top N`: keep the N variables of largest variance."""
    missing: Missing = "fill"
    """`--missing fill|error|drop-rows|drop-columns`: what to do about gaps."""
    covariates: tuple[str, ...] = ()
    """`--covariates COLUMNS|FILE`, repeatable: known drivers to regress out."""
    seed: int = 0
    """`--seed N`: seeds the draws that fill gaps."""

    def __post_init__(self) -> None:
        for name in ("na_values", "long", "columns", "exclude", "transform", "covariates"):
            given = getattr(self, name)
            items = [given] if isinstance(given, str | Path | int | float) else given or ()
            object.__setattr__(self, name, tuple(map(str, items)))
        # Names and paths may hold commas, so the other lists are split only once the table is known.
        for name in ("long", "transform"):
            object.__setattr__(self, name, split_commas(getattr(self, name)))
        if self.delimiter in (r"\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        choices = [("transform", name, TRANSFORMS) for name in self.transform]
        choices += [("missing", self.missing, get_args(Missing))]
        choices += [("decimal", self.decimal or ".", get_args(DecimalMark))]
        for option, value, allowed in choices:
            if value not in allowed:
                raise InputError(f"--{option} must be one of {' '.join(allowed)}, not {value!r}")
        for option, least in {"table": 1, "covariance": 3, "last": 3, "top": 2, "seed": 0}.items():
            if (number := getattr(self, option)) is not None and number < least:
                raise InputError(f"--{option} must be at least {least}")
        if self.min_prevalence is not None and not 0 <= self.min_prevalence < float("inf"):
            raise InputError("--min-prevalence must be a share of the rows, such as 0.1, or a count of rows")
        if self.long and not len(self.long) == len(set(self.long)) == 3:
            raise InputError("--long takes three different columns: ROW,NAME,VALUE")
        if self.delimiter is not None and not _is_delimiter(self.delimiter):
            raise InputError(r"--delimiter must be one ASCII character, or \t")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is not a known encoding") from None

    def _check_combinations(self) -> None:
        if self.long and self.transpose:
            raise InputError("--long already says which column holds the variables' names: drop --transpose")
        if self.covariance is not None:
            for name in ("long", "group_by", "min_prevalence", "transform", "last", "covariates"):
                if getattr(self, name) not in (None, (), ("none",)):
                    raise InputError(f"--{name.replace('_', '-')} needs rows, which --covariance input lacks")


def split_commas(items: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for item in items for part in item.split(",") if part.strip())


def _is_delimiter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n\0'

"""How input is read and prepared."""

import codecs
import math
from dataclasses import dataclass, fields
from functools import partial
from typing import ClassVar, Literal, get_args

from ipod_cli.errors import InputError
from ipod_cli.options.declaration import Dynamics, Seeded, option, split_commas

Transform = Literal[
    "none", "log", "log1p", "diff", "log-return", "return", "winsorize", "rank", "log-entropy", "clr"
]
Missing = Literal["fill", "error", "drop-rows", "drop-columns"]
DecimalMark = Literal[".", ","]

TRANSFORMS: tuple[str, ...] = get_args(Transform)
RETURNS = frozenset({"log-return", "return"})
DIFFERENCING = RETURNS | {"diff"}
READING = (
    *("header", "row_labels", "transpose", "samples", "table", "levels", "na_values", "long"),
    *("delimiter", "decimal", "day_first", "encoding"),
)
"""The options that say how a file is laid out."""
KIND_OPTIONS = ("ordinal", "counts", "censored", "continuous")

_LEAST_OFF_MODE = 10

_reading = partial(option, section="Reading")
_preparing = partial(option, section="Preparing")


@dataclass(frozen=True, kw_only=True)
class InputOptions(Seeded, Dynamics):
    """`None` leaves a choice to the file. A tuple field also takes a list or one string."""

    words_may_be_gaps: ClassVar[bool] = True
    reads_answers: ClassVar[bool] = True
    holds_covariates: ClassVar[bool] = False
    """The files beside the data are read by subclasses that change these."""

    header: bool | None = _reading(None, "Whether the first row holds names.")
    row_labels: bool | None = _reading(None, "Whether the first column labels the rows.")
    transpose: bool | None = _reading(None, "Whether the variables are in rows.")
    samples: tuple[str, ...] = _reading(
        (), "The columns that are samples, where the variables are in rows: names or wildcards.", "PATTERNS"
    )
    table: str | int | None = _reading(
        None, "Which of several tables, sheets, layers or objects to read, by its name or number.", "NAME|N"
    )
    levels: tuple[str, ...] = _reading(
        (), "The order of answers that are given in words, lowest first.", "WORDS"
    )
    na_values: tuple[str, ...] = _reading(
        (), "A further code for a missing value. May be repeated.", "CODE", flags="--na-value"
    )
    long: tuple[str, ...] = _reading(
        (), "The columns of a table with one value on each line.", "ROW,NAME,VALUE"
    )
    covariance: int | None = _reading(
        None, "The input is a covariance or correlation matrix of N observations.", "N", least=3
    )
    delimiter: str | None = _reading(None, r"What separates the fields; \t is a tab.", "CHARACTER")
    decimal: DecimalMark | None = _reading(None, "The decimal mark.")
    day_first: bool | None = _reading(
        None, "How to read a date such as 01/02/2024.", flags="--day-first/--month-first"
    )
    encoding: str | None = _reading(None, "The encoding of a text file, such as cp1251.", "NAME")

    group_by: str | None = option(
        None,
        "Split the rows by this column, or by a file's. Each group gets a subfolder, and diff compares them.",
        "COLUMN|FILE",
        section="Output",
        on_request=True,
    )
    subject: str | None = _preparing(
        None,
        "The column that says whose each row is, or none. The network is then the one within subjects.",
        "COLUMN",
    )
    between: bool = _preparing(False, "Give the network of the subjects' means instead.")
    time: tuple[str, ...] = _preparing(
        (), "The columns that order each subject's rows, coarsest first, as in day,beep.", "COLUMNS"
    )
    columns: tuple[str, ...] = _preparing(
        (), "Keep these variables: names or wildcards, separated by commas.", "PATTERNS"
    )
    exclude: tuple[str, ...] = _preparing((), "Leave out these variables.", "PATTERNS")
    min_prevalence: float | None = _preparing(
        None,
        "Keep the variables that are off their commonest value in this share, or number, of rows.",
        "X",
        least=0,
    )
    transform: tuple[str, ...] = _preparing(
        (), f"Applied in order, separated by commas: {', '.join(TRANSFORMS)}.", "NAMES"
    )
    until: str | None = _preparing(
        None, "End the data at the row with this label, or within this date, such as 2024-03-31.", "LABEL"
    )
    last: int | None = _preparing(
        None, "Keep the last N rows, and any that differences use up.", "N", least=1
    )
    top: int | None = _preparing(None, "Keep the N variables of largest variance.", "N", least=2)
    missing: Missing = _preparing(
        "fill", "What to do about gaps: fill (the default), error, drop-rows or drop-columns.", "RULE"
    )
    covariates: tuple[str, ...] = _preparing(
        (), "Known drivers to regress out, such as a market return or a batch.", "COLUMNS|FILE"
    )
    categorical: tuple[str, ...] = _preparing((), "Covariates whose numbers name categories.", "PATTERNS")
    numeric: tuple[str, ...] = _preparing(
        (), "Covariates that get a slope, even if they look like categories or prices.", "PATTERNS"
    )
    ordinal: tuple[str, ...] = _preparing(
        (), "Variables that are yes/no or graded answers: names or wildcards.", "PATTERNS"
    )
    counts: tuple[str, ...] = _preparing((), "Variables that are counts.", "PATTERNS")
    censored: tuple[str, ...] = _preparing(
        (), "Variables whose least value stands for anything below a limit.", "PATTERNS"
    )
    continuous: tuple[str, ...] = _preparing(
        (), "Variables to take as they are, whatever they look like.", "PATTERNS"
    )
    keep_values: tuple[str, ...] = _preparing(
        (), "A value that only looks like a code for a gap. May be repeated.", "VALUE", flags="--keep-value"
    )
    keep_flat: bool = _preparing(False, "Take flat runs and stale rows as values, not as frozen prices.")

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that an option takes as names or groups, whatever they hold."""
        return (*self.long[:2], *(name for name in (self.group_by, self.subject) if name is not None))

    @property
    def table_number(self) -> int | None:
        return self.table if isinstance(self.table, int) else None

    def rows_needed(self, n: int) -> int:
        """In how many of n rows a variable must be off its commonest value."""
        asked = self.min_prevalence or 0
        return math.ceil(max(min(_LEAST_OFF_MODE, n / 5), round(asked * n, 9) if asked < 1 else asked))

    @property
    def differences(self) -> int:
        """How many transforms take them. Each uses up a row."""
        return sum(name in DIFFERENCING for name in self.transform)

    @property
    def looks_ahead(self) -> bool:
        return self.forecast or self.horizon > 1

    @property
    def is_series(self) -> bool:
        """Whether the options say that the rows are times."""
        return self.looks_ahead or self.differences > 0

    def __post_init__(self) -> None:
        super().__post_init__()
        # Names and paths may hold commas, so the other lists are split only once the table is known.
        for name in ("long", "transform"):
            object.__setattr__(self, name, split_commas(getattr(self, name)))
        for name in ("until", "subject"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        if self.table is not None:
            table = str(self.table)
            object.__setattr__(self, "table", int(table) if table.removeprefix("-").isdecimal() else table)
        if self.delimiter in (r"\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        if isinstance(self.table, int) and self.table < 1:
            raise InputError(f"--table must be at least 1, not {self.table}")
        for name in self.transform:
            if name not in TRANSFORMS:
                raise InputError(f"--transform must be one of {', '.join(TRANSFORMS)}, not {name!r}")
        for value in set(self.keep_values) - {"*"}:
            try:
                float(value)
            except ValueError:
                raise InputError(f"--keep-value must be a number or *, not {value!r}") from None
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
        if (self.categorical or self.numeric) and not self.covariates:
            raise InputError("--categorical and --numeric say how to read covariates: give --covariates too")
        if self.between and (self.lags or self.looks_ahead):
            raise InputError(
                "the subjects' means have no order in time: drop --between, "
                "or --lags, --forecast and --horizon"
            )
        if self.between and self.covariates and self.differences:
            raise InputError(
                "--between takes no covariates of differences: drop --covariates or the transform"
            )
        if self.samples and (self.long or self.transpose is False):
            raise InputError("--samples is for variables in rows: otherwise give --columns")
        if self.covariance is not None and self.horizon > 1:
            raise InputError("--horizon needs rows, which --covariance input lacks")
        if self.covariance is not None:
            for name in (
                "long",
                "group_by",
                "min_prevalence",
                "transform",
                "until",
                "last",
                "covariates",
                "forecast",
                "lags",
                "subject",
                "between",
                "time",
                *KIND_OPTIONS[:-1],
            ):
                if getattr(self, name) not in (None, False, (), "none", ("none",)):
                    raise InputError(f"--{name.replace('_', '-')} needs rows, which --covariance input lacks")


NOT_FOR_SCORE = {entry.name for entry in fields(InputOptions)} - {*READING, "until", "last", "covariates"}
"""A result has settled these."""


def _is_delimiter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n\0'

"""The keyword arguments of the Python API: the fields of the option classes, spelt out for type checkers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, TypedDict, TypeVar

from ipod_cli.options.data import DecimalMark, Missing
from ipod_cli.options.estimation import Criterion, Tilting, Tuning

Dataclass = TypeVar("Dataclass")


class DataKeywords(TypedDict, total=False):
    """Those of every function that reads data. See `InputOptions`."""

    header: bool | None
    row_labels: bool | None
    transpose: bool | None
    table: int | None
    na_values: str | Sequence[str]
    long: str | Sequence[str]
    covariance: int | None
    delimiter: str | None
    decimal: DecimalMark | None
    day_first: bool | None
    encoding: str | None
    columns: str | Sequence[str]
    exclude: str | Sequence[str]
    min_prevalence: float | None
    transform: str | Sequence[str]
    last: int | None
    top: int | None
    missing: Missing
    covariates: str | os.PathLike[str] | Sequence[str]
    seed: int
    standardize: bool
    strict: bool
    jobs: int | None
    scheduler: str | None
    progress: Callable[[str, int, int], None] | None


class FactorKeywords(DataKeywords, total=False):
    criterion: Criterion | None
    max_k: int | None


class FitKeywords(FactorKeywords, total=False):
    k: int | None
    plain: bool
    blend: bool
    stability: int


class IpodKeywords(FitKeywords, total=False):
    lam: float | None
    tune: Tuning | None
    gamma: float | None


class TiltKeywords(FitKeywords, total=False):
    type: Tilting
    threshold: float | Literal["auto", "cv"]
    max_controls: int | None


def pick(options: type[Dataclass], given: Mapping[str, Any]) -> Dataclass:
    """Build a dataclass from those of the given values that are its fields."""
    return options(**{entry.name: given[entry.name] for entry in fields(options) if entry.name in given})  # type: ignore[arg-type]


def require_known(given: Mapping[str, Any], keywords: type) -> None:
    if unknown := sorted(given.keys() - keywords.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")

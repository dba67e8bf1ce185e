"""Recognise row labels as dates."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ipod_cli.data.formats.cells import matches
from ipod_cli.errors import InputError

type Dates = NDArray[np.datetime64]

_YEAR = r"(1[6-9]|2[01])\d\d"
_MONTH = r"(0[1-9]|1[0-2])"
COMPACT_DATE = rf"^{_YEAR}{_MONTH}([0-3]\d)?$"

_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")]
_PLAIN = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%Y %b", "%Y-%b-%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *("%b %Y", "%B %Y", "%b-%Y", "%b-%y"),
]
_TIMES = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CENTURY = np.timedelta64(36_525, "D").astype("m8[us]").astype(np.int64)


def looks_like_date(label: str | None) -> bool:
    return bool(label and _formats(label))


def parse_dates(labels: pa.Array, day_first: bool | None, named_as_time: bool = False) -> Dates | None:
    """The labels as instants, NaT where one is not a date. None unless nearly all are.

    A bare number is a year, or a spreadsheet's day count, only in a column that is `named_as_time`.
    """
    if not len(labels):
        return None
    labels = _quarters_as_months(labels)
    if named_as_time and matches(labels, r"^\d{5}(\.\d+)?$").all():
        days = labels.cast(pa.float64()).to_numpy()
        return np.datetime64("1899-12-30", "us") + (days * 86_400e6).astype("m8[us]")
    samples = [labels[row].as_py() or "" for row in (0, len(labels) // 2)]
    formats = dict.fromkeys(form for sample in samples for form in _formats(sample))
    if named_as_time and matches(labels, rf"^{_YEAR}$").all():
        formats = {"%Y": None}
    readings = {form: _parse(labels, form) for form in formats}
    fewest = min((np.isnat(dates).sum() for dates in readings.values()), default=len(labels))
    if fewest > max(1, 0.1 * len(labels)) or fewest == len(labels):
        return None
    readings = {form: dates for form, dates in readings.items() if np.isnat(dates).sum() == fewest}
    asked = [dates for form, dates in readings.items() if form.startswith("%d" if day_first else "%m")]
    return asked[0] if asked and day_first is not None else _likeliest(list(readings.values()), samples[0])


def _quarters_as_months(labels: pa.Array) -> pa.Array:
    if not re.fullmatch(r"\d{4}[- :]?[Qq][1-4]|[Qq][1-4][- ]\d{4}", labels[0].as_py() or ""):
        return labels
    labels = pc.replace_substring_regex(labels, r"^([Qq][1-4])[- ](\d{4})$", r"\2\1")
    for quarter in range(1, 5):
        labels = pc.replace_substring_regex(labels, rf"[- :]?[Qq]{quarter}$", f"-{3 * quarter - 2:02}")
    return labels


def _formats(label: str) -> list[str]:
    """Every format that reads this label."""
    if re.match(r"\d{4}-\d\d-\d\d([T ]\d|$)", label):
        return ["ISO8601"]
    if re.match(COMPACT_DATE, label):
        return ["%Y%m" if len(label) == 6 else "%Y%m%d"]
    formats = []
    times = _TIMES if ":" in label else ("",)
    for day, time in product(_DAY_FIRST + _MONTH_FIRST + _PLAIN, times if re.search(r"\d\d", label) else ()):
        with suppress(ValueError):
            datetime.strptime(label, day + time)
            formats.append(day + time)
    return formats


def _parse(labels: pa.Array, form: str) -> Dates:
    if form == "ISO8601":
        with suppress(pa.ArrowInvalid):  # Many times faster than pandas, but stricter.
            return labels.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    import pandas as pd

    parsed = pd.to_datetime(labels.to_numpy(zero_copy_only=False), format=form, errors="coerce", utc=True)
    dates = parsed.tz_localize(None).to_numpy().astype("M8[us]")
    if "%y" in form:  # A series that runs from 68 to 69 has not gone back a century.
        known = ~np.isnat(dates)
        dates[known] = np.unwrap(dates[known].astype(np.int64), period=_CENTURY).astype("M8[us]")
    return dates


def _likeliest(readings: list[Dates], sample: str) -> Dates:
    """Choose between day first and month first, where that is harmless or only one is in time order."""
    steps = [np.diff(dates[~np.isnat(dates)]).astype(np.int64) for dates in readings]
    ordered = [i for i, step in enumerate(steps) if (step >= 0).all() or (step <= 0).all()]
    if ordered:  # Either reading gives the same rows; the one with even steps gives the dates meant.
        spans = {i: np.abs(steps[i]) for i in ordered}
        return readings[min(ordered, key=lambda i: spans[i].max(initial=0) / (1 + spans[i].sum()))]
    if all(
        np.array_equal(dates.argsort(kind="stable"), readings[0].argsort(kind="stable")) for dates in readings
    ):
        return readings[0]
    raise InputError(
        f"the rows are out of order, and {sample} can be read two ways: give --day-first or --month-first"
    )

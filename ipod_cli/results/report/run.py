"""What every report says about its input and how it was made."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ipod_cli.data.notes import Note, first_few

_LISTED_ITEMS = 2_000
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d")


@dataclass(frozen=True)
class RunView:
    source: str
    """The input's name. A report gets sent on, so its folder is left out."""
    period: str
    """The first and last row labels, where they are dates."""
    summary: Mapping[str, Any]
    notes: list[tuple[Note, str]]
    """Warnings first. Each comes with its items in full, where its message names only a few."""
    options: dict[str, str]
    """Those that have a value."""


def view_run(summary: Mapping[str, Any], notes: Sequence[Note]) -> RunView:
    options = summary.get("options", {})
    first, last = str(summary.get("first_row")), str(summary.get("last_row"))
    return RunView(
        source=PurePath(summary.get("input") or "the data").name,
        period=f"{first} to {last}" if _DATE.match(first) else "",
        summary=summary,
        notes=[(note, _full_list(note)) for note in sorted(notes, key=lambda note: not note.warning)],
        options={name: _in_words(value) for name, value in options.items() if value not in (None, [], ())},
    )


def _full_list(note: Note) -> str:
    listed = first_few(note.items, _LISTED_ITEMS)
    return "" if listed in note.message else listed


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return first_few(list(map(str, value)), _LISTED_ITEMS) if isinstance(value, list | tuple) else str(value)

"""What every report says about its input, its notes and its options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ipod_cli.data.notes import first_few
from ipod_cli.results.report.paths import input_name, without_folders

_LISTED_ITEMS = 2_000
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d")


@dataclass(frozen=True)
class NoteView:
    message: str
    warning: bool
    full_list: str
    """Its items, where its message names only a few."""


@dataclass(frozen=True)
class RunView:
    source: str
    period: str
    notes: list[NoteView]
    """Warnings first."""
    options: dict[str, str]


def view_run(summary: Mapping[str, Any]) -> RunView:
    first, last = str(summary.get("first_row")), str(summary.get("last_row"))
    notes = sorted(summary.get("notes", []), key=lambda note: not note["warning"])
    options = {name: value for name, value in summary.get("options", {}).items() if value not in (None, [])}
    return RunView(
        source=input_name(summary),
        period=f"{first} to {last}" if _DATE.match(first) else "",
        notes=[
            NoteView(without_folders(note["message"], summary), note["warning"], _full_list(note))
            for note in notes
        ],
        options={name: without_folders(_in_words(value), summary) for name, value in options.items()},
    )


def _full_list(note: Mapping[str, Any]) -> str:
    listed = first_few(note["items"], _LISTED_ITEMS)
    return "" if listed in note["message"] else listed


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return first_few(list(map(str, value)), _LISTED_ITEMS) if isinstance(value, list) else str(value)

"""The record of what was dropped, filled or reinterpreted."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

# Control characters, and those that reorder or break a line.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Note:
    kind: str
    """A stable name for scripts, such as `constant_columns`."""
    message: str
    """One line for the user, naming the first few items."""
    warning: bool = False
    """A warning shows under --quiet and is fatal under --strict. Other notes only inform."""
    items: tuple[str, ...] = ()
    """All the columns, rows or cells concerned."""

    def warning_if(self, condition: object) -> Note:
        return replace(self, warning=bool(condition))


class DataWarning(UserWarning):
    """Something was dropped or filled, or needs a look. The result's `notes` hold the details."""


def raise_warnings(notes: Sequence[Note], stacklevel: int) -> None:
    """Those among the notes become Python's."""
    for note in notes:
        if note.warning:
            warnings.warn(note.message, DataWarning, stacklevel=stacklevel)


def inform(kind: str, message: str, items: Sequence[str] = ()) -> Note:
    return Note(kind, _with_items(message, items), False, tuple(items))


def warn(kind: str, message: str, items: Sequence[str] = ()) -> Note:
    return Note(kind, _with_items(message, items), True, tuple(items))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[str], shown: int = 5) -> str:
    rest = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest


def _with_items(message: str, items: Sequence[str]) -> str:
    return f"{message}: {first_few(items)}" if items else message

"""Make names unique, and match them against what the user typed."""

import difflib
import fnmatch
import re
from collections.abc import Collection, Sequence

import numpy as np

from ipod_cli.arrays import Indices, Mask
from ipod_cli.data.notes import Note, first_few, inform
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.options.declaration import split_commas


def make_unique(names: Sequence[str]) -> tuple[list[str], list[Note]]:
    """An empty name becomes V and its position, and a repeat gets _2, _3, … Given names keep their own."""
    taken = set(names)
    if len(taken) == len(names) and "" not in taken:
        return list(names), []
    unique, changed = [], []
    suffixes: dict[str, int] = {}
    for position, given in enumerate(names):
        name = stem = given or f"V{position + 1}"
        if stem in suffixes or not given:
            while name in taken:
                suffixes[stem] = suffixes.get(stem, 1) + 1
                name = f"{stem}_{suffixes[stem]}"
            changed.append(name)
        suffixes.setdefault(stem, 1)
        taken.add(name)
        unique.append(name)
    return unique, [inform("renamed_columns", "gave new names to repeated or unnamed columns", changed)]


def split_names(given: tuple[str, ...], names: Collection[str]) -> list[str]:
    """Split the items of an option at commas, except those that are themselves a name."""
    return [part for item in given for part in ((item,) if item in names else split_commas((item,)))]


def matching(names: Sequence[str], patterns: tuple[str, ...], option: str | None = None) -> Mask:
    """Which names equal a pattern or fit its wildcards. Given `option`, each pattern must match some name."""
    positions = {name: position for position, name in enumerate(names)}
    found = np.zeros(len(names), bool)
    for pattern in split_names(patterns, positions):
        if pattern in positions:
            hits = [positions[pattern]]
        else:
            fits = re.compile(fnmatch.translate(pattern)).match
            hits = [position for position, name in enumerate(names) if fits(name)]
        if option and not hits:
            raise no_such_column(option, pattern, names)
        found[hits] = True
    return found


def is_wanted(names: Sequence[str], options: InputOptions) -> Mask:
    """Which columns the options leave to be variables."""
    other = matching(names, (*options.exclude, *options.covariates, *options.keys, *options.time))
    return ~other & matching(names, options.columns) if options.columns else ~other


def positions_of(wanted: Sequence[str], names: Sequence[str]) -> Indices:
    position = {name: index for index, name in enumerate(names)}
    if absent := [name for name in wanted if name not in position]:
        raise InputError(f"there is no numeric column named {first_few(absent)}")
    return np.array([position[name] for name in wanted], int)


def no_such_column(option: str, name: str, names: Sequence[str]) -> InputError:
    close = difflib.get_close_matches(name, names[:20_000], n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the columns are {first_few(names, 8)}"
    return InputError(f"{option} {name!r} matches no column: {hint}")


# A name that already looks guarded is guarded again, which makes the rule invertible.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(name: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run."""
    return f"'{name}" if _FORMULA.match(name) else name


def unguard(text: str) -> str:
    """The inverse of `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text

"""Names for the subfolders of a batch."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import PurePath

from ipod_cli.errors import InputError

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
# Separators, what some file systems refuse, and the dots that would hide a folder or climb out of one.
_UNSAFE = re.compile(r'[/\\<>:"|?*\x00-\x1f\x7f]|^\.+|^$')
_LONGEST_BYTES = 200


def named_after_files(sources: Iterable[str]) -> dict[str, str]:
    """Each subfolder's name, with the input that goes there."""
    return _assign(sources, _stem)


def named_after_groups(groups: Iterable[str]) -> dict[str, str]:
    return _assign(groups, str)


def _stem(source: str) -> str:
    path = PurePath("stdin" if source == "-" else source)
    return PurePath(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def _assign(members: Iterable[str], title: Callable[[str], str]) -> dict[str, str]:
    assigned: dict[str, tuple[str, str]] = {}
    for member in members:
        name = (
            _UNSAFE.sub("_", title(member)).encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
        )
        key = unicodedata.normalize("NFC", name).casefold()  # As macOS and Windows compare names.
        if key in assigned:
            raise InputError(
                f"{assigned[key][1]!r} and {member!r} would share the subfolder {name}: rename one"
            )
        assigned[key] = name, member
    return dict(assigned.values())

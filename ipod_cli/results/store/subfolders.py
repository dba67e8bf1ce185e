"""Safe and distinct names for the subfolders of inputs and of groups."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePath

from ipod_cli.data.notes import UNPRINTABLE
from ipod_cli.errors import InputError

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
# Separators, what file systems refuse or terminals obey, and dots that would hide a folder or leave one.
_UNSAFE = re.compile(rf'[/\\<>:"|?*]|{UNPRINTABLE.pattern}|^\.+|^$')
_LONGEST_BYTES = 200


def named_after_files(sources: Iterable[str]) -> dict[str, str]:
    """Each subfolder's name, with the input that goes there."""
    return _assign(sources, stem)


def named_after_groups(groups: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    return _assign(groups, lambda group: f"_{group}" if _folded(group) in reserved else group)


def stem(source: str) -> str:
    """A file's name without its extensions."""
    path = PurePath("stdin" if source == "-" else source)
    return PurePath(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def _assign(members: Iterable[str], title: Callable[[str], str]) -> dict[str, str]:
    titles = [(member, title(member)) for member in members]
    uses = Counter(_folded(_safe(text, "_")) for _, text in titles)
    assigned: dict[str, tuple[str, str]] = {}
    for member, text in titles:
        name = _safe(text, "_")
        if uses[_folded(name)] > 1:  # Such as <5 and >5.
            name = _safe(text, lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()) or "_")
        if (key := _folded(name)) in assigned:
            raise InputError(
                f"{assigned[key][1]!r} and {member!r} would share the subfolder {name}: rename one"
            )
        assigned[key] = name, member
    return dict(assigned.values())


def _safe(text: str, replacement: str | Callable[[re.Match[str]], str]) -> str:
    return _UNSAFE.sub(replacement, text).encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")


def _folded(name: str) -> str:
    """As macOS and Windows compare names."""
    return unicodedata.normalize("NFC", name).casefold()

"""A report gets sent on, so it names files without the folders that they were in."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

_JOINS = ("covariates_joined", "covariates_by_position")


def file_names(paths: Sequence[str]) -> list[str]:
    """Each file's name, with only as many of its folders as tell it from the others."""
    parts = [PureWindowsPath(path).parts for path in paths]  # It knows both kinds of separator.
    uses = Counter(each[start:] for each in parts for start in range(len(each)))
    names = []
    for path, each in zip(paths, parts, strict=True):
        own = [start for start in range(len(each)) if uses[each[start:]] == 1]
        names.append(PureWindowsPath(*each[max(own, default=0) :]).as_posix() if each else path)
    return names


def input_name(summary: Mapping[str, Any]) -> str:
    source = summary.get("input") or "the data"
    if summary.get("options", {}).get("group_by") and source.endswith(")"):
        path, bracket, group = source.rpartition(" (")  # As in "data.csv (site north/east)".
        return PureWindowsPath(path).name + bracket + group
    return PureWindowsPath(source).name or source


def without_folders(text: str, summary: Mapping[str, Any]) -> str:
    """`text` with the name of each file of covariates or of groups in place of its path."""
    for path in sorted(_joined_files(summary), key=len, reverse=True):
        text = text.replace(path, PureWindowsPath(path).name)
    return text


def _joined_files(summary: Mapping[str, Any]) -> Iterator[str]:
    """The same options name columns, such as EUR/USD. Only a file has a note on how it was joined."""
    options = summary.get("options", {})
    joins = [note["message"] for note in summary.get("notes", []) if note["kind"] in _JOINS]
    for item in filter(None, [*options.get("covariates", []), options.get("group_by")]):
        for path in {item, *map(str.strip, item.split(","))}:
            if any(f" {path} " in message for message in joins):
                yield path

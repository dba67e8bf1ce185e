"""summary.json: where a result came from, and which files make it up."""

import json
import math
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64_hexdigest

import ipod_cli
from ipod_cli.data.notes import Note
from ipod_cli.errors import InputError

if TYPE_CHECKING:
    from ipod_cli.data.preparation.learning import Prepared

FORMAT_VERSION = 1
SUMMARY, MODEL = "summary.json", "model.npz"
JOURNAL = ".ipod-journal.json"
"""Stands in for the summary while files are renamed. It lists those of the old result and of the new."""


def to_json(value: object) -> bytes:
    text = json.dumps(plain(value), indent=2, ensure_ascii=False)
    return (text + "\n").encode(errors="backslashreplace")  # A file's name may not be valid Unicode.


def plain(value: Any) -> Any:
    """The same in the types that JSON has, with None for a number that is not finite."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def describe_run(options: Iterable[Any], seconds: Mapping[str, float]) -> dict[str, Any]:
    """`options` are dataclasses, whose fields are merged."""
    return {
        "options": plain({name: value for group in options for name, value in asdict(group).items()}),
        "version": ipod_cli.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": {stage: round(spent, 4) for stage, spent in seconds.items()},
    }


def describe_input(prepared: Prepared) -> dict[str, Any]:
    labels = prepared.row_labels
    return {
        "n": prepared.observations.n,
        "p": prepared.observations.p,
        "kinds": dict(Counter(prepared.preparation.kinds if prepared.preparation else [])),
        "input": prepared.source,
        "input_digest": prepared.digest or None,
        "first_row": None if labels is None else labels[0].as_py(),
        "last_row": None if labels is None else labels[-1].as_py(),
    }


def describe_notes(notes: tuple[Note, ...]) -> dict[str, Any]:
    return {
        "warnings": [note.message for note in notes if note.warning],
        "notes": plain([asdict(note) for note in notes]),
    }


def write_summary(path: Path, summary: Mapping[str, Any], files: list[str]) -> None:
    """Write a summary that lists `files`, which lie in its folder, with their sizes."""
    sizes = {name: (path.parent / name).stat().st_size for name in files}
    listing: dict[str, Any] = {"files": [*files, SUMMARY], "file_bytes": sizes}
    if MODEL in files:
        listing["model_digest"] = model_digest(path.parent / MODEL)
    path.write_bytes(to_json({"format_version": FORMAT_VERSION, **summary, **listing}))


def model_digest(path: Path) -> str:
    """Of its members' own checksums, which ties a model to its summary without reading it twice."""
    with zipfile.ZipFile(path) as archive:
        return xxh3_64_hexdigest(
            json.dumps([(each.filename, each.CRC) for each in archive.infolist()]).encode()
        )


def journal(files: set[str], method: str | None) -> bytes:
    return to_json({"format_version": FORMAT_VERSION, "method": method, "files": sorted(files)})


def owned_files(folder: Path) -> set[str]:
    """The files that earlier runs left in `folder`, whether or not they finished."""
    return {name for name in _earlier(folder)["files"] if _lies_within(folder, name)}


def earlier_method(folder: Path) -> str | None:
    return _earlier(folder).get("method")


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary of a result whose run finished."""
    summary = _read(folder / SUMMARY)
    if summary is None and (folder / JOURNAL).exists():
        raise InputError(f"{folder} holds an incomplete result: its run was stopped or is still writing")
    if summary is None:
        raise InputError(f"{folder} is not a result folder: it has no valid {SUMMARY}")
    if summary["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {summary['format_version']}: it needs a newer ipod-cli"
        )
    return summary


def _earlier(folder: Path) -> dict[str, Any]:
    return _read(folder / SUMMARY) or _read(folder / JOURNAL) or {"files": []}


def _read(path: Path) -> dict[str, Any] | None:
    """None unless the file is one of ours."""
    try:
        manifest = json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
        return None
    ours = isinstance(manifest, dict) and "format_version" in manifest
    return manifest if ours and isinstance(manifest.get("files"), list) else None


def _lies_within(folder: Path, name: object) -> bool:
    """Listed files get deleted, so an edited list must not reach outside its folder."""
    return isinstance(name, str) and (folder / name).parent.resolve().is_relative_to(folder.resolve())

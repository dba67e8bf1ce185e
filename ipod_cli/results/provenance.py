"""Where a result came from: the part of summary.json that every command shares."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ipod_cli.data.notes import Note
from ipod_cli.results.store.manifest import plain

if TYPE_CHECKING:
    from ipod_cli.data.preparation.learning import Prepared


def describe_run(options: Iterable[Any], seconds: Mapping[str, float]) -> dict[str, Any]:
    """`options` are dataclasses, whose fields are merged."""
    return {
        "options": plain({name: value for group in options for name, value in asdict(group).items()}),
        "version": version("ipod-cli"),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": {stage: round(spent, 4) for stage, spent in seconds.items()},
    }


def describe_input(prepared: "Prepared") -> dict[str, Any]:
    labels = prepared.row_labels
    return {
        "n": prepared.observations.n,
        "p": prepared.observations.p,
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


def notes_in(summary: Mapping[str, Any]) -> tuple[Note, ...]:
    """The inverse of `describe_notes`."""
    return tuple(
        Note(note["kind"], note["message"], note["warning"], tuple(note["items"]))
        for note in summary["notes"]
    )

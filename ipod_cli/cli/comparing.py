"""What `compare` does once its options are parsed."""

import shutil
import sys
from functools import partial
from typing import Any

import click

from ipod_cli.api.comparison import run_comparison
from ipod_cli.cli.job import Job
from ipod_cli.cli.session import open_session
from ipod_cli.cli.shared_options import require_output
from ipod_cli.cli.stdout import print_bytes, print_json, print_lines, print_table
from ipod_cli.errors import IpodError
from ipod_cli.evaluation.methods import DEFAULT, METHODS, select_methods
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.keywords import pick
from ipod_cli.options.output import REPORT
from ipod_cli.results.comparison import TABLE, Comparison
from ipod_cli.results.csv_text import csv_chunks
from ipod_cli.results.folder import Contents
from ipod_cli.results.manifest import SUMMARY
from ipod_cli.runtime.workers import Workers

_COLUMNS = {
    "method": ("method", ""),
    "entropy_loss": ("entropy", ",.2f"),
    "frobenius_loss": ("Frobenius", ".4f"),
    "spectral_loss": ("spectral", ".3f"),
    "false_positive_rate": ("false +", ".2%"),
    "false_negative_rate": ("false -", ".1%"),
    "f1": ("F1", ".3f"),
    "held_out_nll": ("NLL", ".4f"),
    "held_out_se": ("SE", ".4f"),
    "difference_se": ("paired SE", ".4f"),
    "min_variance_risk": ("risk", "#.4g"),
    "k": ("K", "d"),
    "edges": ("edges", ",d"),
    "seconds": ("seconds", ".2f"),
}
"""Each figure's heading and format."""
_FIRST_TO_GO = (
    "spectral_loss",
    "held_out_se",
    "false_negative_rate",
    "false_positive_rate",
    "seconds",
    "difference_se",
    "k",
)
"""On a narrow terminal."""


def run(values: dict[str, Any]) -> None:
    settings = pick(CompareOptions, values | {"methods": ",".join(values["methods"])})
    select_methods(settings.methods)
    _check_usage(values)
    references = [path for path in (values["truth"], *values["estimates"]) if path is not None]
    # A job reads its first source, and keeps its folder from overwriting any of them.
    sources = [values["source"], *(path / SUMMARY if path.is_dir() else path for path in references)]
    with open_session(values) as session:
        job: Job[Any] = Job(
            session=session,
            values=values | {"sources": sources},
            analyse=partial(run_comparison, truth=values["truth"], estimates=values["estimates"]),
            settings=settings,
            files=[f"{TABLE}.csv", *[REPORT] * values["report"]],
            contents=partial(_contents, values=values, workers=session.workers),
        )
        comparison = job.run_alone()
        _print(comparison, values)
        session.terminal.say(comparison.validation, "Held out: ")
        if values["output"] is not None:
            written = ", ".join([*job.files, SUMMARY, "and a folder for each method"])
            session.terminal.say(f"{values['output']}: {written}", "Wrote ")
    if all(score.fit is None for score in comparison.scores):
        raise IpodError("no method gave an estimate")


def print_methods() -> None:
    rows = [[name, "yes" * (DEFAULT in each.traits), each.description] for name, each in METHODS.items()]
    print_table(["method", "default", "what it is"], rows, "<<<")


def _check_usage(values: dict[str, Any]) -> None:
    require_output(values, "report")
    if values["as_json"] and values["print"]:
        raise click.UsageError("--json and --print both choose what is printed: give one of them.")
    if values["unseen"] and not values["estimates"]:
        raise click.UsageError("--unseen describes an outside estimate: give --estimate FILE.")


def _contents(comparison: Comparison, values: dict[str, Any], workers: Workers) -> Contents:
    contents = comparison.contents(format=values["format"], workers=workers)
    if not values["report"]:
        return contents
    from ipod_cli.results.report import write_comparison_report

    return contents.adding({REPORT: partial(write_comparison_report, comparison)})


def _print(comparison: Comparison, values: dict[str, Any]) -> None:
    if values["as_json"]:
        print_json(comparison.summary)
    elif values["print"] == "table" or (values["print"] is None and sys.stdout.isatty()):
        _print_table(comparison)
    else:
        print_bytes(csv_chunks(comparison.sheet()))


def _print_table(comparison: Comparison) -> None:
    records = comparison.records()
    columns = {
        name: [heading, *("" if row[name] is None else format(row[name], style) for row in records)]
        for name, (heading, style) in _COLUMNS.items()
        if name in comparison.columns
    }
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for name in _FIRST_TO_GO:
        if sum(max(map(len, cells)) + 2 for cells in columns.values()) - 2 > room:
            columns.pop(name, None)
    header, *rows = zip(*columns.values(), strict=True)
    print_table(header, rows, "<" + ">" * (len(header) - 1))
    if notes := [f"{score.method}: {score.note}" for score in comparison.scores if score.note]:
        print_lines("", *notes)

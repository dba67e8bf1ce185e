"""What `ipod` and `tilt` do once their options are parsed."""

from functools import partial
from typing import Any

import click

from ipod_cli.api import steps
from ipod_cli.cli.batch import Batch, is_batch
from ipod_cli.cli.closing import headline, show_closing_summary
from ipod_cli.cli.job import Job
from ipod_cli.cli.session import Session, open_session
from ipod_cli.cli.shared_options import require_output
from ipod_cli.cli.stdout import print_bytes, print_json
from ipod_cli.data.side_files import read_groups
from ipod_cli.options.estimation import IpodOptions, TiltOptions
from ipod_cli.options.keywords import pick
from ipod_cli.options.output import GRAPHML, REPORT
from ipod_cli.results import tables
from ipod_cli.results.csv_text import csv_chunks
from ipod_cli.results.folder import Contents, Writer
from ipod_cli.results.manifest import read_summary
from ipod_cli.results.model import MODEL
from ipod_cli.results.result import Result


def fit(estimator: type[IpodOptions] | type[TiltOptions], values: dict[str, Any]) -> None:
    settings: object = pick(estimator, values)
    _check_usage(values)
    with open_session(values) as session:
        job = Job(
            session=session,
            values=values,
            analyse=steps.estimate,
            settings=settings,
            files=_file_names(values),
            contents=partial(_contents, session, values),
            check=lambda prepared: _groups(values, prepared.names),
        )
        (_fit_batch if is_batch(values) else _fit_one)(job)


def _check_usage(values: dict[str, Any]) -> None:
    require_output(values, "dense", "graphml", "report")
    if values["format"] != "csv" and values["output"] is None:
        raise click.UsageError("--format applies to the result folder: give -o DIR.")
    if values["groups"] and not values["report"]:
        raise click.UsageError("--groups colours the report's network: give --report.")
    if is_batch(values) and values["output"] is None:
        raise click.UsageError("A batch writes one subfolder for each input or group: give -o DIR.")
    if is_batch(values) and values["print"] not in (None, "summary"):
        raise click.UsageError("A batch can only --print summary; its tables are in the subfolders.")


def _fit_one(job: Job[Result]) -> None:
    result, folder = job.run_alone(), job.values["output"]
    summary = result.summary if folder is None else read_summary(folder)
    match job.values["print"] or ("edges" if folder is None else None):
        case "edges":
            print_bytes(csv_chunks(tables.edges_sheet(result, result.network)))
        case "precision":
            print_bytes(csv_chunks(tables.precision_sheet(result)))
        case "summary":
            print_json(summary)
    show_closing_summary(job.session.terminal, result, folder, summary.get("files", []))


def _fit_batch(job: Job[Result]) -> None:
    def show(name: str, result: Result) -> None:
        job.session.terminal.say(f"{job.values['output'] / name}: {headline(result)}", "Wrote ")

    batch = Batch(job, show)
    batch.run()
    if job.values["print"]:
        print_json(batch.summaries)
    batch.conclude()


def _file_names(values: dict[str, Any]) -> list[str]:
    sheets = [f"{name}.{values['format']}" for name in ("edges", "variables", "factors", "precision")]
    return [*sheets, MODEL, *[GRAPHML] * values["graphml"], *[REPORT] * values["report"]]


def _contents(session: Session, values: dict[str, Any], result: Result) -> Contents:
    extras: dict[str, Writer] = {}
    if values["graphml"]:
        from ipod_cli.results.graphml import write_graphml

        extras[GRAPHML] = partial(write_graphml, result)
    if values["report"]:
        from ipod_cli.results.report import write_fit_report

        extras[REPORT] = partial(write_fit_report, result, groups=_groups(values, result.names))
    return result.contents(format=values["format"], dense=values["dense"], workers=session.workers).adding(
        extras
    )


def _groups(values: dict[str, Any], names: list[str]) -> dict[str, str] | None:
    return values["groups"] and read_groups(values["groups"], names)

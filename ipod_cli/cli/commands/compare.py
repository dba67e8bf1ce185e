"""`ipod-cli compare`."""

import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ipod_cli.cli.display.stdout import print_json, print_lines, print_sheet, print_table
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import DATA, Command, output_option, takes
from ipod_cli.errors import IpodError
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.options.running import OutputOptions, RunOptions
from ipod_cli.results.store.summary import SUMMARY

if TYPE_CHECKING:
    from ipod_cli.results.backtest import Backtest
    from ipod_cli.results.comparison import Comparison

_REFERENCE = click.Path(exists=True, path_type=Path)
_FIRST_TO_GO = (
    "spectral_loss",
    "held_out_se",
    "min_variance_risk_se",
    "risk_difference_se",
    "false_negative_rate",
    "false_positive_rate",
    "seconds",
    "difference_se",
    "k",
    "turnover",
)
"""On a narrow terminal."""
_BREACHES = {
    "method": "",
    "portfolio": "",
    "rows": ",d",
    "breaches": ",d",
    "bias": ".2f",
    "rate": ".2%",
    "coverage p": ".2g",
    "independence p": ".2g",
    "shortfall": ".2f",
}
"""The short title and the format of each column."""


def _list_methods(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked and not ctx.resilient_parsing:
        from ipod_cli.evaluation.methods import DEFAULT, METHODS

        rows = [[name, "yes" * (DEFAULT in each.traits), each.description] for name, each in METHODS.items()]
        print_table(["method", "default", "what it is"], rows, "<<<")
        ctx.exit()


@click.command(
    cls=Command,
    examples=(
        "ipod-cli compare returns.csv",
        "ipod-cli compare prices.csv --transform log-return --walk-forward --methods ipod-forecast,dcc-nl",
        "ipod-cli compare prices.csv --transform return --walk-forward --window 750 --weights books.csv",
        "ipod-cli compare sim/data.csv --truth sim/ --estimate theirs.csv --json",
    ),
)
@click.argument("source", metavar="DATA", type=DATA)
@takes(
    options=CompareOptions,
    output=OutputOptions,
    reading=InputOptions,
    running=RunOptions,
    also=("format", "report"),
    without=("between",),
)
@click.option(
    "--list-methods",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_methods,
    help="List the methods and exit.",
)
@click.option(
    "--truth",
    type=_REFERENCE,
    metavar="DIR",
    help="The true model: a folder from simulate, or a file with a precision matrix.",
)
@click.option(
    "--estimate",
    "estimates",
    type=_REFERENCE,
    multiple=True,
    metavar="FILE",
    help="Add a precision matrix from another tool, or a result folder. May be repeated.",
)
@click.option(
    "--weights",
    type=DATA,
    metavar="FILE",
    help="Walking forward, backtest these portfolios, given as for risk, and test their breaches.",
)
@output_option(
    "--print",
    "printed",
    type=click.Choice(["table", "csv", "forecasts"]),
    help="By default an aligned table on a terminal, and CSV elsewhere. forecasts is CSV of each row's risks "
    "and outcomes under --weights.",
)
@output_option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the table.")
def compare(
    source: str,
    truth: Path | None,
    estimates: Sequence[Path],
    weights: str | None,
    printed: str | None,
    as_json: bool,
    options: CompareOptions,
    output: OutputOptions,
    reading: InputOptions,
    running: RunOptions,
) -> None:
    """Find out which estimator suits your data.

    Fits each method to part of the rows, scores it on the rest, and prints one table, best first. With
    --truth, it also measures each estimate's distance from the true model. -o writes the table, and a
    result folder for each method. DATA is as for ipod.
    """
    from ipod_cli.api.comparison import check_comparison, run_comparison
    from ipod_cli.api.runner import Runner
    from ipod_cli.results.comparison import BREACHES, FORECASTS, TABLE

    check_comparison(options, weights is not None)
    if printed == "forecasts" and weights is None:
        raise click.UsageError("--print forecasts needs portfolios: give --weights FILE.")
    if as_json and printed:
        raise click.UsageError("--json and --print both choose what is printed: give one of them.")
    if options.unseen and not estimates:
        raise click.UsageError("--unseen describes an outside estimate: give --estimate FILE.")
    references = [path / SUMMARY if path.is_dir() else path for path in (truth, *estimates) if path]
    terminal = Terminal(output.quiet)
    runner = Runner(
        reading,
        running,
        output,
        inputs=[source, *references, *filter(None, [weights])],
        files=[f"{name}.csv" for name in ([TABLE, FORECASTS, BREACHES] if weights else [TABLE])],
        method="compare",
        listener=terminal,
    )
    analyse = partial(run_comparison, truth=truth, estimates=estimates, weights=weights)
    with terminal, runner:
        comparison = runner.run(analyse, options, source)
    is_aligned = printed == "table" or (printed is None and sys.stdout.isatty())
    if as_json:
        print_json(comparison.summary)
    elif (backtest := comparison.backtest) and is_aligned:
        _print_breaches(comparison, backtest)
    elif backtest:
        print_sheet(backtest.forecasts_sheet() if printed == "forecasts" else backtest.breaches_sheet())
    elif is_aligned:
        _print_table(comparison)
    else:
        print_sheet(comparison.sheet())
    terminal.say(comparison.validation, "Held out: ")
    if output.folder is not None:
        written = ", ".join([*runner.files, SUMMARY, "and a folder for each method"])
        terminal.say(f"{output.folder}: {written}", "Wrote ")
    if all(score.fit is None for score in comparison.scores):
        raise IpodError("no method gave an estimate")


def _print_breaches(comparison: Comparison, backtest: Backtest) -> None:
    columns = backtest.breaches_sheet().to_dict().values()
    cells = [
        [format(cell, style) for cell in each]
        for each, style in zip(columns, _BREACHES.values(), strict=True)
    ]
    print_table(list(_BREACHES), list(zip(*cells, strict=True)), "<<" + ">" * (len(_BREACHES) - 2))
    _print_notes(comparison)


def _print_table(comparison: Comparison) -> None:
    records = comparison.records()
    columns = {"method": ["method", *(row["method"] for row in records)]}
    for name, figure in comparison.figures.items():
        cells = ["" if row[name] is None else format(row[name], figure.style) for row in records]
        if any(cells) or name != "turnover":
            columns[name] = [figure.short_title, *cells]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for name in _FIRST_TO_GO:
        if sum(max(map(len, cells)) + 2 for cells in columns.values()) - 2 > room:
            columns.pop(name, None)
    header, *rows = zip(*columns.values(), strict=True)
    print_table(header, rows, "<" + ">" * (len(header) - 1))
    _print_notes(comparison)


def _print_notes(comparison: Comparison) -> None:
    if notes := [f"{score.method}: {score.note}" for score in comparison.scores if score.note]:
        print_lines("", *notes)

"""`ipod-cli score`."""

from pathlib import Path

import click

from ipod_cli.cli.display.stdout import print_sheet
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import DATA, Command, result_argument, takes
from ipod_cli.options.data import NOT_FOR_SCORE, InputOptions
from ipod_cli.options.running import OutputOptions


@click.command(
    cls=Command,
    examples=(
        "ipod-cli score yesterday/ prices.csv --last 1",
        "ipod-cli score healthy/ new_samples.csv | sort -t, -gk4 | head",
    ),
)
@result_argument
@click.argument("source", metavar="DATA", type=DATA)
@takes(reading=InputOptions, output=OutputOptions, without=(*NOT_FOR_SCORE, "folder", "force"))
def score(folder: Path, source: str, reading: InputOptions, output: OutputOptions) -> None:
    """Say how odd new rows are under a result.

    DATA is read and prepared as the result's own input was. Columns are matched by name, and may have gaps.
    Prints CSV with each row's log-likelihood, squared Mahalanobis distance and p-value, and the variable that
    the rest of the row explains worst, with its z-score. The cause says whether the market, a factor, one
    cell, the whole row or stale prices gave that p-value.
    """
    from ipod_cli.results.result import load
    from ipod_cli.results.scores import scores_sheet
    from ipod_cli.runtime.machine import usable_cores
    from ipod_cli.runtime.workers import Workers

    given = {name: value for name, value in vars(reading).items() if value != getattr(InputOptions, name)}
    with Terminal(output.quiet) as terminal, Workers(usable_cores()) as workers:
        sheet, notes = scores_sheet(load(folder), source, given, workers)
        terminal.show_notes(notes, "standard input" if source == "-" else source)
    print_sheet(sheet)

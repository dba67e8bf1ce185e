"""`ipod-cli diff`."""

from collections.abc import Sequence

import click

from ipod_cli.cli.display.stdout import print_json, print_sheet
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import Command, output_option, sources_argument, takes
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import NOT_FOR_DIFF, IpodOptions
from ipod_cli.options.running import OutputOptions, RunOptions


@click.command(
    cls=Command,
    examples=(
        "ipod-cli diff tumours.csv --group-by subtype -o subtypes/ --report",
        "ipod-cli diff answers.csv --group-by gender.csv --fdr 0.05",
        "ipod-cli diff before.csv after.csv --pairs TP53",
    ),
)
@sources_argument
@takes(
    options=IpodOptions,
    output=OutputOptions,
    reading=InputOptions,
    running=RunOptions,
    also=("format", "dense", "report", "groups", "group_by"),
    without=NOT_FOR_DIFF,
)
@output_option(
    "--print",
    "printed",
    type=click.Choice(["differences", "summary"]),
    metavar="WHAT",
    help="Send differences (as CSV) or summary (as JSON) to standard output.",
)
def diff(
    sources: Sequence[str],
    printed: str | None,
    options: IpodOptions,
    output: OutputOptions,
    reading: InputOptions,
    running: RunOptions,
) -> None:
    """Test how the networks of two or more groups differ.

    Give one DATA with --group-by, or one for each group. The groups share their variables and their number of
    factors, and may differ in means, scales and loadings. Each pair's partial correlations are compared, and
    so are the networks as a whole. --fdr keeps the differences that hold its rate. With neither -o nor
    --print, the table goes to standard output.
    """
    from ipod_cli.api.differences import named_inputs, run_diff
    from ipod_cli.api.runner import Runner
    from ipod_cli.cli.display.closing import show_differences
    from ipod_cli.results.store.summary import read_summary

    folder, terminal = output.folder, Terminal(output.quiet)
    files = [f"differences.{output.format}"]
    runner = Runner(reading, running, output, inputs=sources, files=files, listener=terminal)
    with terminal, runner:
        result = run_diff(runner, named_inputs(sources), options)
        terminal.end_progress()
        if printed == "summary":
            print_json(result.summary if folder is None else read_summary(folder))
        elif printed or folder is None:
            print_sheet(result.sheet())
        show_differences(terminal, result, folder)

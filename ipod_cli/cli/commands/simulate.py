"""`ipod-cli simulate`."""

import click

from ipod_cli.cli.display.stdout import print_sheet
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import Command, takes
from ipod_cli.options.comparison import SimulateOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.options.running import OutputOptions, RunOptions


@click.command(
    cls=Command,
    examples=(
        "ipod-cli simulate chain --n 500 --p 100 --k 3 --seed 1 -o sim/",
        "ipod-cli simulate random --p 100000 --k 3 --format parquet -o genome/",
        "ipod-cli simulate hub --tail-df 4 | ipod-cli ipod - | head",
    ),
)
@click.argument("graph")
@takes(
    options=SimulateOptions,
    output=OutputOptions,
    running=RunOptions,
    also=("format", "dense"),
    without=("scheduler", "strict"),
)
def simulate(graph: str, options: SimulateOptions, output: OutputOptions, running: RunOptions) -> None:
    """Draw data from a known model.

    The rows follow hidden factors plus residuals whose direct links form GRAPH: chain, neighbours,
    scale-free, block, banded, sparse, random, hub, grid or independent. With -o, the truth is written
    beside the data, for compare --truth. Without it, the data goes to standard output.
    """
    from ipod_cli.api import analyses
    from ipod_cli.api.runner import Runner

    terminal = Terminal(output.quiet)
    runner = Runner(InputOptions(), running, output, listener=terminal)
    with terminal, runner, runner.open_folder() as folder:
        simulated = analyses.simulate(graph, options, runner.workers)
        files = None if folder is None else runner.publish(simulated, folder)
    if files is None:
        print_sheet(simulated.sheet())
    else:
        size = "n = {n:,}, p = {p:,}, K = {k}, {edges:,} edges".format_map(simulated.truth.summary)
        terminal.say(f"{output.folder} ({size}): {', '.join(files)}", "Wrote ")

"""`ipod-cli simulate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from ipod_cli.cli import shared_options as shared
from ipod_cli.options.output import DENSE_LIMIT, Format


@click.command(
    cls=shared.Command,
    examples=(
        "ipod-cli simulate chain --n 500 --p 100 --k 3 --seed 1 -o sim/",
        "ipod-cli simulate random --p 100000 --k 3 --format parquet -o genome/",
        "ipod-cli simulate hub --tail-df 4 | ipod-cli ipod - | head",
    ),
)
@click.argument("graph")
@click.option("--n", type=int, default=500, metavar="N", help="The number of rows. By default 500.")
@click.option("--p", type=int, default=100, metavar="N", help="The number of variables. By default 100.")
@click.option("--k", type=int, default=0, metavar="N", help="The number of hidden factors. By default 0.")
@click.option(
    "--loading-scale",
    type=float,
    default=1.0,
    metavar="X",
    help="The standard deviation of the loadings. By default 1; 0.3 makes the factors weak.",
)
@click.option("--tail-df", type=float, metavar="X", help="Student-t rows with X degrees of freedom, above 2.")
@click.option(
    "--autocorrelation",
    type=float,
    default=0.0,
    metavar="X",
    help="The correlation of each row with the one before. By default 0.",
)
@shared.folder_options("Write the data and the truth to this folder.")
@shared.format_option
@shared.option(
    shared.OUTPUT,
    "--dense",
    is_flag=True,
    help=f"Add the true matrix in full to DIR even above {DENSE_LIMIT:,} variables.",
)
@shared.option(shared.RUNNING, "-j", "--jobs", type=int, metavar="N", help="The number of threads.")
@shared.seed_option
@shared.quiet_option
def simulate(
    output: Path | None, force: bool, format: Format, dense: bool, quiet: bool, **scenario: Any
) -> None:
    """Draw data from a known model.

    The rows follow hidden factors plus residuals whose direct links form GRAPH: chain, neighbours,
    scale-free, block, banded, sparse, random, hub, grid or independent. With -o, the truth is written
    beside the data, for compare --truth. Without it, the data goes to standard output.
    """
    if output is None and (dense or format != "csv"):
        raise click.UsageError("--dense and --format apply to the folder: give -o DIR.")
    from ipod_cli.api import experiments, steps
    from ipod_cli.cli.stdout import print_bytes
    from ipod_cli.cli.terminal import Terminal
    from ipod_cli.results.csv_text import csv_chunks
    from ipod_cli.results.folder import OutputFolder

    with (
        Terminal(quiet) as terminal,
        OutputFolder(output, force=force) if output else nullcontext() as folder,
    ):
        simulated = experiments.simulate(**scenario, progress=terminal.progress)
        if folder is None:
            terminal.end_progress()
            print_bytes(csv_chunks(simulated.sheet()))
            return
        with (
            steps.make_workers(scenario["jobs"], progress=terminal.progress) as workers,
            workers.stage("writing"),
        ):
            contents = simulated.contents(format=format, dense=dense, workers=workers)
            folder.publish(contents)
        terminal.end_progress()
        size = "n = {n:,}, p = {p:,}, K = {k}, {edges:,} edges".format_map(simulated.truth.summary)
        terminal.say(f"{output} ({size}): {', '.join(contents.names())}", "Wrote ")

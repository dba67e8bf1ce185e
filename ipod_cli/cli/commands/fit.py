"""`ipod-cli ipod` and `ipod-cli tilt`, which differ only in their estimator's options."""

from collections.abc import Sequence
from typing import Any

import click

from ipod_cli.cli.display.stdout import print_json, print_sheet
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import Command, output_option, sources_argument, takes
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import IpodOptions, TiltOptions
from ipod_cli.options.running import OutputOptions, RunOptions

_ALSO = ("format", "dense", "graphml", "report", "groups", "batch", "group_by", "forecast", "horizon", "lags")
_print_option = output_option(
    "--print",
    "printed",
    type=click.Choice(
        ["edges", "lagged-edges", "pairs", "partial-correlation", "precision", "covariance", "summary"]
    ),
    metavar="WHAT",
    help="Send edges, lagged-edges, pairs, the matrix partial-correlation, precision or covariance "
    "(as CSV), or summary (as JSON), to standard output.",
)


@click.command(
    cls=Command,
    examples=(
        "ipod-cli ipod returns.csv -o result/",
        "ipod-cli ipod prices.csv --transform log-return,winsorize --last 750 --forecast -o result/",
        "ipod-cli ipod genes.csv --fdr 0.05 --pairs TP53 -o result/",
        "ipod-cli ipod diary.csv --subject ID --time day,beep --lags 1 -o result/",
        "ipod-cli ipod days/*.csv --batch -o nightly/ --quiet",
        "cat counts.csv | ipod-cli ipod - --transform log-entropy --k 2 | head",
    ),
)
@sources_argument
@takes(options=IpodOptions, output=OutputOptions, reading=InputOptions, running=RunOptions, also=_ALSO)
@_print_option
def ipod(**given: Any) -> None:
    """Estimate a precision matrix and its network by IPOD.

    Removes hidden factors, finds the direct links that remain by CLIME, refits them and blends the model
    with a shrinkage estimate. DATA has a row for each observation and a column for each variable; - is
    standard input. With neither -o nor --print, the edge list goes to standard output, or the table
    of --pairs.
    """
    _fit("ipod", **given)


@click.command(
    cls=Command,
    examples=(
        "ipod-cli tilt genes.csv --type double -o tilted/",
        "ipod-cli tilt genes.csv --plain --k 0 --print precision",
    ),
)
@sources_argument
@takes(options=TiltOptions, output=OutputOptions, reading=InputOptions, running=RunOptions, also=_ALSO)
@_print_option
def tilt(**given: Any) -> None:
    """Estimate a precision matrix and its network by pairwise tilting.

    Removes hidden factors, tests each pair's partial correlation given a few controlling variables, refits
    the links and blends the model with a shrinkage estimate. DATA and the output are as for ipod.
    """
    _fit("tilt", **given)


def _fit(
    method: str,
    sources: Sequence[str],
    printed: str | None,
    options: IpodOptions | TiltOptions,
    output: OutputOptions,
    reading: InputOptions,
    running: RunOptions,
) -> None:
    import numpy as np

    from ipod_cli.api.analyses import estimate
    from ipod_cli.api.runner import Runner
    from ipod_cli.cli.batch import Batch, is_batch
    from ipod_cli.cli.display.closing import headline, show_closing_summary
    from ipod_cli.results.export.tables import (
        edges_sheet,
        lagged_edges_sheet,
        matrix_sheet,
        pairs_sheet,
        partial_correlation_sheet,
        precision_sheet,
    )
    from ipod_cli.results.store.summary import MODEL, read_summary

    folder, terminal = output.folder, Terminal(output.quiet)
    if printed == "pairs" and not options.pairs:
        raise click.UsageError("--print pairs needs to know which: give --pairs PATTERNS.")
    if printed == "lagged-edges" and not options.lags:
        raise click.UsageError("--print lagged-edges needs lags: give --lags 1.")
    names = ["edges", "variables", "factors", "precision", *["pairs"] * bool(options.pairs)]
    names += ["lagged_edges"] * bool(options.lags)
    tables = [f"{name}.{output.format}" for name in names]
    runner = Runner(
        reading, running, output, inputs=sources, files=[*tables, MODEL], method=method, listener=terminal
    )
    if is_batch(runner, sources):
        if folder is None:
            raise click.UsageError("A batch writes one subfolder for each input or group: give -o DIR.")
        if printed not in (None, "summary"):
            raise click.UsageError("A batch can only --print summary; its tables are in the subfolders.")
        batch = Batch(runner, terminal, estimate, options)
        for name, result in batch.run(sources):
            terminal.say(f"{folder / name}: {headline(result)}", "Wrote ")
        if printed:
            print_json(batch.summaries)
        if reading.group_by is not None:
            terminal.say(
                "edge lists differ by chance alone: `ipod-cli diff` tests how groups differ", "Note: "
            )
        batch.conclude()
        return
    with terminal, runner:
        result = runner.run(estimate, options, sources[0])
        summary = result.summary if folder is None else read_summary(folder)
        match printed or (None if folder else "pairs" if options.pairs else "edges"):
            case "edges":
                print_sheet(edges_sheet(result))
            case "lagged-edges" if sheet := lagged_edges_sheet(result):
                print_sheet(sheet)
            case "pairs" if sheet := pairs_sheet(result):
                print_sheet(sheet)
            case "partial-correlation":
                print_sheet(partial_correlation_sheet(result))
            case "precision":
                print_sheet(precision_sheet(result))
            case "covariance":
                print_sheet(matrix_sheet(result.names, result.covariance_among(np.arange(len(result.names)))))
            case "summary":
                print_json(summary)
        show_closing_summary(terminal, result, folder, summary.get("files", []))

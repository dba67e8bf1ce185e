"""`ipod-cli estimate-k`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ipod_cli.cli.display.stdout import print_json, print_lines, print_table
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import Command, output_option, sources_argument, takes
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import FactorOptions
from ipod_cli.options.running import OutputOptions, RunOptions

if TYPE_CHECKING:
    from ipod_cli.results.factor_result import FactorResult

_FEWEST_ROWS = 10
_BAR_WIDTH = 32


@click.command(
    "estimate-k",
    cls=Command,
    examples=(
        "ipod-cli estimate-k returns.csv",
        "ipod-cli estimate-k prices.csv --transform log-return --json",
    ),
)
@sources_argument
@takes(
    options=FactorOptions,
    output=OutputOptions,
    reading=InputOptions,
    running=RunOptions,
    also=("report", "batch", "group_by"),
)
@output_option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the tables.")
def estimate_k(
    sources: Sequence[str],
    as_json: bool,
    options: FactorOptions,
    output: OutputOptions,
    reading: InputOptions,
    running: RunOptions,
) -> None:
    """Count the hidden factors.

    Prints the K that ipod would use, every other criterion's, and the leading eigenvalues with their
    ratios and the variance they explain. -o writes the eigenvalues and the loadings. DATA is as for ipod.
    """
    from ipod_cli.api import analyses
    from ipod_cli.api.runner import Runner
    from ipod_cli.cli.batch import Batch, is_batch
    from ipod_cli.results.highlights import CRITERIA

    terminal, files = Terminal(output.quiet), ["eigenvalues.csv", "loadings.csv"]
    runner = Runner(
        reading, running, output, inputs=sources, files=files, method="estimate-k", listener=terminal
    )
    if is_batch(runner, sources):
        batch = Batch(runner, terminal, analyses.estimate_k, options)
        rows = [
            [name, count.answers[count.criterion], *(count.answers[rule] for rule in CRITERIA)]
            for name, count in batch.run(sources)
        ]
        if as_json:
            print_json(batch.summaries)
        elif rows:
            print_table(["input", "K", *CRITERIA], rows, "<>" + ">" * len(CRITERIA))
        batch.conclude()
        return
    with terminal, runner:
        result = runner.run(analyses.estimate_k, options, sources[0])
    if as_json:
        print_json(result.summary)
    else:
        _print_tables(result)
    if output.folder is not None:
        terminal.say(f"{output.folder}: {', '.join(runner.files)}, summary.json", "Wrote ")


def _print_tables(result: FactorResult) -> None:
    from ipod_cli.results.highlights import CRITERIA, leading_variables

    print_lines(f"K = {result.answers[result.criterion]}, by the {result.criterion} criterion")
    for number, loadings in enumerate(result.loadings.T[:_FEWEST_ROWS], 1):
        print_lines(f"  {number}  {leading_variables(loadings, result.names)}")
    print_lines("")
    criteria = [[name, k, CRITERIA.get(name, "")] for name, k in result.answers.items()]
    print_table(["criterion", "K", "rule"], criteria, "<><")
    if result.at_limit:
        print_lines(
            f"+ marks a criterion that stopped at the largest K considered (--max-k), {result.max_k}."
        )
    print_lines("")
    scree = "scree" if sys.stdout.isatty() else ""
    print_table(
        ["component", "eigenvalue", "ratio", "explained", scree], _spectrum(result, bool(scree)), ">>>><"
    )
    least, *_, most = (
        result.answers[name] for name in sorted(result.criteria, key=result.criteria.__getitem__)
    )
    if least != most:
        print_lines(
            "",
            f"The criteria disagree, from {least} to {most}. Eigenvalues can take a hub for a factor and",
            "miss a weak one. Too many factors cost less than too few. To choose, give ipod or tilt --k N.",
        )


def _spectrum(result: FactorResult, with_bars: bool) -> list[list[str]]:
    eigenvalues, ratios, explained = result.eigenvalues, result.ratios, result.explained
    rows = []
    for j, eigenvalue in enumerate(eigenvalues[: max(_FEWEST_ROWS, result.k + 3)]):
        bar = ("█" if j < result.k else "░") * max(1, round(_BAR_WIDTH * eigenvalue / eigenvalues[0]))
        ratio = f"{ratios[j]:.2f}" if j < len(ratios) else ""
        rows.append([str(j + 1), f"{eigenvalue:#.4g}", ratio, f"{explained[j]:.1%}", bar * with_bars])
    return rows

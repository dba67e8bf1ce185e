"""`ipod-cli risk`."""

from pathlib import Path

import click

from ipod_cli.cli.display.stdout import print_sheet
from ipod_cli.cli.parameters import DATA, Command, result_argument


@click.command(
    cls=Command,
    examples=(
        "ipod-cli risk nightly/ portfolios.csv",
        "cut -d, -f1,6 nightly/variables.csv | ipod-cli risk nightly/ - --contributions",
    ),
)
@result_argument
@click.argument("weights", type=DATA)
@click.option(
    "--contributions", is_flag=True, help="Print each holding's part of its portfolio's volatility."
)
def risk(folder: Path, weights: str, contributions: bool) -> None:
    """Give the volatility of portfolios under a result.

    WEIGHTS has a column of names, then a column for each portfolio; - is standard input. A variable that it
    lacks weighs 0. Prints CSV with each portfolio's volatility for one row, and its factor and specific
    parts, which add up in variance. The risk is the total, with that of any covariates.
    """
    from ipod_cli.results.result import load
    from ipod_cli.results.risk import Portfolios, contributions_sheet, risk_sheet

    result = load(folder)
    print_sheet(
        (contributions_sheet if contributions else risk_sheet)(result, Portfolios.of(weights, result))
    )

"""`ipod-cli risk`."""

from pathlib import Path

import click

from ipod_cli.cli.display.stdout import print_sheet
from ipod_cli.cli.parameters import DATA, Command, result_argument, takes
from ipod_cli.options.comparison import RiskOptions


@click.command(
    cls=Command,
    examples=(
        "ipod-cli risk nightly/ portfolios.csv",
        "ipod-cli risk nightly/ portfolios.csv --level 0.975 --benchmark index",
        "cut -d, -f1,6 nightly/variables.csv | ipod-cli risk nightly/ - --contributions",
    ),
)
@result_argument
@click.argument("weights", type=DATA)
@takes(options=RiskOptions)
@click.option(
    "--benchmark",
    metavar="COLUMN",
    help="Add the tracking errors against this portfolio of WEIGHTS, or this variable.",
)
@click.option(
    "--contributions", is_flag=True, help="Print each holding's part of its portfolio's volatility."
)
def risk(
    folder: Path, weights: str, benchmark: str | None, contributions: bool, options: RiskOptions
) -> None:
    """Give the risk of portfolios under a result.

    WEIGHTS has a column of names, then a column for each portfolio; - is standard input. A variable that it
    lacks weighs 0. Prints CSV with each portfolio's volatility, its factor and specific parts, which add up
    in variance, its value at risk and its expected shortfall. They are for one row, or for the fit's
    --horizon. The risk is the total, with that of any covariates.
    """
    from ipod_cli.results.result import load
    from ipod_cli.results.risk import Portfolios, contributions_sheet, risk_sheet

    result = load(folder)
    portfolios = Portfolios.of(weights, result)
    if contributions:
        print_sheet(contributions_sheet(result, portfolios, benchmark))
    else:
        print_sheet(risk_sheet(result, portfolios, options.level, benchmark))

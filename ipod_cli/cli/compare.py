"""`ipod-cli compare`."""

from pathlib import Path
from typing import Any

import click

from ipod_cli.cli import shared_options as shared

_REFERENCE = click.Path(exists=True, path_type=Path)


def _list_methods(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked and not ctx.resilient_parsing:
        from ipod_cli.cli.comparing import print_methods

        print_methods()
        ctx.exit()


@click.command(
    cls=shared.Command,
    examples=(
        "ipod-cli compare returns.csv",
        "ipod-cli compare prices.csv --transform log-return --walk-forward --methods ipod,ledoit-wolf,poet",
        "ipod-cli compare sim/data.csv --truth sim/ --estimate theirs.csv --json",
    ),
)
@click.argument("source", metavar="DATA", type=shared.DATA)
@click.option(
    "--methods",
    multiple=True,
    metavar="NAMES",
    help="Separated by commas; default and all stand for several. By default, the quick ones.",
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
    "--k",
    type=shared.NumberOr(int, auto=None),
    metavar="auto|N",
    help="The number of factors, for every method that has them. By default each chooses.",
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
    "--unseen", is_flag=True, help="Each --estimate was made from other rows, so score it on these too."
)
@click.option(
    "--folds", type=int, default=5, metavar="N", help="The number of folds or periods. By default 5."
)
@click.option(
    "--walk-forward", is_flag=True, help="Score the later half of the rows, training only on the past."
)
@click.option(
    "--window",
    type=int,
    metavar="N",
    help="Walk forward on the latest N rows, and score all that follow the first N.",
)
@shared.option(
    shared.OUTPUT,
    "--print",
    type=click.Choice(["table", "csv"]),
    help="By default an aligned table on a terminal, and CSV elsewhere.",
)
@shared.option(
    shared.OUTPUT, "--json", "as_json", is_flag=True, help="Print one JSON object in place of the table."
)
@shared.folder_options("Write the table, and a result folder for each method, to this folder.")
@shared.format_option
@shared.report_option
@shared.input_options
def compare(**values: Any) -> None:
    """Find out which estimator suits your data.

    Fits each method to part of the rows, scores it on the rest, and prints one table, best first. With
    --truth, it also measures each estimate's distance from the true model. DATA is as for ipod.
    """
    from ipod_cli.cli.comparing import run

    run(values)

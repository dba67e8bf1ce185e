"""`ipod-cli ipod`."""

from typing import Any

import click

from ipod_cli.cli.shared_options import Command, fit_options, one_of
from ipod_cli.options.estimation import IpodOptions, Tuning


@click.command(
    cls=Command,
    examples=(
        "ipod-cli ipod returns.csv -o result/",
        "ipod-cli ipod prices.csv --transform log-return,winsorize --last 252 -o result/",
        "ipod-cli ipod days/*.csv --batch -o nightly/ --quiet",
        "cat counts.csv | ipod-cli ipod - --transform log-entropy --k 2 | head",
    ),
)
@click.option("--lambda", "lam", type=float, metavar="X", help="One λ for all columns, between 0 and 1.")
@click.option(
    "--tune",
    type=one_of(Tuning),
    metavar="RULE",
    help="How λ is chosen: nodewise gives each column its own; bic and cv give one to all. "
    "By default nodewise, or bic under --plain.",
)
@click.option(
    "--gamma",
    type=float,
    metavar="X",
    help="Fix the nodewise penalty of an edge at ln n + 2X ln p. A larger X gives fewer edges.",
)
@fit_options
def ipod(**values: Any) -> None:
    """Estimate a precision matrix and its network by IPOD.

    Removes hidden factors, finds the direct links that remain by CLIME, refits them and blends the model
    with a shrinkage estimate. DATA has a row for each observation and a column for each variable; - is
    standard input. With neither -o nor --print, the edge list goes to standard output.
    """
    from ipod_cli.cli.fitting import fit

    fit(IpodOptions, values)

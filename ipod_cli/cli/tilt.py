"""`ipod-cli tilt`."""

from typing import Any

import click

from ipod_cli.cli.shared_options import Command, NumberOr, fit_options, one_of
from ipod_cli.options.estimation import Tilting, TiltOptions


@click.command(
    cls=Command,
    examples=(
        "ipod-cli tilt genes.csv --type double -o tilted/",
        "ipod-cli tilt genes.csv --plain --k 0 --print precision",
    ),
)
@click.option(
    "--type",
    type=one_of(Tilting),
    default="single",
    metavar="TYPE",
    help="A pair's controls are the variables correlated with either member (single, the default), with "
    "both (double), or each member has its own (separate).",
)
@click.option(
    "--threshold",
    type=NumberOr(float, auto="auto", cv="cv"),
    default="auto",
    metavar="auto|cv|X",
    help="The correlation above which a variable is a control. auto takes it from the sample size, and cv "
    "from cross-validation.",
)
@click.option(
    "--max-controls", type=int, metavar="N", help="The most controls of a pair. By default 20, and under n/2."
)
@fit_options
def tilt(**values: Any) -> None:
    """Estimate a precision matrix and its network by pairwise tilting.

    Removes hidden factors, tests each pair's partial correlation given a few controlling variables, refits
    the links and blends the model with a shrinkage estimate. DATA and the output are as for ipod.
    """
    from ipod_cli.cli.fitting import fit

    fit(TiltOptions, values)

"""`ipod-cli estimate-k`."""

from typing import Any

import click

from ipod_cli.cli import shared_options as shared


@click.command(
    "estimate-k",
    cls=shared.Command,
    examples=(
        "ipod-cli estimate-k returns.csv",
        "ipod-cli estimate-k prices.csv --transform log-return --json",
    ),
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the tables.")
@shared.factor_options
@shared.folder_options("Write the eigenvalues, the loadings and a summary to this folder.")
@shared.report_option
@shared.batch_options
@shared.input_options
def estimate_k(**values: Any) -> None:
    """Count the hidden factors.

    Prints the K that ipod would use, every other criterion's, and the leading eigenvalues with their
    ratios and the variance they explain. DATA is as for ipod.
    """
    from ipod_cli.cli.counting import count

    count(values)

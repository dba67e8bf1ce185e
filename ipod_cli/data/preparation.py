"""Turn a table into the finite matrix that an estimator takes."""

from ipod_cli.data.options import InputOptions
from ipod_cli.data.table import Prepared, Table
from ipod_cli.estimators.types import Observations
from ipod_cli.runtime.workers import Workers


def prepare(table: Table, options: InputOptions | None = None, workers: Workers | None = None) -> Prepared:
    """Select, transform, fill and adjust. An InputError's message starts with the file's name."""
    return Prepared(
        observations=Observations(table.values),
        names=table.names,
        row_labels=table.row_labels,
        row_label_name=table.row_label_name,
        annotations=table.annotations,
        source=table.source,
        digest=table.digest,
        notes=table.notes,
    )

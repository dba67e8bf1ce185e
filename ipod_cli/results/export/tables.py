"""The tables of a result."""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.linalg.precision import TILE
from ipod_cli.results.export.sheet import Columns, Sheet
from ipod_cli.results.network import NamedFit


def precision_sheet(fit: NamedFit) -> Sheet:
    def rows(which: slice) -> list[Columns]:
        return [fit.names[which], fit.precision.dense_rows(which)]

    return Sheet(["variable", *fit.names], len(fit.names), rows, stride=TILE)


def edges_sheet(fit: NamedFit) -> Sheet:
    names, network = np.array(fit.names, dtype=object), fit.network
    columns: dict[str, Columns] = {
        "source": names[network.source],
        "target": names[network.target],
        "partial_correlation": network.partial_correlation,
        "residual_precision": network.residual_precision,
    }
    if network.stability is not None:
        columns["stability"] = network.stability
    return Sheet.of(columns)


def variables_sheet(fit: NamedFit) -> Sheet:
    columns: dict[str, Columns] = {
        "variable": fit.names,
        "mean": fit.mean,
        "scale": fit.scale,
        "residual_precision": fit.residual_precision.diagonal(),
        "degree": fit.network.degree,
        "min_variance_weight": fit.min_variance_weights,
    }
    if fit.lambdas is not None:
        columns["lambda"] = fit.lambdas
    columns |= loading_columns(fit.loadings)
    for title, texts in fit.annotations.items():
        while title in columns:
            title = f"input_{title}"
        columns[title] = texts
    return Sheet.of(columns)


def loading_columns(loadings: Floats) -> dict[str, Columns]:
    return {f"loading_{j}": column for j, column in enumerate(loadings.T, 1)}


def factors_sheet(fit: NamedFit) -> Sheet | None:
    """None where the input had no rows."""
    if fit.scores is None:
        return None
    labels = np.arange(1, len(fit.scores) + 1) if fit.row_labels is None else fit.row_labels
    header = [fit.row_label_name, *(f"factor_{j}" for j in range(1, fit.k + 1))]
    return Sheet.stacked(header, labels, fit.scores)

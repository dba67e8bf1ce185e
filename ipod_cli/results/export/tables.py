"""The tables of a result."""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import PairTests
from ipod_cli.linalg.precision import TILE
from ipod_cli.results.export.sheet import Columns, Sheet
from ipod_cli.results.network import NamedFit


def precision_sheet(fit: NamedFit) -> Sheet:
    def rows(which: slice) -> list[Columns]:
        return [fit.names[which], fit.precision.dense_rows(which)]

    return Sheet(["variable", *fit.names], len(fit.names), rows, stride=TILE)


def matrix_sheet(names: list[str], matrix: Floats) -> Sheet:
    return Sheet.stacked(["variable", *names], names, matrix)


def partial_correlation_sheet(fit: NamedFit) -> Sheet:
    """The weighted adjacency matrix. Its diagonal is 0, which graph libraries read as no loop."""
    matrix = fit.network.matrix(fit.network.partial_correlation)
    return Sheet(
        ["variable", *fit.names], len(fit.names), lambda rows: [fit.names[rows], matrix[rows].toarray()]
    )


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
    return Sheet.of(columns | (_test_columns(network.tests) if network.tests else {}))


def lagged_edges_sheet(fit: NamedFit) -> Sheet | None:
    if (links := fit.lagged_network) is None:
        return None
    names = np.array(fit.names, dtype=object)
    columns: dict[str, Columns] = {
        "source": names[links.source],
        "target": names[links.target],
        "lag": links.lag,
        "coefficient": links.tests.estimate,
    }
    return Sheet.of(columns | _test_columns(links.tests))


def pairs_sheet(fit: NamedFit) -> Sheet | None:
    """Surest first. A linked pair has its edge's values, and any other the estimate that was tested."""
    if (tests := fit.pair_tests) is None:
        return None
    names, tests = np.array(fit.names, dtype=object), tests[np.lexsort((tests.p_value, tests.q_value))]
    columns: dict[str, Columns] = {
        "source": names[tests.source],
        "target": names[tests.target],
        "partial_correlation": tests.estimate,
        "residual_precision": fit.residual_precision[tests.source, tests.target],
    }
    return Sheet.of(columns | _test_columns(tests))


def _test_columns(tests: PairTests) -> dict[str, Columns]:
    return {"lower": tests.lower, "upper": tests.upper, "p_value": tests.p_value, "q_value": tests.q_value}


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
    last: dict[str, Columns] = {
        "strength": fit.network.totals(abs(fit.network.partial_correlation)),
        "expected_influence": fit.network.totals(fit.network.partial_correlation),
        "kind": fit.kinds,
    }
    if (links := fit.lagged_network) is not None:
        last["strength_out"] = links.strengths(links.source, len(fit.names))
        last["strength_in"] = links.strengths(links.target, len(fit.names))
    for title, texts in fit.annotations.items():
        while title in columns or title in last:
            title = f"input_{title}"
        columns[title] = texts
    return Sheet.of(columns | last)


def loading_columns(loadings: Floats) -> dict[str, Columns]:
    return {f"loading_{j}": column for j, column in enumerate(loadings.T, 1)}


def factors_sheet(fit: NamedFit) -> Sheet | None:
    """None where the input had no rows."""
    if fit.scores is None:
        return None
    labels = np.arange(1, len(fit.scores) + 1) if fit.row_labels is None else fit.row_labels
    header = [fit.row_label_name, *(f"factor_{j}" for j in range(1, fit.k + 1))]
    return Sheet.stacked(header, labels, fit.scores)

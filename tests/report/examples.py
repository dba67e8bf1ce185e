"""Results whose every edge is known, made without an estimator."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.estimators.fit import PairTests
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.result import Result

TAG = "<b>bold</b>"
AWKWARD = [
    TAG,
    "</script><!--",
    "<img src=data:, onerror=console.error(1)>",
    "R&amp;D & co",
    "%{x} $a$ {{7*7}}",
    "\"double\" 'single'",
    "2024-01-02",
    "007",
    "naïve 基因 🧬",
    " two\nlines\r\tand a tab ",
    "]]>",
]


def linked(names, edges, k=0, diagonal=1.0, **fields):
    """`edges` maps a pair of positions to its partial correlation, given a diagonal of 1."""
    p = len(names)
    pairs = np.array(list(edges), dtype=int).reshape(-1, 2).T
    upper = csr_array((-np.array(list(edges.values()), dtype=float), tuple(pairs)), shape=(p, p))
    residual = csr_array(upper + upper.T + diags_array(np.ones(p) * diagonal))
    loadings = np.random.default_rng(0).uniform(-0.8, 0.8, (p, k))
    defaults = {
        "method": "ipod",
        "precision": Precision.from_factors(residual, loadings),
        "mean": np.zeros(p),
        "scale": np.ones(p),
        "positive_definite": True,
    }
    return Result(names=list(names), residual_precision=residual, loadings=loadings, **defaults | fields)


def chain(names, **fields):
    """Edges that weaken from 0.45 to 0.05 along the names. Every third is negative."""
    sizes = np.linspace(0.45, 0.05, len(names) - 1)
    return linked(
        names, {(j, j + 1): -size if j % 3 == 2 else size for j, size in enumerate(sizes)}, **fields
    )


def numbered(p):
    return [f"v{j}" for j in range(p)]


def with_tests(result, q_values):
    """`q_values` are for the edges in the order of their ends. A p-value is a tenth of its q-value."""
    network, q_values = result.network, np.array(q_values)
    order = np.lexsort((network.target, network.source))
    values = network.partial_correlation[order]
    tests = PairTests(
        network.source[order],
        network.target[order],
        values,
        values - 0.1,
        values + 0.1,
        q_values / 10,
        q_values,
    )
    return replace(result, tests=tests)

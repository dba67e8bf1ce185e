"""Sections of the accuracy benchmark on whether real networks are steady, and agree with what is known."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks import datasets
from benchmarks.markdown import print_table
from benchmarks.sections import Bench
from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit

GENE_TABLES = ("eyedata", "riboflavin", "khan", "breast_tumours", "isoprenoid")


def gene_table(name: str) -> Floats:
    return datasets.read(f"{name}.csv").select_dtypes("number").to_numpy()[:, :400]


def without_a_twentieth(values: Floats, seed: int) -> Floats:
    return values[np.random.default_rng(seed).permutation(len(values)) >= len(values) // 20]


def still_listed(whole: Fit, part: Fit) -> float:
    """The share of one fit's edges with q ≤ 0.05 that the other lists; NaN if there are none."""
    sure = whole.tests[np.flatnonzero(whole.tests.q_value <= 0.05)]
    return np.mean(part.residual_precision[sure.source, sure.target] != 0) if len(sure.source) else np.nan


def dropped_rows(bench: Bench) -> None:
    def rows() -> Iterator[Sequence[object]]:
        for name in GENE_TABLES:
            filed = gene_table(name)
            for order, values in (
                ("as filed", filed),
                ("shuffled", np.random.default_rng(0).permutation(filed)),
            ):
                whole, seeds = bench.ipod(values, blend=False), range(bench.seeds or 20)
                parts = [bench.ipod(without_a_twentieth(values, seed), blend=False) for seed in seeds]
                yield (
                    name,
                    order,
                    whole.details["effective_rows"],
                    whole.k,
                    "{} to {}".format(*np.quantile([part.k for part in parts], [0, 1], method="lower")),
                    len(whole.tests.source),
                    np.sum(whole.tests.q_value <= 0.05),
                    f"{np.mean([still_listed(whole, part) for part in parts]):.2f}",
                )

    if datasets.available():
        header = ["Data", "Rows", "Effective rows", "K", "K after", "Edges", "q ≤ 0.05", "Still listed"]
        print_table("After a twentieth of the rows is dropped", header, rows())


def b_subtilis() -> Floats:
    return datasets.read("bsubtilis.csv.gz").select_dtypes("number").to_numpy()


def known_links_found(precision: Floats) -> int:
    """Among the 250 largest partial correlations of B. subtilis that involve a regulator."""
    genes, links = datasets.read("bsubtilis.csv.gz").columns[1:], datasets.read("bsubtilis_edges.csv")
    regulators, targets = genes.get_indexer(links["regulator"]), genes.get_indexer(links["target"])
    is_known, is_regulator = np.zeros(precision.shape, bool), np.isin(np.arange(len(genes)), regulators)
    is_known[regulators, targets] = is_known[targets, regulators] = True
    pairs, roots = np.triu(is_regulator[:, None] | is_regulator, 1), np.sqrt(precision.diagonal())
    return int(is_known[pairs][np.argsort(-abs(precision / np.outer(roots, roots))[pairs])[:250]].sum())


def known_network(bench: Bench) -> None:
    if not datasets.available():
        return
    values = b_subtilis()
    samples = [values, *(without_a_twentieth(values, seed) for seed in range(bench.seeds or 5))]
    estimators = {
        "`ipod`": lambda rows: bench.ipod(rows).precision.to_dense(),
        "`tilt`": lambda rows: bench.tilt(rows).precision.to_dense(),
        "The inverse of 0.9R + 0.1I": lambda rows: np.linalg.inv(
            0.9 * np.corrcoef(rows.T) + 0.1 * np.eye(rows.shape[1])
        ),
    }
    found = ((name, [known_links_found(fit(rows)) for rows in samples]) for name, fit in estimators.items())
    rows = ((name, whole, f"{min(parts)} to {max(parts)}") for name, (whole, *parts) in found)
    print_table(
        "B. subtilis: known links among the top 250", ["Method", "All rows", "Less a twentieth"], rows
    )


SECTIONS = (dropped_rows, known_network)

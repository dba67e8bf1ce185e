"""Groups with known differences, or none. The inference benchmark and the tests share them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, triu

from benchmarks import datasets
from ipod_cli.arrays import Floats, Mask
from ipod_cli.evaluation.graphs import GRAPHS
from ipod_cli.evaluation.scenarios import draw


@dataclass(frozen=True)
class Groups:
    values: list[Floats]
    differs: Mask
    """p × p."""


def with_edges_removed(
    graph: str, n: int, p: int, k: int, seed: int, share: float = 0.15, **rows: float
) -> Groups:
    """The second group lacks this share of the first's edges. All other partial correlations are equal."""
    rng = np.random.default_rng([seed, 1])
    full = GRAPHS[graph](p, rng).toarray()
    source, target = triu(csr_array(full), 1).nonzero()
    removed, differs = rng.permutation(len(source))[: round(share * len(source))], np.zeros((p, p), bool)
    differs[source[removed], target[removed]] = differs[target[removed], source[removed]] = True
    precisions = np.array([full, full * ~differs])
    least = np.linalg.eigvalsh(precisions)[:, 0]
    precisions += max(least[0] - least[1], 0) * np.eye(p)
    loadings, values = rng.standard_normal((p, k)), []
    for precision in precisions:
        drawn = draw(lambda *_, given=precision: csr_array(given), n, p, k, rng.integers(2**32), **rows)
        values.append(_with_loadings(drawn.values, drawn.truth.scores, drawn.truth.loadings, loadings))
    return Groups(values, differs)


def with_signs_changed(
    graph: str, sizes: tuple[int, ...], p: int, k: int, seed: int, share: float = 0.05
) -> Groups:
    """This share of the variables is negated in the last group, so their edges to the rest change sign."""
    drawn, rng = draw(graph, sum(sizes), p, k, seed), np.random.default_rng([seed, 1])
    signs = np.where(rng.permutation(p) < share * p, -1, 1)
    *others, last = np.split(drawn.values, np.cumsum(sizes)[:-1])
    common = drawn.truth.scores[-len(last) :] @ drawn.truth.loadings.T
    differs = (drawn.truth.residual_precision.toarray() != 0) & (np.outer(signs, signs) < 0)
    return Groups([*others, common + signs * (last - common)], differs)


def alike_but_for(what: str, graph: str, sizes: tuple[int, ...], p: int, k: int, seed: int) -> list[Floats]:
    """One network, with each group's own "means", "scales" or "loadings"."""
    drawn, rng = draw(graph, sum(sizes), p, k, seed), np.random.default_rng([seed, 1])

    def changed(rows: np.ndarray, rng: Generator) -> Floats:
        values, loadings = drawn.values[rows], drawn.truth.loadings
        if what == "loadings":
            return _with_loadings(values, drawn.truth.scores[rows], loadings, rng.standard_normal((p, k)))
        return values + rng.normal(0, 3, p) if what == "means" else values * rng.lognormal(0, 0.5, p)

    return [changed(rows, rng) for rows in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])]


def labelled_data() -> Iterator[tuple[str, Floats, np.ndarray]]:
    """Public data with each row's group. Khan's five samples of other tumours are too few for one."""
    tumours, classes = datasets.read("breast_tumours.csv"), datasets.read("khan_classes.csv")["diagnosis"]
    yield (
        "bfi, by gender",
        datasets.read("bfi.csv").to_numpy(),
        datasets.read("bfi_people.csv")["gender"].to_numpy(),
    )
    yield "Breast tumours", tumours.select_dtypes("number").to_numpy(), tumours["group"].to_numpy(str)
    kept = classes != "non-SRBCT"
    yield (
        "Khan",
        datasets.read("khan.csv").select_dtypes("number")[kept].to_numpy(),
        classes[kept].to_numpy(str),
    )


def _with_loadings(values: Floats, scores: Floats, old: Floats, new: Floats) -> Floats:
    return values + scores @ (new - old).T

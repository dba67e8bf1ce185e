"""Rerun the experiments of the two papers, and print the tables of docs/papers.md.

python -m benchmarks.reproduce                   # all three
python -m benchmarks.reproduce table1 --seeds 100
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

import ipod_cli
from benchmarks import datasets
from benchmarks.markdown import print_table
from benchmarks.sections import PAPER_GRAPHS, Bench, run_sections
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation.losses import entropy_loss, frobenius_loss, recovery
from ipod_cli.evaluation.methods import METHODS
from ipod_cli.evaluation.scenarios import Simulation
from ipod_cli.options.comparison import CompareOptions

# Tang, Fan and Kong's Table 1: entropy, Frobenius, false positives and false negatives, for the three graphs.
PUBLISHED = {
    ("IPOD, BIC", 500): ("3.9, 3.2, 4.5", "0.31, 0.28, 0.35", "0.02, 0.03, 0.02", "6.8, 6.0, 4.3"),
    ("IPOD, CV", 500): ("3.7, 3.1, 4.4", "0.29, 0.25, 0.33", "43, 50, 52", "6.1, 6.0, 3.9"),
    ("S⁻¹", 500): ("38.1, 32.6, 32.3", "0.87, 0.91, 0.81", "", ""),
    ("IPOD, BIC", 1000): ("2.6, 2.6, 2.6", "0.24, 0.24, 0.24", "0.01, 0.01, 0.01", "4.6, 4.2, 3.5"),
    ("IPOD, CV", 1000): ("2.5, 2.5, 2.7", "0.23, 0.23, 0.23", "45, 45, 46", "4.2, 4.1, 3.1"),
    ("S⁻¹", 1000): ("21.3, 19.3, 19.2", "0.62, 0.87, 0.59", "", ""),
    ("CLIME, BIC", 1000): ("19.6, 18.5, 18.8", "0.63, 0.60, 0.66", "", ""),
    ("CLIME, CV", 1000): ("17.6, 17.5, 17.9", "0.72, 0.71, 0.69", "", ""),
}


def _by_name(bench: Bench, name: str, values: np.ndarray) -> Fit:
    """A method of `compare`. The tilting scenarios have no factors, and tilting is told so."""
    options = CompareOptions(k=0 if name.startswith("tilt") else None)
    return METHODS[name].fit(Observations(values), options, bench.workers)


def table1(bench: Bench) -> None:
    paper = partial(bench.ipod, plain=True, standardize=False)
    estimators: dict[str, Callable[[np.ndarray], Fit]] = {
        "IPOD, BIC": partial(paper, tune="bic"),
        "IPOD, CV": partial(paper, tune="cv"),
        "S⁻¹": partial(_by_name, bench, "sample"),
        "CLIME, BIC": partial(paper, k=0, tune="bic"),
        "CLIME, CV": partial(paper, k=0, tune="cv"),
        "`ipod` by default": bench.ipod,
    }

    def figures(name: str, simulation: Simulation) -> tuple[float, ...]:
        fit, truth = estimators[name](simulation.values), simulation.truth
        found = recovery(fit.residual_precision, truth.residual_precision)
        distances = (loss(fit.precision, truth.precision) for loss in (entropy_loss, frobenius_loss))
        return *distances, 100 * found.false_positive_rate, 100 * found.false_negative_rate

    def rows() -> Iterator[Sequence[object]]:
        for n in 500, 1000:
            samples = [bench.draws([graph], 3, n=n, p=100, k=3) for graph in PAPER_GRAPHS]
            for name in estimators:
                means = np.mean([[figures(name, each) for each in sample] for sample in samples], axis=1)
                cells = [
                    ", ".join(f"{mean:.{digits}f}" for mean in column)
                    for column, digits in zip(means.T, (1, 3, 2, 1), strict=True)
                ]
                if "ipod" not in name.lower():  # The others don't estimate the residuals' graph.
                    cells[2:] = "", ""
                yield f"{n:,}", name, "ours", *cells
                if (name, n) in PUBLISHED:
                    yield "", "", "published", *PUBLISHED[name, n]

    header = ["n", "Method", "Source", "Entropy", "Frobenius", "False positives, %", "False negatives, %"]
    print_table(f"Table 1: {', '.join(PAPER_GRAPHS)}", header, rows())


def webkb(bench: Bench) -> None:
    if not datasets.available():
        return
    pages = datasets.read("webkb_counts.csv")
    terms, category = pages.iloc[:, 1:201], pages["category"]
    groups = {
        "All": (terms, 2),
        **{name.title(): (terms[category == name], 3) for name in ("student", "faculty")},
    }
    counts, links, factors = [], [], []
    settings = {"transform": "log-entropy", "jobs": bench.workers.jobs}
    for name, (frame, k) in groups.items():
        spectrum = ipod_cli.estimate_k(frame, standardize=False, **settings)
        plain = ipod_cli.ipod(frame, k=k, plain=True, standardize=False, **settings)
        default = ipod_cli.ipod(frame, **settings)
        sizes = f"{len(frame):,}", len(plain.names), k, spectrum.criteria["ratio"], default.k
        edges = f"{len(plain.edges):,}", f"{len(default.edges):,}"
        counts.append((name, *sizes, f"{spectrum.explained[k - 1]:.1%}", *edges))
        links.append((name, _strongest(plain.edges), _strongest(default.edges)))
        for number, loadings in enumerate(plain.loadings.T, 1):
            factors.append((name, number, *_ends(pd.Series(loadings, plain.names))))
    header = [
        "Pages",
        "n",
        "p",
        "Published K",
        "Ratio's K",
        "Default K",
        "Explained",
        "Plain edges",
        "Default edges",
    ]
    print_table("Counts", header, counts)
    print_table("Factors", ["Pages", "Factor", "Leading terms", "Opposed terms"], factors)
    print_table("Strongest edges", ["Pages", "`--plain`", "Default"], links)
    _students_against_faculty({name: groups[name][0] for name in ("Student", "Faculty")}, settings)


def _students_against_faculty(groups: dict[str, pd.DataFrame], settings: dict[str, object]) -> None:
    result = ipod_cli.diff(groups, **settings)
    rows = [
        (f"{source}–{target}", f"{student:.2f}", f"{faculty:.2f}", f"{q_value:.2g}")
        for source, target, student, faculty, _, q_value in result.differences[:6].to_numpy()
    ]
    title = (
        f"Students against faculty: p = {result.p_value:.2g}, {result.summary['discoveries']} with q ≤ 0.05"
    )
    print_table(title, ["Pair", *groups, "q"], rows)


def _strongest(edges: pd.DataFrame) -> str:
    return ", ".join((edges["source"] + "–" + edges["target"])[:6])


def _ends(loadings: pd.Series) -> tuple[str, str]:
    """The terms at each end of a factor, the stronger end first."""
    signed = loadings * np.sign(loadings[loadings.abs().idxmax()])
    return ", ".join(signed.nlargest(6).index), ", ".join(signed[signed < 0].nsmallest(6).index)


def tilting(bench: Bench) -> None:
    sizes = {"block": 60, "banded": 100, "sparse": 50}
    samples = [bench.draws([graph], 10, n=n, p=50) for graph, n in sizes.items()]
    names = [name for name in METHODS if name.startswith("tilt")]
    names += ["banding", "tapering", "thresholding", "glasso", "factor-model", "poet", "diagonal", "ipod"]

    def error(name: str, simulation: Simulation) -> float:
        return frobenius_loss(_by_name(bench, name, simulation.values).precision, simulation.truth.precision)

    rows = (
        [f"`{name}`", *(f"{np.mean([error(name, each) for each in sample]):.3f}" for sample in samples)]
        for name in names
    )
    header = ["Method", *(f"{graph}, n = {n}" for graph, n in sizes.items())]
    print_table("Mean Frobenius loss at p = 50", header, rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|numpy")
    warnings.simplefilter("ignore", ipod_cli.DataWarning)  # Terms too rare in a group; the table shows p.
    run_sections(__doc__, [table1, webkb, tilting])

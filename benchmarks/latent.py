"""Check answers, counts, censored values and gaps, and print the tables of docs/kinds.md.

python -m benchmarks.latent                  # every section
python -m benchmarks.latent kinds --seeds 5
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.stats import gmean

import ipod_cli
from benchmarks import cases, cells, datasets, peers
from benchmarks.markdown import print_table
from benchmarks.sections import Bench, run_sections
from ipod_cli.arrays import Floats
from ipod_cli.evaluation.losses import entropy_loss, recovery
from ipod_cli.evaluation.scenarios import Simulation, draw

FAMILIES = ("chain", "neighbours", "scale-free", "random")
_FIGURES = ["False share", "Power", "Coverage", "Default list's F1", "K right"]

_RIVALS = {
    "four levels with a floor": (1000, "qgraph"),
    "binary": (1000, "IsingFit"),
    "single cells": (1000, "SpiecEasi"),
    "taxa": (400, "SpiecEasi"),
}

type Table = Iterator[Sequence[object]]


def fitted(values: Floats, bench: Bench, **options: object) -> ipod_cli.Result:
    """Simulated counts end in 97 or 99 by chance now and then, and are no codes."""
    return ipod_cli.ipod(pd.DataFrame(values), keep_values="*", jobs=bench.workers.jobs, **options)


def figures(result: ipod_cli.Result, simulation: Simulation) -> list[float]:
    """As `_FIGURES`, for a result with all its pairs."""
    kept, tests = np.array(result.names, int), result.pair_tests
    truth = simulation.truth.residual_precision[kept][:, kept]
    roots = np.sqrt(truth.diagonal())
    true = -truth[tests.source, tests.target] / (roots[tests.source] * roots[tests.target])
    found, real = tests.q_value <= 0.05, true != 0
    return [
        np.sum(found & ~real) / max(found.sum(), 1),
        found[real].mean(),
        np.mean(((tests.lower <= true) & (true <= tests.upper))[real]),
        recovery(result.residual_precision, truth).f1,
        result.k == simulation.truth.k,
    ]


def _simulated(bench: Bench, name: str, n: int, k: int, p: int = 50) -> Sequence[object]:
    def of_draw(run: tuple[int, str]) -> list[float]:
        seed, family = run
        simulation = draw(family, n, p, k, seed, loading_scale=0.7)
        if name == "Ising":
            values = cells.ising(simulation.truth.residual_precision.toarray(), n, seed)
        else:
            values = cells.recorded(name, simulation.values, seed)
        transform = "clr" if "proportions" in name else ()
        return figures(fitted(values, bench, pairs="*", transform=transform), simulation)

    runs = enumerate(FAMILIES * (bench.seeds or 2))
    return name, f"{n:,}", k, *(f"{mean:.2f}" for mean in np.mean([*map(of_draw, runs)], axis=0))


def kinds(bench: Bench) -> None:
    rows = (
        _simulated(bench, name, *((400, k, 45) if "taxa" in name or "proportions" in name else (1000, k)))
        for name, k in product(cells.RECORDINGS, (0, 2))
    )
    print_table("Cells that follow the model", ["Cells", "n", "K", *_FIGURES], rows)


def many_rows(bench: Bench) -> None:
    sizes = {"four levels with a floor": 5000, "binary": 5000, "single cells": 5000, "taxa": 2000}
    once = Bench(bench.workers, bench.seeds or 1)
    rows = (_simulated(once, name, n, k) for (name, n), k in product(sizes.items(), (0, 2)))
    print_table("Five times the rows", ["Cells", "n", "K", *_FIGURES], rows)


def rivals(bench: Bench) -> None:
    """Each default list, on the same rows."""

    def of_draw(name: str, peer: str, simulation: Simulation) -> list[float]:
        values, truth = cells.recorded(name, simulation.values, 0), simulation.truth.residual_precision
        result, (links,) = fitted(values, bench), peers.links_from_rows(peer, values)[1]
        kept = np.array(result.names, int)
        ours = recovery(result.residual_precision, truth[kept][:, kept])
        return [ours.f1, recovery(csr_array(links + np.eye(len(links))), truth).f1]

    def rows() -> Table:
        for (name, (n, peer)), k in product(_RIVALS.items(), (0, 2)):
            if peers.has_r_package(peer):
                draws = bench.draws(FAMILIES, 1, n=n, p=50, k=k, loading_scale=0.7)
                means = np.mean([of_draw(name, peer, each) for each in draws], axis=0)
                yield name, k, peer, *(f"{mean:.2f}" for mean in means)

    print_table("Edge F1 beside the peers", ["Cells", "K", "Peer", "ipod", "The peer"], rows())


def few_items(bench: Bench) -> None:
    rows = (_simulated(bench, name, 2000, 1, 20) for name in ("four levels with a floor", "binary"))
    print_table("Twenty items under one factor", ["Cells", "n", "K", *_FIGURES], rows)


def other_laws(bench: Bench) -> None:
    rows = (_simulated(bench, name, 1000, 0) for name in ("Ising", *cells.OTHER_LAWS))
    print_table("Other laws", ["Cells", "n", "K", *_FIGURES], rows)


def gaps(bench: Bench) -> None:
    def cell(draws: Sequence[Simulation], share: float) -> str:
        pairs = [(bench.ipod(cases.with_gaps(each.values, share)), each.truth) for each in draws]
        loss = gmean([entropy_loss(fit.precision, truth.precision) for fit, truth in pairs])
        f1 = np.mean([recovery(fit.residual_precision, truth.residual_precision).f1 for fit, truth in pairs])
        return f"{loss:.2f} / {f1:.2f}"

    shares = 0, 0.1, 0.3, 0.4, 0.5
    rows = (
        (
            k,
            a,
            *(cell(bench.draws(FAMILIES, 1, n=300, p=60, k=k, autocorrelation=a), each) for each in shares),
        )
        for k, a in ((0, 0), (0, 0.2), (2, 0), (2, 0.6))
    )
    print_table(
        "Entropy loss / edge F1 at n = 300, p = 60",
        ["K", "Autocorrelation", *(f"{each:.0%} gaps" for each in shares)],
        rows,
    )


def _cells(genes: int) -> Floats:
    return datasets.read("pbmc_counts.csv.gz").iloc[:, 3 : 3 + genes].to_numpy()


def _taxa() -> Floats:
    counts = pd.read_csv(datasets.FOLDER / "raw" / "ravel_otutable.txt", sep="\t", index_col=0).to_numpy().T
    return counts[:, np.mean(counts > 0, axis=0) >= 0.15]


def share_of_runs(bench: Bench, runs: int, is_alarm: Callable[[Generator], bool]) -> str:
    alarms = [is_alarm(np.random.default_rng(seed)) for seed in range(bench.seeds or runs)]
    return f"{sum(alarms)} of {len(alarms)}"


def levels(bench: Bench) -> None:
    """Groups with one network, which differ only in how much their cells show."""

    def differ(*groups: Floats, **options: object) -> bool:
        frames = map(pd.DataFrame, groups)
        return ipod_cli.diff(*frames, keep_values="*", jobs=bench.workers.jobs, **options).p_value < 0.05

    def by_severity(rng: Generator) -> bool:
        values = draw(rng.choice(FAMILIES), 2000, 20, 1, rng.integers(10**6), loading_scale=0.7).values
        controls, patients = np.split(values / values.std(axis=0), 2)
        return differ(*(np.digitize(each, [0.6, 1.3, 2]) for each in (controls, patients + 1)))

    def by_depth(counts: Floats, share: float, transform: str) -> Callable[[Generator], bool]:
        def is_alarm(rng: Generator) -> bool:
            deep, shallow = np.array_split(rng.permutation(counts), 2)
            return differ(deep, rng.binomial(shallow, share), transform=transform)

        return is_alarm

    def rows() -> Table:
        yield "Severity, by one standard deviation", share_of_runs(bench, 20, by_severity)
        if datasets.available():
            yield (
                "Depth: vaginal taxa, one half thinned to 25%",
                share_of_runs(bench, 20, by_depth(_taxa(), 0.25, "clr")),
            )
            yield (
                "Depth: 60 genes of blood cells, one half thinned to 50%",
                share_of_runs(bench, 10, by_depth(_cells(60), 0.5, "log1p")),
            )

    print_table("False alarms of diff", ["The groups differ in", "Overall p < 0.05"], rows())


def nulls(bench: Bench) -> None:
    """Real margins and depths, with no link at all."""

    def has_edge(values: Floats, **options: object) -> bool:
        return len(fitted(values, bench, fdr=0.05, **options).edges) > 0

    def poisson_genes(rng: Generator, normalised: bool) -> bool:
        depths = datasets.read("pbmc_counts.csv.gz")[["total_counts"]].to_numpy()
        shares, depths = _cells(100).sum(axis=0) / depths.sum(), rng.choice(depths, 1500)
        counts = rng.poisson(depths * shares)
        return has_edge(np.log1p(counts / depths * 1e4) if normalised else counts)

    def redrawn_taxa(rng: Generator) -> bool:
        depths = (counts := _taxa()).sum(axis=1, keepdims=True)
        return has_edge(rng.poisson(rng.permuted(counts / depths, axis=0) * depths), transform="clr")

    def rows() -> Table:
        for name in "ptsd_items", "binary_symptoms":
            values = datasets.read(f"{name}.csv").to_numpy(float)
            yield (
                f"{name}, each column shuffled",
                share_of_runs(bench, 10, lambda rng, values=values: has_edge(rng.permuted(values, axis=0))),
            )
        yield (
            "Vaginal taxa, shuffled and drawn again at the real depths",
            share_of_runs(bench, 10, redrawn_taxa),
        )
        yield (
            "Poisson genes at the real depths",
            share_of_runs(bench, 10, lambda rng: poisson_genes(rng, False)),
        )
        yield (
            "The same, normalised and logged",
            share_of_runs(bench, 10, lambda rng: poisson_genes(rng, True)),
        )

    if datasets.available():
        print_table("Data with no links", ["Data", "Any edge at --fdr 0.05"], rows())


def halves(bench: Bench) -> None:
    def agreement(values: Floats, seed: int, **options: object) -> float:
        parts = np.array_split(np.random.default_rng(seed).permutation(values), 2)
        edges = [fitted(part, bench, **options).edges.set_index(["source", "target"]) for part in parts]
        weights = pd.concat([each["partial_correlation"] for each in edges], axis=1).fillna(0).to_numpy()
        unlinked = np.zeros((values.shape[1] * (values.shape[1] - 1) // 2 - len(weights), 2))
        return np.corrcoef(np.vstack([weights, unlinked]).T)[0, 1]

    def rows() -> Table:
        for name in "bfi", "ptsd_items", "american_gut_counts", "binary_symptoms":
            values = datasets.read(f"{name}.csv").drop(columns="sample", errors="ignore").to_numpy(float)
            transform, seeds = "log1p" if "counts" in name else (), range(bench.seeds or 3)
            means = (
                np.mean([agreement(values, seed, transform=transform, continuous=which) for seed in seeds])
                for which in ((), "*")
            )
            yield name, *(f"{mean:.2f}" for mean in means)

    if datasets.available():
        print_table(
            "Correlation of the edge weights of random halves",
            ["Data", "By their kinds", "As continuous"],
            rows(),
        )


def cost(bench: Bench) -> None:
    def seconds(values: Floats) -> float:
        start = time.perf_counter()
        fitted(values, bench)
        return time.perf_counter() - start

    def rows() -> Table:
        seconds(cells.recorded("single cells", draw("chain", 200, 20, 1).values, 0))  # Loads the kernels.
        for name, n, p in (
            *(("binary", 1000, p) for p in (50, 500)),
            *(("taxa", 400, p) for p in (50, 500)),
            ("single cells", 1500, 2000),
        ):
            values, peer = draw("chain", n, p, 2, loading_scale=0.7).values, _RIVALS[name][1]
            recorded, theirs = cells.recorded(name, values, 0), ""
            if p <= 500 and peers.has_r_package(peer):
                theirs = f"{peer} {peers.links_from_rows(peer, recorded)[0]:.1f}"
            yield f"{name}, {n:,} × {p:,}", f"{seconds(values):.1f}", f"{seconds(recorded):.1f}", theirs
        if datasets.available():
            yield "blood cells, 3,774 × 1,000", "", f"{seconds(_cells(1000)):.1f}", ""

    print_table(
        "Seconds through the API", ["Cells", "The Gaussian rows behind them", "The cells", "A peer"], rows()
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ipod_cli.DataWarning)
    run_sections(
        __doc__, [kinds, many_rows, rivals, few_items, other_laws, gaps, levels, nulls, halves, cost]
    )

"""Check the intervals, p-values and false discovery rates, and print the tables of docs/inference.md.

python -m benchmarks.inference                   # every section
python -m benchmarks.inference calibration --seeds 10

The peers need `Rscript` on the PATH, with the packages SILGGM and DiffNetFDR.
"""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

import ipod_cli
from benchmarks import cases, datasets, groups
from benchmarks.markdown import print_table
from benchmarks.peers import has_r_package
from benchmarks.sections import Bench, run_sections
from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.differences.pooling import Pool
from ipod_cli.estimators.differences.tests import find_differences
from ipod_cli.estimators.fit import Differences, Fit, Observations
from ipod_cli.estimators.ipod import fit_ipod
from ipod_cli.evaluation.graphs import GRAPHS
from ipod_cli.evaluation.scenarios import Simulation, draw
from ipod_cli.options.estimation import IpodOptions

RATE = 0.05
ROWS = {
    "Gaussian": {},
    "t(4)": {"tail_df": 4},
    "AR(1), 0.5": {"autocorrelation": 0.5},
    "10% gaps": {},
}
LINKED_GRAPHS = [name for name in GRAPHS if name != "independent"]

Table = Iterator[Sequence[object]]


def _observed(kind: str, values: Floats) -> Floats:
    return cases.with_gaps(values, 0.1) if kind.endswith("gaps") else values


def _partial_correlations(precision: Floats) -> Floats:
    """Of the pairs above the diagonal."""
    roots = np.sqrt(precision.diagonal())
    return (-precision / np.outer(roots, roots))[np.triu_indices(len(roots), 1)]


def _is_linked(fit: Fit) -> Mask:
    return _partial_correlations(fit.residual_precision.toarray()) != 0


def _rate_and_power(found: Mask, real: Mask) -> tuple[float, float]:
    return (found & ~real).sum() / max(found.sum(), 1), found[real].mean() if real.any() else np.nan


def _means(figures: Sequence[Sequence[float]]) -> list[str]:
    return [f"{mean:.3f}" for mean in np.nanmean(figures, axis=0)]


def calibration(bench: Bench) -> None:
    def figures(graph: str, kind: str, n: int, p: int, k: int, seed: int) -> tuple[float, ...]:
        drawn = draw(graph, n, p, k, seed, **ROWS[kind])
        observations = Observations(_observed(kind, drawn.values))
        fit = fit_ipod(observations, IpodOptions(fdr=RATE, blend=False), bench.workers, np.ones(p, bool))
        tests, real, true = (
            fit.pair_tests,
            _is_linked(drawn.truth),
            _partial_correlations(drawn.truth.residual_precision.toarray()),
        )
        covered, chance = (tests.lower <= true) & (true <= tests.upper), tests.p_value[~real]
        sizes = 100 * np.mean(chance < 0.05), 100 * np.mean(chance < 0.001)
        return *sizes, covered[real].mean() if real.any() else np.nan, *_rate_and_power(_is_linked(fit), real)

    def rows() -> Table:
        everything = []
        for kind, k in product(ROWS, (0, 3)):
            runs = product(((200, 150), (500, 100)), GRAPHS, range(bench.seeds or 2))
            measured = [figures(graph, kind, *size, k, seed) for size, graph, seed in runs]
            everything += measured
            yield kind, k, *_means(measured)
        yield "All", "", *_means(everything)

    header = ["Rows", "K", "p < 0.05, %", "p < 0.001, %", "Coverage", "False discovery rate", "Power"]
    print_table("Edges at (n, p) = (200, 150) and (500, 100)", header, rows())


def _run_r(method: str, samples: Sequence[Floats]) -> tuple[float, list[Mask]]:
    """A peer's seconds, and its discoveries in each sample."""
    (n, p), script = samples[0].shape, Path(__file__).with_suffix(".R")
    with tempfile.TemporaryDirectory() as folder:
        np.array([values.T for values in samples]).tofile(file := Path(folder, "samples"))
        command = ["Rscript", *map(str, [script, method, file, n, p, len(samples), RATE])]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found = np.fromfile(file).reshape(-1, p, p) != 0
    return float(printed.split()[-1]), [each[np.triu_indices(p, 1)] for each in found]


def power(bench: Bench) -> None:
    def scored(found: Sequence[Mask], draws: Sequence[Simulation]) -> list[str]:
        return _means([_rate_and_power(a, _is_linked(b.truth)) for a, b in zip(found, draws, strict=True)])

    def rows() -> Table:
        for n, p in (200, 300), (100, 200):
            draws = bench.draws(LINKED_GRAPHS, 3, n=n, p=p)
            ours = [_is_linked(bench.ipod(each.values, fdr=RATE)) for each in draws]
            yield f"{n}, {p}", "`--fdr 0.05`", *scored(ours, draws)
            for method in ("GFC_SL", "D-S_NW_SL") * has_r_package("SILGGM"):
                yield "", f"SILGGM, `{method}`", *scored(_run_r(method, [d.values for d in draws])[1], draws)

    print_table("Edges without factors", ["n, p", "Method", "False discovery rate", "Power"], rows())


def shuffled_columns(bench: Bench) -> None:
    """Real margins, with their spikes and ties, and no link at all."""

    def rows() -> Table:
        for name in "bfi", "breast_tumours", "khan", "webkb_counts":
            values = datasets.read(f"{name}.csv").select_dtypes("number").to_numpy(float)[:, :200]
            figures, paired = [], np.ones(values.shape[1], bool)
            for seed in range(bench.seeds or 20):
                shuffled = Observations(np.random.default_rng(seed).permuted(values, axis=0))
                tests = fit_ipod(shuffled, IpodOptions(k=0, blend=False), bench.workers, paired).pair_tests
                sizes = 100 * np.mean(tests.p_value < 0.05), 100 * np.mean(tests.p_value < 0.001)
                figures.append((*sizes, tests.q_value.min() <= RATE))
            yield name, *_means(figures)

    if datasets.available():
        print_table("Shuffled columns", ["Data", "p < 0.05, %", "p < 0.001, %", "Any discovery"], rows())


def _compared(bench: Bench, values: Sequence[Floats], k: int | None = None) -> Differences:
    pool = Pool.of([*map(Observations, values)], IpodOptions(k=k), bench.workers)
    return find_differences(pool, None, bench.workers)


def _scored(differences: Differences, differs: Mask) -> tuple[float, float]:
    found, upper = np.zeros_like(differs), np.triu_indices(len(differs), 1)
    found[differences.source, differences.target] = differences.q_value <= RATE
    return _rate_and_power(found[upper], differs[upper])


def differences(bench: Bench) -> None:
    runs = [*product(LINKED_GRAPHS, range(bench.seeds or 2))]

    def scenarios() -> Iterator[tuple[str, str, int, list[groups.Groups]]]:
        for kind, k in product(ROWS, (0, 3)):
            drawn = [
                groups.with_edges_removed(graph, 200, 100, k, seed, **ROWS[kind]) for graph, seed in runs
            ]
            yield "15% of the edges removed", kind, k, drawn
        for k in 0, 3:
            drawn = [groups.with_signs_changed(graph, (200, 200), 100, k, seed) for graph, seed in runs]
            yield "5% of the variables negated", "Gaussian", k, drawn

    def rows() -> Table:
        for change, kind, k, samples in scenarios():
            figures = []
            for each in samples:
                values = np.split(_observed(kind, np.vstack(each.values)), 2)
                figures.append(_scored(_compared(bench, values), each.differs))
            yield change, kind, k, "`diff`", *_means(figures)
            if kind == "Gaussian" and has_r_package("DiffNetFDR"):
                found = _run_r("pcor", [np.vstack(each.values) for each in samples])[1]
                real = [each.differs[np.triu_indices(100, 1)] for each in samples]
                yield "", "", "", "DiffNetFDR", *_means([*map(_rate_and_power, found, real, strict=True)])

    header = ["In one group", "Rows", "K", "Method", "False discovery rate", "Power"]
    print_table("Differences at n = 200 a group and p = 100", header, rows())


def _false_alarms(runs: Iterable[Differences]) -> list[str]:
    return _means([((each.q_value <= RATE).any(), each.overall_p_value < RATE) for each in runs])


def alike_groups(bench: Bench) -> None:
    def rows() -> Table:
        for what in "means", "scales", "loadings":
            runs = enumerate([*GRAPHS] * (bench.seeds or 20))  # A shared seed would share its false alarm.
            samples = (groups.alike_but_for(what, graph, (200, 120), 100, 3, seed) for seed, graph in runs)
            yield what, *_false_alarms(_compared(bench, values) for values in samples)

    print_table("One network", ["The groups differ in", "Any discovery", "Overall p < 0.05"], rows())


def shuffled_labels(bench: Bench) -> None:
    """The shuffles keep the K of the true labels, which saves most of their time."""

    def split(values: Floats, labels: np.ndarray) -> list[Floats]:
        return [values[labels == label] for label in np.unique(labels)]

    def rows() -> Table:
        for name, values, labels in groups.labelled_data():
            pool = Pool.of([*map(Observations, split(values, labels))], IpodOptions(), bench.workers)
            true = find_differences(pool, None, bench.workers)
            dealt = (np.random.default_rng(seed).permutation(labels) for seed in range(bench.seeds or 200))
            alarms = _false_alarms(_compared(bench, split(values, each), pool.k) for each in dealt)
            yield name, *alarms, (true.q_value <= RATE).sum(), f"{true.overall_p_value:.3f}"

    if datasets.available():
        header = ["Data", "Any discovery", "Overall p < 0.05", "True labels: discoveries", "Overall p"]
        print_table("Shuffled labels", header, rows())


def diff_cost(bench: Bench) -> None:
    ipod_cli.diff(*np.split(draw("random", 100, 50, 1).values, 2))  # Loads the kernels.
    halves = np.split(draw("random", 400, 20_000, 3).values, 2)
    times = [time.process_time()]
    for values in halves:
        ipod_cli.ipod(values, jobs=1)
    times.append(time.process_time())
    ipod_cli.diff(*halves, jobs=1)
    fits, whole = np.diff([*times, time.process_time()])
    row = f"{fits:.1f}", f"{whole:.1f}", f"{whole / fits:.2f}"
    print_table("Seconds at p = 20,000, n = 200 a group", ["Two fits", "`diff`", "Ratio"], [row])


def cost(bench: Bench) -> None:
    def timed(values: Floats, **options: object) -> tuple[float, float]:
        """The seconds of a whole run, and of its tests."""
        start = time.perf_counter()
        seconds = ipod_cli.ipod(values, jobs=1, **options).summary["seconds"]
        return time.perf_counter() - start, seconds["testing edges"]

    def rows() -> Table:
        timed(draw("random", 100, 50, 1).values)  # Loads the kernels.
        for n, p, k in (500, 100, 3), (200, 2000, 0), (500, 2000, 3), (20_000, 500, 3), (300, 10_000, 3):
            whole, tests = timed(draw("random", n, p, k).values)
            yield f"{n:,}, {p:,}, {k}", f"{whole:.2f}", f"{tests / (whole - tests):.0%}"

    print_table("What the tests add to a default run", ["n, p, K", "Seconds", "Added"], rows())
    if has_r_package("SILGGM"):
        values = draw("random", 200, 2000).values
        ours, theirs = timed(values, fdr=RATE)[0], _run_r("GFC_SL", [values])[0]
        row = f"{ours:.2f}", f"{theirs:.0f}", f"{theirs / ours:.0f}"
        print_table("Seconds at n = 200, p = 2,000", ["`--fdr 0.05`", "SILGGM, `GFC_SL`", "Ratio"], [row])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ipod_cli.DataWarning)
    run_sections(
        __doc__,
        [calibration, power, shuffled_columns, cost, differences, alike_groups, shuffled_labels, diff_cost],
    )

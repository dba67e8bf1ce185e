"""Measure the speed and memory targets, each as a ratio of times from one run.

Peers are timed where they are installed. Inputs have three factors, and n = 500 unless a row says otherwise.
"""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import ipod_cli
from benchmarks import datasets, peers
from benchmarks.markdown import print_table
from benchmarks.processes import (
    DEPENDENCIES,
    OUT,
    PROGRAM,
    measure,
    program,
    python,
    simulated,
    stages,
    timed_python,
)
from benchmarks.reference import full_lp, tilted_block
from benchmarks.sections import Bench, run_sections
from ipod_cli.estimators.edges.common_lambda import CommonLambda
from ipod_cli.estimators.edges.pairwise import null_threshold
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.problem import Problem
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.estimation import IpodOptions

Row = Sequence[object]
_HEADER = ("Case", "Seconds", "Compared with", "Its seconds", "Ratio", "Target")
_PEER_SECONDS = 300
_PRODUCT = "for i in range(0, len(z), 1000): np.matmul(z[i : i + 1000], z.T, out=block)"


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _faster(case: str, ours: float, peer: str, theirs: float, least: float | None = None) -> Row:
    verdict = f"≥ {least:,}: {'met' if theirs / ours >= least else '**missed**'}" if least else ""
    return case, f"{ours:.3g}", peer, f"{theirs:,.4g}", f"{theirs / ours:,.1f} × faster", verdict


def _within(case: str, ours: float, yardstick: str, theirs: float, most: float) -> Row:
    verdict = f"≤ {most}: {'met' if ours / theirs <= most else '**missed**'}"
    return case, f"{ours:.3g}", yardstick, f"{theirs:,.4g}", f"{ours / theirs:.2f} × as long", verdict


def _pass_seconds(p: int, threads: int) -> float:
    """All of Z′Z in double-precision blocks, both triangles."""
    setup = (
        f"import numpy as np, threadpoolctl; threadpoolctl.threadpool_limits({threads})\n"
        f"z, block = np.random.default_rng(0).normal(size=({p}, 500)), np.ones((1000, {p}))"
    )
    return timed_python(setup, _PRODUCT, repeats=3 if p <= 5000 else 1)


def _edge_f1(data: Path) -> str:
    """Of the last result. A process of its own keeps the arrays out of later measurements of memory."""
    graphs = ", ".join(
        f"load({str(folder)!r}).residual_precision" for folder in (OUT / "result", data.parent)
    )
    code = (
        f"from ipod_cli import load; from ipod_cli.evaluation.losses import *; print(recovery({graphs}).f1)"
    )
    return f"{float(python(code).output):.3f}"


def start_up(bench: Bench) -> None:
    data, imports = simulated("chain", 500, 100), python(f"import {DEPENDENCIES}", 5).seconds
    with tempfile.TemporaryDirectory() as empty:
        first = program("ipod", data, NUMBA_CACHE_DIR=empty).seconds
    rows = [
        _within(
            "`--help`",
            measure([PROGRAM, "--help"], 9).seconds,
            "import click",
            python("import click", 9).seconds,
            2,
        ),
        _within("`ipod`, p = 100", program("ipod", data, repeats=5).seconds, "the imports", imports, 2),
        _within("The same, compiling", first, "the imports", imports, 15),
    ]
    print_table("Start-up, as whole processes", _HEADER, rows)


def commands(bench: Bench) -> None:
    inputs = {
        "small, p = 100": (simulated("chain", 500, 100), {}),
        "wide, p = 2,000": (simulated("neighbours", 500, 2000), {}),
        "tall, 100,000 × 50": (simulated("random", 100_000, 50), {}),
        "hubs, p = 1,000": (simulated("hub", 500, 1000), {}),
    }
    if datasets.available():
        inputs["452 stocks"] = datasets.FOLDER / "stock_prices.csv", {"transform": "log-return,rank"}

    def rows() -> Iterator[Row]:
        for name, (data, keywords) in inputs.items():
            options = [f"--{option}={value}" for option, value in keywords.items()]
            for command in ("ipod", "tilt", "estimate-k", "compare")[: 3 if "wide" in name else 4]:
                run, call = (
                    program(command, data, *options),
                    f"{command.replace('-', '_')}({str(data)!r}, **{keywords})",
                )
                warm_up = f"import ipod_cli; ipod_cli.tilt({str(simulated('chain', 500, 100))!r})"
                api = timed_python(warm_up, f"ipod_cli.{call}")
                yield command, name, f"{run.seconds:.2f}", f"{api:.2f}", f"{run.gigabytes:.2f}", stages()
        run = measure(
            [
                PROGRAM,
                "simulate",
                "chain",
                "--p",
                2000,
                "--n",
                500,
                "-o",
                OUT / "result",
                "--force",
                "--quiet",
            ]
        )
        api = timed_python("from ipod_cli import simulate", "simulate('chain', n=500, p=2000)")
        yield "simulate", "wide, p = 2,000", f"{run.seconds:.2f}", f"{api:.2f}", f"{run.gigabytes:.2f}", ""

    print_table(
        "Every command", ["Command", "Input", "Process, s", "API, s", "Peak GB", "Slowest stages, s"], rows()
    )


def real(bench: Bench) -> None:
    if datasets.available():
        base = program("ipod", simulated("neighbours", 500, 2000), repeats=3).seconds
        rows = (
            _within(name, program("ipod", datasets.FOLDER / name, repeats=3).seconds, "p = 2,000", base, 2)
            for name in ("khan.csv", "riboflavin.csv")
        )
        print_table("Real data with hubs and clusters, as whole processes", _HEADER, rows)


def tall(bench: Bench) -> None:
    data = simulated("chain", 1_000_000, 100)
    bare = f"import pandas; z = pandas.read_parquet({str(data)!r}).to_numpy(); z.T @ z"
    ours, theirs = program("ipod", data, repeats=3).seconds, python(bare, 3).seconds
    print_table(
        "Tall data, as whole processes",
        _HEADER,
        [_within("1,000,000 × 100", ours, "reading and Z′Z", theirs, 3)],
    )


def cores(bench: Bench) -> None:
    one, two = (
        program("ipod", simulated("chain", 500, 5000), "--jobs", jobs, repeats=3).seconds for jobs in (1, 2)
    )
    rows = [
        _faster("p = 5,000, two cores", two, "one core", one, 1.6),
        _faster("One pass, two cores", _pass_seconds(5000, 2), "one core", _pass_seconds(5000, 1)),
    ]
    print_table("Cores, as whole processes", _HEADER, rows)


def _at_scale(bench: Bench, p: int, cases: list[tuple[str, str]], targets: str) -> None:
    one_pass = _pass_seconds(p, bench.workers.jobs)

    def rows() -> Iterator[Row]:
        for command, graph in cases:
            data = simulated(graph, 500, p)
            run = program(command, data)
            figures = f"{run.seconds:.1f}", f"{run.seconds / one_pass:.1f}", f"{run.gigabytes:.2f}"
            yield command, graph, *figures, "" if command == "estimate-k" else _edge_f1(data), stages()

    header = ["Command", "Graph", "Seconds", "Passes", "Peak GB", "Edge F1", "Slowest stages, s"]
    print_table(f"p = {p:,}, where one pass takes {one_pass:.1f} s. Targets: {targets}", header, rows())


def genome(bench: Bench) -> None:
    cases = [
        ("ipod", "chain"),
        ("ipod", "random"),
        ("ipod", "hub"),
        ("tilt", "chain"),
        ("estimate-k", "chain"),
    ]
    _at_scale(bench, 20_000, cases, "10 passes, 2 GB, the random graph within 3 chains")


def voxels(bench: Bench) -> None:
    _at_scale(bench, 100_000, [("ipod", "chain")], "6 passes, 6 GB")


def columns(bench: Bench) -> None:
    targets = {("fastclime", 1000): 1000, ("glassoFast", 2000): 2}
    largest = {"glassoFast": 2000, "huge": 2000, "fastclime": 1000, "flare": 400}

    def rows(p: int) -> Iterator[Row]:
        observations = Observations(draw("neighbours", 500, p, k=3, seed=7).values)
        with Problem.of(observations, IpodOptions(plain=True), bench.workers) as problem:
            covariance = problem.sample.without_components(3)
        ours, case = (
            _seconds(lambda: CommonLambda(0.2, True).solve(covariance, bench.workers), 5),
            f"p = {p:,}",
        )
        dense = covariance.correlation().to_dense()
        yield _faster(
            case,
            ours,
            "scipy's `linprog` on the full LP, from 3 columns",
            p / 3 * _seconds(lambda: [full_lp(dense, j, 0.2) for j in (0, p // 2, p - 1)]),
        )
        for name in peers.R_SOLVERS:
            if p <= largest[name] and peers.has_r_package(name):
                theirs = peers.time_r_solver(name, dense, 0.2, _PEER_SECONDS)
                label = name if theirs < np.inf else f"{name}, stopped"
                yield _faster(case, ours, label, min(theirs, _PEER_SECONDS), targets.get((name, p)))

    title = "All columns at λ = 0.2, with screening, HiGHS and the certificate"
    print_table(title, _HEADER, (row for p in (400, 1000, 2000) for row in rows(p)))


def whole_fits(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        if peers.has_r_package("glassoFast"):
            ours = program("ipod", simulated("neighbours", 500, 2000), repeats=3).seconds
            values = draw("neighbours", 500, 2000, k=3, seed=7).values
            for name, patience in (("all ten λ", 10), ("stopped when BIC rises", 2)):
                theirs = peers.time_factor_graphical_lasso(values, 3, patience)
                yield _faster("p = 2,000", ours, f"factor graphical lasso, {name}", theirs, 5)
        ours = program("ipod", simulated("neighbours", 500, 400), repeats=3).seconds
        setup = (
            "import warnings; warnings.simplefilter('ignore')\n"
            "from sklearn.covariance import GraphicalLassoCV\n"
            "from ipod_cli.evaluation.scenarios import draw\n"
            "x = draw('neighbours', 500, 400, k=3, seed=7).values"
        )
        theirs = timed_python(setup, f"GraphicalLassoCV(n_jobs={bench.workers.jobs}).fit(x / x.std(axis=0))")
        yield _faster("p = 400", ours, "GraphicalLassoCV", theirs, 100)

    print_table("Our whole process against a peer's tuned fit", _HEADER, rows())


def tilting(bench: Bench) -> None:
    n, p, pairs = 500, 2000, 2000
    values = draw("neighbours", n, p, seed=7).values
    centred, correlation = np.asfortranarray(values - values.mean(axis=0)), np.corrcoef(values.T)
    sampled = np.random.default_rng(0).permutation(2 * pairs).reshape(-1, 2) % p
    arguments = "single", null_threshold(n, p), 20
    each = (
        _seconds(lambda: [tilted_block(centred, correlation, i, j, *arguments) for i, j in sampled if i != j])
        / pairs
    )
    rows = (
        _faster(
            name,
            _seconds(lambda plain=plain: ipod_cli.tilt(values, plain=plain), 3),
            "least squares for each pair",
            each * p * (p - 1) / 2,
            200,
        )
        for name, plain in (("`tilt`", False), ("`tilt --plain`", True))
    )
    with warnings.catch_warnings(action="ignore"):
        print_table("Tilting at p = 2,000, through the API", _HEADER, rows)


if __name__ == "__main__":
    # A child's peak memory starts from its parent's, so the sections that hold arrays come last.
    run_sections(
        __doc__, [start_up, commands, real, tall, cores, genome, voxels, columns, whole_fits, tilting]
    )

"""Measure speed and memory, each beside a yardstick from the same run.

Peers are timed where they are installed, and an earlier release where IPOD_RELEASED names its checkout.
Inputs have three factors, and n = 500 unless a row says otherwise.
"""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import ipod_cli
from benchmarks import datasets, peers
from benchmarks.markdown import print_table
from benchmarks.processes import (
    DEPENDENCIES,
    OUT,
    PROGRAM,
    RELEASED,
    measure,
    program,
    python,
    simulated,
    stages,
    timed_python,
    with_gaps,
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


def _pass_seconds(n: int, p: int, threads: int) -> float:
    """All of Z′Z in double-precision blocks, both triangles. Of very many blocks, ten are timed."""
    setup = (
        f"import numpy as np, threadpoolctl; threadpoolctl.threadpool_limits({threads})\n"
        f"z, block = np.random.default_rng(0).normal(size=({p}, {n})), np.ones(({min(p, 1000)}, {p}))"
    )
    product = f"for i in range(0, {min(p, 10_000)}, 1000): np.matmul(z[i : i + 1000], z.T, out=block)"
    return timed_python(setup, product, repeats=2) * max(p / 10_000, 1)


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
        _faster("One pass, two cores", _pass_seconds(500, 5000, 2), "one core", _pass_seconds(500, 5000, 1)),
    ]
    print_table("Cores, as whole processes", _HEADER, rows)


def _at_scale(bench: Bench, cases: Sequence[tuple[str, int, int]]) -> None:
    def rows() -> Iterator[Row]:
        for graph, n, p in cases:
            data, one_pass = simulated(graph, n, p), _pass_seconds(n, p, bench.workers.jobs)
            before = RELEASED and program("ipod", data, **RELEASED)
            run = program("ipod", data)
            earlier = f"{before.seconds:.1f} s, {before.gigabytes:.1f} GB" if before else ""
            figures = f"{run.seconds:.1f}", f"{run.seconds / one_pass:.1f}", f"{run.gigabytes:.2f}"
            yield f"{n:,} × {p:,}", graph, *figures, f"{8e-9 * n * p:.2f}", _edge_f1(data), earlier, stages()

    header = [
        "n × p",
        "Graph",
        "Seconds",
        "Passes",
        "Peak GB",
        "Data GB",
        "Edge F1",
        "Released",
        "Slowest stages, s",
    ]
    print_table("Whole processes", header, rows())


def shapes(bench: Bench) -> None:
    sizes = (40_000, 1000), (10_000, 3000), (4000, 4000), (3000, 10_000), (500, 20_000)
    _at_scale(bench, [*(("chain", *size) for size in sizes), ("random", 500, 20_000)])


def voxels(bench: Bench) -> None:
    _at_scale(bench, [("chain", 500, 100_000)])


def gaps(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for n, p in (1000, 5000), (100_000, 200):
            data = simulated("chain", n, p)
            whole, run = program("ipod", data), program("ipod", with_gaps(data))
            yield _within(
                f"{n:,} × {p:,}, {run.gigabytes:.2f} GB", run.seconds, "without gaps", whole.seconds, 1.5
            )

    print_table("5% gaps, as whole processes", _HEADER, rows())


def tuning(bench: Bench) -> None:
    small = str(simulated("neighbours", 500, 100))
    calls = {
        "`--plain --k 0`, p = 100": f"ipod({small!r}, plain=True, k=0)",
        "`--tune cv`, p = 500": f"ipod({str(simulated('neighbours', 500, 500))!r}, tune='cv')",
        "`compare`, p = 100": f"compare({small!r})",
        "`compare`, 100,000 × 50": f"compare({str(simulated('random', 100_000, 50))!r})",
    }
    if datasets.available():
        stocks = str(datasets.FOLDER / "stock_prices.csv")
        calls["`compare`, 452 stocks"] = f"compare({stocks!r}, transform='log-return,rank')"

    def rows(released: dict[str, str]) -> Iterator[Row]:
        warm_up = f"import ipod_cli, sklearn.covariance; ipod_cli.tilt({small!r}); ipod_cli.ipod({small!r})"
        for name, call in calls.items():
            ours, theirs = (timed_python(warm_up, f"ipod_cli.{call}", **each) for each in ({}, released))
            yield _faster(name, ours, "the release", theirs, 3)

    if RELEASED:
        print_table("Tuning and comparing, through the API", _HEADER, rows(RELEASED))


def features(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for n, p in (300, 60), (600, 3000):
            data, result = simulated("grid", n, p), OUT / "result"
            other, weights = simulated("grid", n + 1, p), data.with_name("weights.csv")
            weights.write_text("".join(f"x{j:0{len(str(p))}},{j % 3},1\n" for j in range(1, p + 1)))
            loaded, warm_up = (
                f"load({str(result)!r})",
                f"from ipod_cli import *; ipod({str(data)!r}, top=50, last=99)",
            )
            jobs = {
                "`ipod`": (partial(program, "ipod", data), f"ipod({str(data)!r})"),
                "`risk`": (
                    partial(measure, [PROGRAM, "risk", result, weights]),
                    f"{loaded}.risk({str(weights)!r})",
                ),
                "`score`": (
                    partial(measure, [PROGRAM, "score", result, other]),
                    f"{loaded}.score({str(other)!r})",
                ),
                "`--forecast`": (
                    partial(program, "ipod", data, "--forecast"),
                    f"ipod({str(data)!r}, forecast=True)",
                ),
                "`--pairs`, a tenth": (
                    partial(program, "ipod", data, "--pairs", "*7"),
                    f"ipod({str(data)!r}, pairs='*7')",
                ),
                "`--stability 20`": (
                    partial(program, "ipod", data, "--stability", 20),
                    f"ipod({str(data)!r}, stability=20)",
                ),
                "`diff`": (partial(program, "diff", data, other), f"diff({str(data)!r}, {str(other)!r})"),
            }
            for name, (command, call) in jobs.items():
                run = command()
                yield (
                    f"{n}, {p:,}",
                    name,
                    f"{run.seconds:.2f}",
                    f"{timed_python(warm_up, call):.2f}",
                    f"{run.gigabytes:.2f}",
                )

    print_table("Features", ["n, p", "Job", "Process, s", "API, s", "Peak GB"], rows())


def columns(bench: Bench) -> None:
    targets = {("fastclime", 1000): 1000, ("glassoFast", 400): 2, ("glassoFast", 2000): 5}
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
        __doc__,
        [
            start_up,
            commands,
            real,
            tall,
            cores,
            shapes,
            voxels,
            gaps,
            tuning,
            features,
            columns,
            whole_fits,
            tilting,
        ],
    )

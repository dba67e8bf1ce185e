"""`compare` and `simulate` for Python. Each keyword is the command-line option of the same name."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Unpack

from ipod_cli.api import functions, steps
from ipod_cli.api.comparison import run_comparison
from ipod_cli.data.reading import Source
from ipod_cli.evaluation.methods import select_methods
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.keywords import DataKeywords, pick, require_known
from ipod_cli.results.comparison import Comparison
from ipod_cli.results.provenance import describe_run
from ipod_cli.results.references import Reference
from ipod_cli.results.result import Result
from ipod_cli.results.simulated import SimulatedData
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Progress


class CompareKeywords(DataKeywords, total=False):
    """See `CompareOptions`."""

    methods: str | Sequence[str]
    k: int | None
    folds: int
    walk_forward: bool
    window: int | None
    unseen: bool


def compare(
    data: Source,
    *,
    truth: Reference | None = None,
    estimates: Reference | Sequence[Reference] = (),
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Score estimators on held-out rows of `data`, and against a `truth` where one is known.

    `truth` and each of `estimates` is a result, a result folder, or a file that holds a precision matrix.
    """
    require_known(options, CompareKeywords)
    settings = pick(CompareOptions, options)
    select_methods(settings.methods)
    outside = [estimates] if isinstance(estimates, str | os.PathLike | Result) else estimates
    return functions.run(partial(run_comparison, truth=truth, estimates=outside), data, settings, options)


def simulate(
    graph: str,
    *,
    n: int = 500,
    p: int = 100,
    k: int = 0,
    tail_df: float | None = None,
    autocorrelation: float = 0.0,
    loading_scale: float = 1.0,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> SimulatedData:
    """Draw n rows of p variables from k factors and residuals that follow `graph`, with the truth."""
    options = {"graph": graph, "k": k, "tail_df": tail_df, "autocorrelation": autocorrelation}
    options |= {"loading_scale": loading_scale, "seed": seed}
    require_memory(8 * (n + 4 * k + 256) * max(p, 0), "this simulation", "lower --n or --p")
    with steps.make_workers(jobs, progress=progress) as workers, workers.stage("draw"):
        drawn = draw(graph, n, p, k, seed, tail_df, autocorrelation, loading_scale, workers)
    provenance = {"n": n} | describe_run([], workers.seconds) | {"options": options}
    names = [f"x{j:0{len(str(p))}}" for j in range(1, p + 1)]
    return SimulatedData(drawn.values, Result.of(drawn.truth, names=names, provenance=provenance))

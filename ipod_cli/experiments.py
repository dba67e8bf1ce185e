"""`compare` and `simulate` for Python. Each keyword is the command-line option of the same name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from ipod_cli import analysis, api
from ipod_cli.data.notes import Note, inform
from ipod_cli.data.options import InputOptions
from ipod_cli.data.reading import Source
from ipod_cli.data.table import Prepared
from ipod_cli.errors import InputError
from ipod_cli.estimators.types import Fit
from ipod_cli.evaluation.methods import METHODS, select_methods
from ipod_cli.evaluation.options import CompareOptions
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.evaluation.scoring import Contest, score_methods
from ipod_cli.evaluation.splits import Split, describe_validation, make_splits
from ipod_cli.keywords import DataKeywords, pick, require_known
from ipod_cli.results.comparison import Comparison
from ipod_cli.results.provenance import describe_run
from ipod_cli.results.references import Reference, read_reference
from ipod_cli.results.result import Result
from ipod_cli.results.simulated import SimulatedData
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Progress, Workers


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
    return api.run(partial(run_comparison, truth=truth, estimates=outside), data, settings, options)


def run_comparison(
    prepared: Prepared,
    reading: InputOptions,
    options: CompareOptions,
    workers: Workers,
    truth: Reference | None = None,
    estimates: Sequence[Reference] = (),
) -> Comparison:
    """Compare methods on data that is already prepared. `reading` is only recorded."""
    known = None if truth is None else read_reference(truth, prepared.names)
    if known is not None and not known.positive_definite:
        raise InputError(f"--truth must be positive definite, and {truth} is not")
    outside = _outside_estimates(estimates, prepared.names)
    with analysis.naming_errors(prepared), workers.stage("split"):
        splits = make_splits(prepared.observations, options, workers)
    contest = Contest(prepared.observations, prepared.names, splits, options, known)
    scores = score_methods(contest, outside, workers)
    results = {
        score.method: analysis.name_fit(
            score.fit, prepared, describe_run([options, reading], {"fit": score.seconds or 0})
        )
        for score in scores
        if score.fit is not None and score.method in METHODS
    }
    return Comparison(
        scores=tuple(scores),
        data=replace(prepared, notes=prepared.notes + _unscored_columns(splits, prepared.names)),
        validation=describe_validation(options),
        has_truth=known is not None,
        results=results,
        provenance=describe_run([options, reading], workers.seconds),
    )


def _outside_estimates(estimates: Sequence[Reference], names: Sequence[str]) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    for estimate in estimates:
        label = estimate.method if isinstance(estimate, Result) else os.fspath(estimate)
        while label in METHODS or label in fits:
            label += " (given)"
        fits[label] = read_reference(estimate, names)
    return fits


def _unscored_columns(splits: Sequence[Split], names: Sequence[str]) -> tuple[Note, ...]:
    always = np.all([split.usable for split in splits], axis=0)
    flat = [name for name, usable in zip(names, always, strict=True) if not usable]
    message = "left out of the folds in whose training rows they are constant or empty"
    return (inform("constant_in_fold", message, flat),) if flat else ()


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
    with analysis.make_workers(jobs, progress=progress) as workers, workers.stage("draw"):
        drawn = draw(graph, n, p, k, seed, tail_df, autocorrelation, loading_scale, workers)
    provenance = {"n": n} | describe_run([], workers.seconds) | {"options": options}
    names = [f"x{j:0{len(str(p))}}" for j in range(1, p + 1)]
    return SimulatedData(drawn.values, Result.of(drawn.truth, names=names, provenance=provenance))

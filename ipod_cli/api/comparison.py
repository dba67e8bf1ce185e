"""Run a comparison, for `compare` in Python and at the command line."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipod_cli.api import steps
from ipod_cli.data.notes import Note, inform
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit
from ipod_cli.evaluation.held_out import Split, describe_validation, make_splits
from ipod_cli.evaluation.methods import METHODS
from ipod_cli.evaluation.scoring import Contest, score_methods
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.results.comparison import Comparison
from ipod_cli.results.provenance import describe_run
from ipod_cli.results.references import Reference, read_reference
from ipod_cli.results.result import Result
from ipod_cli.runtime.workers import Workers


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
    with steps.naming_errors(prepared), workers.stage("split"):
        splits = make_splits(prepared.observations, options, workers)
    contest = Contest(prepared.observations, prepared.names, splits, options, known)
    scores = score_methods(contest, outside, workers)
    results = {
        score.method: steps.name_fit(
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

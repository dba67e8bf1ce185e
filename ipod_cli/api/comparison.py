"""Run a comparison, for `compare` in Python and at the command line."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ipod_cli.api import analyses
from ipod_cli.data.notes import inform
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit
from ipod_cli.evaluation.backtest import Book
from ipod_cli.evaluation.held_out import describe_validation
from ipod_cli.evaluation.methods import METHODS, select_methods
from ipod_cli.evaluation.scoring import Contest, score_methods
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.results.backtest import Backtest
from ipod_cli.results.comparison import Comparison
from ipod_cli.results.references import Reference, read_reference
from ipod_cli.results.result import Result
from ipod_cli.results.risk import Portfolios
from ipod_cli.results.store.summary import describe_run
from ipod_cli.runtime.workers import Workers


def check_comparison(options: CompareOptions, has_weights: bool) -> None:
    """What can be refused before the data is read."""
    select_methods(options.methods, options.walk_forward)
    if has_weights and not options.walk_forward:
        raise InputError("--weights backtests portfolios: give --walk-forward")
    if not has_weights and options.level != CompareOptions.level:
        raise InputError("--level belongs to --weights")


def run_comparison(
    prepared: Prepared,
    reading: InputOptions,
    options: CompareOptions,
    workers: Workers,
    truth: Reference | None = None,
    estimates: Sequence[Reference] = (),
    weights: Any = None,
) -> Comparison:
    """Compare methods on data that was prepared by `reading`, which each fold then does again."""
    known = None if truth is None else read_reference(truth, prepared.names)
    if known is not None and not known.positive_definite:
        raise InputError(f"--truth must be positive definite, and {truth} is not")
    outside = _outside_estimates(estimates, prepared.names)
    portfolios = None if weights is None else Portfolios.of(weights, prepared)
    book = Book(prepared.names, portfolios.weights, options.level) if portfolios else None
    with analyses.naming_errors(prepared):
        standings = score_methods(Contest(prepared, reading, options, outside, known, book), workers)
    scores, unscored, backtest = standings.scores, standings.unscored, None
    if portfolios and prepared.unprepared:
        rows = prepared.unprepared[0].at(standings.positions).rows
        backtest = Backtest(rows, portfolios.names, options.level, standings.forecasts)
    message = "left out of the folds whose training rows do not keep them"
    notes = [inform("constant_in_fold", message, unscored)] if unscored else []
    results = {
        score.method: analyses.name_fit(
            score.fit, prepared, describe_run([options, reading], {"fit": score.seconds or 0})
        )
        for score in scores
        if score.fit is not None and score.method in METHODS
    }
    return Comparison(
        scores=tuple(scores),
        data=replace(prepared, notes=(*prepared.notes, *notes)),
        validation=describe_validation(options),
        has_truth=known is not None,
        results=results,
        backtest=backtest,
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

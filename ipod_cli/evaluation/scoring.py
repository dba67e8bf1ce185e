"""Run methods on the same splits, and rank them."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.names import positions_of
from ipod_cli.data.preparation.learning import Prepared
from ipod_cli.errors import IpodError, VariableError
from ipod_cli.estimators.fit import Fit
from ipod_cli.estimators.sample.folds import Split
from ipod_cli.evaluation import losses
from ipod_cli.evaluation.backtest import Book, Record, optimism_of, renewal_interval
from ipod_cli.evaluation.held_out import (
    Fold,
    RowScores,
    make_fold,
    make_splits,
    mean_per_cell,
    score_rows,
)
from ipod_cli.evaluation.methods import GRAPH, METHODS, Renewal, select_methods, sharing
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers, blocks

type _Outcome = Record | str
"""A method's scores on held-out rows, or why it has none."""
_MAY_HAVE_SEEN = "may have seen these rows, so it has no held-out score: see --unseen"


@dataclass(frozen=True, kw_only=True)
class Score:
    """A figure is finite, or None where it does not apply or could not be had; `note` then says why."""

    method: str
    held_out_nll: float | None = None
    """Gaussian negative log-likelihood per held-out cell, of data standardised by the training rows."""
    held_out_se: float | None = None
    difference_se: float | None = None
    """The standard error of the difference from the least `held_out_nll`. Rows are paired, so it is small."""
    min_variance_risk: float | None = None
    """The standard deviation of the minimum-variance portfolio on held-out rows, in the data's units."""
    entropy_loss: float | None = None
    frobenius_loss: float | None = None
    spectral_loss: float | None = None
    false_positive_rate: float | None = None
    false_negative_rate: float | None = None
    f1: float | None = None
    k: int | None = None
    edges: int | None = None
    """None for a method that estimates no graph."""
    positive_definite: bool | None = None
    seconds: float | None = None
    """Of the fit to all rows."""
    note: str = ""
    min_variance_risk_se: float | None = None
    risk_difference_se: float | None = None
    """The standard error of the difference from the least `min_variance_risk`, with the rows paired."""
    bias: float | None = None
    """That portfolio's realised risk over its predicted one: the root mean square of return / forecast."""
    turnover: float | None = None
    """Walking forward, the mean of Σ|Δw| at each renewal of its weights."""
    fit: Fit | None = field(default=None, repr=False)
    """The estimate from all rows, which every figure but the held-out ones describes."""


TRUTH_FIGURES = (
    "entropy_loss",
    "frobenius_loss",
    "spectral_loss",
    "false_positive_rate",
    "false_negative_rate",
    "f1",
)
"""The fields of `Score` that need a known truth."""


@dataclass(frozen=True)
class Contest:
    """What every method is measured on."""

    data: Prepared
    reading: InputOptions
    options: CompareOptions
    outside: Mapping[str, Fit]
    """Estimates made elsewhere, by their labels."""
    truth: Fit | None
    book: Book | None = None


@dataclass(frozen=True)
class Standings:
    scores: list[Score]
    """Of each method and outside estimate, best first."""
    unscored: list[str]
    """The variables that some fold lacks."""
    positions: Indices
    forecasts: dict[str, Floats]
    """The held-out rows' places in the input, and each method's forecasts for the book in them."""


def score_methods(contest: Contest, workers: Workers) -> Standings:
    splits = make_splits(contest.data, contest.options)
    jobs = min(workers.jobs, len(splits))
    named = contest.options.methods or ["ipod-forecast"] * bool(contest.book)
    chosen = select_methods(named, contest.options.walk_forward)
    every = renewal_interval(splits, contest.options, bool(contest.book))
    refusals = {name: _refusal(name, contest, jobs) for name in chosen}
    methods = [name for name, reason in refusals.items() if not reason]
    with warnings.catch_warnings():
        # A rival's solver warns at the penalties that its own tuning then rejects.
        warnings.filterwarnings("ignore", module="sklearn|numpy|scipy")
        # NumPy's are raised in the caller's name. Where a NaN matters, the method's row says so.
        warnings.filterwarnings("ignore", category=RuntimeWarning)
        # The folds go first, so that the timed fits pay for no import or compilation.
        with workers.stage("folds"):
            folds = workers.distribute(_hold_out, splits, methods, every, contest, workers)
        scores = [_run(name, contest, workers) for name in methods]
    scores += [Score(method=name, note=reason) for name, reason in refusals.items() if reason]
    caveat = "" if contest.options.unseen else _MAY_HAVE_SEEN
    scores += [Score(method=label, fit=fit, note=caveat) for label, fit in contest.outside.items()]
    variables, positions, outcomes = zip(*folds, strict=True)
    held_out = {name: _pooled([outcome[name] for outcome in outcomes]) for name in outcomes[0]}
    scored = [
        record.rows
        for score in scores
        if score.fit and isinstance(record := held_out.get(score.method), Record)
    ]
    likeliest = min(scored, key=lambda rows: np.nan_to_num(rows.loss.sum(), nan=np.inf), default=None)
    safest = min(
        scored, key=lambda rows: np.nan_to_num(rows.portfolio @ rows.portfolio, nan=np.inf), default=None
    )
    with workers.stage("score"):
        scores = workers.map(_completed, scores, held_out, (likeliest, safest), contest.truth)
    always = set(contest.data.names).intersection(*variables)
    unscored = [name for name in contest.data.names if name not in always]
    forecasts = {
        name: record.forecasts
        for name, record in held_out.items()
        if isinstance(record, Record) and record.forecasts is not None
    }
    return Standings(sorted(scores, key=_rank), unscored, np.concatenate(positions), forecasts)


def _refusal(name: str, contest: Contest, jobs: int) -> str:
    try:
        named = not {name, "all"}.isdisjoint(contest.options.methods)
        METHODS[name].require_room(len(contest.data.names), named, jobs)
    except IpodError as error:
        return str(error)
    return ""


def _run(name: str, contest: Contest, workers: Workers) -> Score:
    start = time.perf_counter()
    try:
        with workers.stage(name):
            fit = METHODS[name].fit(contest.data.observations, contest.options, workers)
    except Exception as error:  # Whatever stops one method, the others still deserve their rows.
        return Score(method=name, note=_reason(error, contest.data.names))
    return Score(method=name, fit=replace(fit, method=name), seconds=time.perf_counter() - start)


def _hold_out(
    split: Split, methods: list[str], every: int | None, contest: Contest, workers: Workers
) -> tuple[list[str], Indices, dict[str, _Outcome]]:
    """One fold's variables, the positions of its held-out rows, and each method's outcome on it."""
    unseen = contest.outside if contest.options.unseen else {}
    fold = make_fold(split, contest.data, contest.reading, workers, contest.data.names if unseen else None)
    outcomes: dict[str, _Outcome] = {}
    for label, fit in unseen.items():
        if fit.positive_definite:
            outcomes[label] = _score_outside(fit, fold, contest.data)
    return fold.training.names, fold.rows.positions, outcomes | _walk(fold, methods, every, contest, workers)


def _walk(
    fold: Fold, methods: list[str], every: int | None, contest: Contest, workers: Workers
) -> dict[str, _Outcome]:
    """At each renewal, every method gets the same rows. Without renewals, one fit stands for the fold."""
    book, count = contest.book and contest.book.among(fold.training.names), len(fold.held)
    renewals: dict[str, Renewal] = {}
    records: dict[str, list[Record]] = {name: [] for name in methods}
    failures: dict[str, str] = {}
    for rows in blocks(count, every or count + 1) or [slice(0, 0)]:
        known = fold.known_before(rows.start, contest.options.window)
        with sharing(known):
            for name in (name for name in methods if name not in failures):
                try:
                    if not rows.start:
                        renewals[name] = METHODS[name].renewal(known, contest.options, workers)
                    records[name].append(Record.of(renewals[name](known), fold, rows, bool(every), book))
                except Exception as error:
                    failures[name] = _reason(error, fold.training.names)
    return {name: failures.get(name) or Record.join(records[name]) for name in methods}


def _score_outside(fit: Fit, fold: Fold, data: Prepared) -> Record:
    """`fit` has the variables and the units of `data`. Those that the fold lacks count as gaps."""
    assert data.preparation and fold.training.preparation
    theirs, ours = data.preparation.divisors(), fold.training.preparation.divisors()
    units = np.array([ours.get(name, 1) / theirs[name] for name in data.names])
    held, scale = np.full((len(fold.held), len(units)), np.nan), np.ones(len(units))
    columns = positions_of(fold.training.names, data.names)
    held[:, columns], scale[columns] = fold.held, fold.scale
    return Record(score_rows(fit.precision.scaled(units), held, scale, optimism_of(fit)))


def _pooled(folds: Sequence[_Outcome]) -> _Outcome:
    if failures := [fold for fold in folds if isinstance(fold, str)]:
        return f"in {len(failures)} of {len(folds)} folds: {failures[0]}"
    return Record.join([fold for fold in folds if not isinstance(fold, str)])


def _reason(error: Exception, names: Sequence[str]) -> str:
    if isinstance(error, VariableError):
        return f"column {names[error.index]!r} {error.problem}"
    return str(error) if isinstance(error, IpodError) else f"failed with {type(error).__name__}: {error}"


def _completed(
    score: Score, held_out: Mapping[str, _Outcome], best: tuple[RowScores, RowScores], truth: Fit | None
) -> Score:
    if (fit := score.fit) is None:
        return score
    method, p = METHODS.get(score.method), len(fit.mean)
    graph = GRAPH in method.traits if method else p == 2 or fit.residual_precision.nnz < p**2
    figures: dict[str, Any] = {"k": fit.k, "positive_definite": bool(fit.positive_definite)}
    if graph:
        figures["edges"] = int(losses.edge_pattern(fit.residual_precision).nnz)
    if truth is not None:
        figures |= _truth_figures(fit, truth, graph)
    notes, record = [score.note], held_out.get(score.method, "")
    if isinstance(record, str):
        notes.append(record)
    else:
        figures |= _held_out_figures(record.rows, *best) | {"turnover": record.turnover}
        if fit.positive_definite and np.isnan(record.rows.loss).any():
            notes.append("not positive definite in every fold")
    if not fit.positive_definite:
        notes.append("not positive definite")
    finite = {name: value for name, value in figures.items() if value is not None and np.isfinite(value)}
    return replace(score, note="; ".join(filter(None, notes)), **finite)


def _held_out_figures(rows: RowScores, likeliest: RowScores, safest: RowScores) -> dict[str, float]:
    mean, error = mean_per_cell(rows.loss / 2, rows.cells)
    risk, least, ones = (
        *(np.sqrt(np.mean(each.portfolio**2)) for each in (rows, safest)),
        np.ones(len(rows.loss)),
    )
    # Each row's pull on the root of a mean square.
    pulls, least_pulls = rows.portfolio**2 / (2 * risk), safest.portfolio**2 / (2 * least)
    squares = rows.portfolio**2 / rows.predicted
    return {
        "held_out_nll": mean + float(np.log(2 * np.pi)) / 2,
        "held_out_se": error,
        "difference_se": mean_per_cell((rows.loss - likeliest.loss) / 2, rows.cells)[1],
        "min_variance_risk": float(risk),
        "min_variance_risk_se": mean_per_cell(pulls, ones)[1],
        "risk_difference_se": mean_per_cell(pulls - least_pulls, ones)[1],
        "bias": float(np.sqrt(squares.mean())) if (rows.predicted > 0).all() else np.nan,
    }


def _truth_figures(fit: Fit, truth: Fit, graph: bool) -> dict[str, float]:
    figures = {
        "entropy_loss": losses.entropy_loss(fit.precision, truth.precision),
        "frobenius_loss": losses.frobenius_loss(fit.precision, truth.precision),
        "spectral_loss": losses.spectral_loss(fit.precision, truth.precision),
    }
    if graph:
        found = losses.recovery(fit.residual_precision, truth.residual_precision)
        figures |= {
            name: getattr(found, name) for name in ("false_positive_rate", "false_negative_rate", "f1")
        }
    return figures


def _rank(score: Score) -> list[float]:
    keys = score.entropy_loss, score.held_out_nll, score.frobenius_loss, score.min_variance_risk
    return [*(np.inf if key is None else key for key in keys), score.fit is None]

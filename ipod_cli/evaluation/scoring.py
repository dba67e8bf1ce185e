"""Run methods on the same splits, and rank them."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ipod_cli.errors import IpodError, VariableError
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation import losses
from ipod_cli.evaluation.held_out import RowScores, Split, mean_per_cell, score_rows
from ipod_cli.evaluation.methods import GRAPH, METHODS, select_methods
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.runtime.workers import Workers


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

    data: Observations
    names: Sequence[str]
    splits: Sequence[Split]
    options: CompareOptions
    truth: Fit | None = None


@dataclass
class _Entry:
    method: str
    graph: bool = True
    fit: Fit | None = None
    seconds: float | None = None
    held_out: RowScores | None = None
    notes: list[str] = field(default_factory=list)


def score_methods(contest: Contest, outside: Mapping[str, Fit], workers: Workers) -> list[Score]:
    """A score for each chosen method and each `outside` estimate, best first."""
    with warnings.catch_warnings():
        # A rival's solver warns at the penalties that its own tuning then rejects.
        warnings.filterwarnings("ignore", module="sklearn|numpy|scipy")
        entries = []
        for method in select_methods(contest.options.methods):
            with workers.stage(method):
                entries.append(_run(method, contest, workers))
    entries += [_admit(label, fit, contest) for label, fit in outside.items()]
    with workers.stage("score"):
        likely = [e.held_out for e in entries if e.held_out and np.isfinite(e.held_out.loss).all()]
        best = min(likely, key=lambda rows: rows.loss.sum(), default=None)
        return sorted(workers.map(_score, entries, best, contest.truth), key=_rank)


def _run(name: str, contest: Contest, workers: Workers) -> _Entry:
    method = METHODS[name]
    entry = _Entry(name, GRAPH in method.traits)
    try:
        named = not {name, "all"}.isdisjoint(contest.options.methods)
        method.require_room(contest.data.p, named, min(workers.jobs, len(contest.splits)))
        # The folds go first, so that the timed fit pays for no import or compilation.
        folds = workers.distribute(_hold_out, range(len(contest.splits)), name, contest, workers)
        start = time.perf_counter()
        fit = method.fit(contest.data, contest.options, workers)
    except Exception as error:  # Whatever stops one method, the others still deserve their rows.
        entry.notes.append(_reason(error, contest.names))
        return entry
    entry.fit, entry.seconds = replace(fit, method=name), time.perf_counter() - start
    if failures := [fold for fold in folds if isinstance(fold, str)]:
        entry.notes.append(f"in {len(failures)} of {len(folds)} folds: {failures[0]}")
    else:
        entry.held_out = RowScores.join([fold for fold in folds if not isinstance(fold, str)])
    return entry


def _hold_out(position: int, name: str, contest: Contest, workers: Workers) -> RowScores | str:
    """Learn everything from one split's training rows, and score its other rows; or say why not."""
    split = contest.splits[position]
    usable = split.usable
    try:
        fit = METHODS[name].fit(split.training(contest.data), contest.options, workers)
        rows, observed = split.held(contest.data)
        return score_rows(fit.precision, rows[:, usable], split.scale[usable], observed[:, usable])
    except Exception as error:
        return _reason(error, np.array(contest.names)[usable].tolist())


def _admit(label: str, fit: Fit, contest: Contest) -> _Entry:
    p = contest.data.p
    entry = _Entry(label, graph=p == 2 or fit.residual_precision.nnz < p**2, fit=fit)
    if not contest.options.unseen:
        entry.notes.append("may have seen these rows, so it has no held-out score: see --unseen")
    elif fit.positive_definite:
        held = [(split.held(contest.data), split.scale) for split in contest.splits]
        entry.held_out = RowScores.join([score_rows(fit.precision, x, s, seen) for (x, seen), s in held])
    return entry


def _reason(error: Exception, names: Sequence[str]) -> str:
    if isinstance(error, VariableError):
        return f"column {names[error.index]!r} {error.problem}"
    return str(error) if isinstance(error, IpodError) else f"failed with {type(error).__name__}: {error}"


def _score(entry: _Entry, best: RowScores | None, truth: Fit | None) -> Score:
    fit, held_out, notes = entry.fit, entry.held_out, list(entry.notes)
    figures: dict[str, Any] = {"seconds": entry.seconds}
    if fit is not None:
        figures |= {"k": fit.k, "positive_definite": bool(fit.positive_definite)}
        if entry.graph:
            figures["edges"] = int(losses.edge_pattern(fit.residual_precision).nnz)
        if truth is not None:
            figures |= _truth_figures(fit, truth, entry.graph)
        if not fit.positive_definite:
            notes.append("not positive definite")
        elif held_out is not None and np.isnan(held_out.loss).any():
            notes.append("not positive definite in every fold")
    if held_out is not None:
        figures |= _held_out_figures(held_out, best or held_out)
    finite = {name: value for name, value in figures.items() if value is not None and np.isfinite(value)}
    return Score(method=entry.method, note="; ".join(notes), fit=fit, **finite)


def _held_out_figures(rows: RowScores, best: RowScores) -> dict[str, float]:
    mean, error = mean_per_cell(rows.loss / 2, rows.cells)
    return {
        "held_out_nll": mean + float(np.log(2 * np.pi)) / 2,
        "held_out_se": error,
        "difference_se": mean_per_cell((rows.loss - best.loss) / 2, rows.cells)[1],
        "min_variance_risk": float(np.sqrt(np.mean(rows.portfolio**2))),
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

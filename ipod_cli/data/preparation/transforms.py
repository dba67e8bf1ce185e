"""The transforms of --transform. Each keeps the gaps where they are.

A transform takes logarithms, or differences, or adjusts the values by parameters that it has learnt; or it
does the first and then one of the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.preparation.statistics import by_columns, centre_and_spread, mean, variance
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.runtime.workers import Workers, blocks

DIFFERENCING = frozenset({"diff", "log-return"})
ROBUST_DEVIATIONS = 6
_FEW_PARTS = 20


@dataclass(frozen=True, eq=False)
class Step:
    transform: str
    parameters: Floats
    """A column for each variable. It has no rows if the transform learns nothing."""


def learn_transforms(
    table: Table, transforms: Sequence[str], training: Indices | None, workers: Workers
) -> tuple[Table, list[Step]]:
    """Learn from the rows at the positions `training`. All are transformed, so that neighbours stay so."""
    steps = []
    for name in transforms:
        table, parameters = _logged(table, name), np.empty((0, len(table.names)))
        if name in _LEARNERS:
            parameters = by_columns(_LEARNERS[name], table.at(training).values, workers)
        steps.append(Step(name, parameters))
        table = _adjusted(table, steps[-1], workers)
    return table, steps


def apply_transforms(table: Table, steps: Sequence[Step], workers: Workers) -> Table:
    for step in steps:
        table = _adjusted(_logged(table, step.transform), step, workers)
    return table


def divisors(steps: Sequence[Step], p: int) -> Floats:
    """What each column is divided by to give it unit norm, which --top must undo."""
    norms = [step.parameters[0] for step in steps if step.transform == "log-entropy"]
    return np.prod([np.ones(p), *norms], axis=0)


def _logged(table: Table, name: str) -> Table:
    values = table.values
    match name:
        case "log":
            outside, need = values <= 0, "values above zero: log1p allows zeros"
        case "log-return":
            outside, need = values <= 0, "prices above zero: give --na-value if it marks a gap, or use diff"
        case "log1p":
            outside, need = values <= -1, "values above -1"
        case "log-entropy" | "clr":
            outside, need = values < 0, "counts"
        case _:
            return table
    if outside.any():
        raise InputError(f"{table.first_cell(outside)}, but --transform {name} needs {need}")
    logarithm = np.log1p if name in ("log1p", "log-entropy") else np.log
    return replace(table, values=logarithm(values + 0.5 if name == "clr" else values))


def _adjusted(table: Table, step: Step, workers: Workers) -> Table:
    match step.transform:
        case "diff" | "log-return":
            return _differenced(table)
        case "clr":
            return _rows_centred(table, step.parameters[0])
        case "winsorize":
            return _clipped(table, *step.parameters)
        case "log-entropy":
            return replace(table, values=table.values / step.parameters)
        case "rank":
            parts = blocks(len(table.names), -(-len(table.names) // (8 * workers.jobs)))
            ranked = workers.map(lambda part: _ranked(table.values[:, part], step.parameters[:, part]), parts)
            return replace(table, values=np.hstack(ranked))
    return table


def _differenced(table: Table) -> Table:
    if (dates := table.rows.dates) is not None and (repeats := np.flatnonzero(dates[1:] == dates[:-1])).size:
        message = "differences are taken between rows of the same date; --long or --group-by may be needed"
        table = table.noted(warn("repeated_dates", message, table.rows.describe(repeats + 1)))
    if len(table.values) < 2:
        raise InputError("there are too few rows to take differences")
    return replace(table.take_rows(slice(1, None)), values=np.diff(table.values, axis=0))


def _rows_centred(table: Table, means: Floats) -> Table:
    if (p := len(table.names)) < _FEW_PARTS:
        message = f"clr makes each row sum to zero, which by itself links as few as {p} variables: try log1p"
        table = table.noted(warn("few_parts", message))
    # Centring the columns first keeps a gap in a large or small column from shifting its whole row.
    return replace(table, values=table.values - mean((table.values - means).T)[:, None] - means.mean())


def _clipped(table: Table, low: Floats, high: Floats) -> Table:
    counts = np.count_nonzero((table.values < low) | (table.values > high), axis=0)
    if not counts.any():
        return table
    message = f"winsorize clipped {counted(int(counts.sum()), 'cell')}"
    note = inform("winsorized", message, table.names_of(counts > 0))
    return replace(table, values=table.values.clip(low, high)).noted(note)


def _ranked(values: Floats, ranking: Floats) -> Floats:
    return ranking[0] + ranking[1] * _normal_scores(values, ranking[2:])


def _normal_scores(values: Floats, ordered: Floats) -> Floats:
    """Φ⁻¹(rank / (n + 1)) among the `ordered` values. Ties share their mean rank; a new value is between."""
    from scipy.special import ndtri

    ranks = np.empty(values.shape, order="F")
    for j, order in enumerate(values.T.argsort()):  # Sorted keys are found several times faster.
        known, keys = ordered[:, j], values[order, j]
        ranks[order, j] = known.searchsorted(keys) + known.searchsorted(keys, "right")
    ranks = np.where(np.isnan(values), np.nan, (ranks + 1) / 2)
    return ndtri(ranks / (np.count_nonzero(~np.isnan(ordered), axis=0) + 1))


def _limits(values: Floats) -> Floats:
    centre, spread = centre_and_spread(values)
    return np.stack([centre - ROBUST_DEVIATIONS * spread, centre + ROBUST_DEVIATIONS * spread])


def _ranking(values: Floats) -> Floats:
    """The shift and stretch that give the scores the winsorized mean and spread; then the sorted values."""
    ordered = np.sort(values, axis=0)
    scores = _normal_scores(ordered, ordered)
    tamed, spread = values.clip(*_limits(values)), np.sqrt(variance(scores))
    stretches = np.sqrt(variance(tamed)) / np.where(spread > 0, spread, 1)
    return np.vstack([mean(tamed) - stretches * mean(scores), stretches, ordered])


def _norms(values: Floats) -> Floats:
    norms = np.sqrt(np.nansum(values**2, axis=0, keepdims=True))
    return np.where(norms > 0, norms, 1)


_LEARNERS: dict[str, Callable[[Floats], Floats]] = {
    "winsorize": _limits,
    "rank": _ranking,
    "log-entropy": _norms,
    "clr": lambda logs: mean(logs)[None],
}

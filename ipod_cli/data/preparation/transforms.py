"""The transforms of --transform. Each keeps the gaps where they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.notes import counted, inform, warn
from ipod_cli.data.preparation.statistics import by_columns, centre_and_spread, mean, variance
from ipod_cli.data.table.labelled import Table
from ipod_cli.errors import InputError
from ipod_cli.runtime.workers import Workers

DIFFERENCING = frozenset({"diff", "log-return"})
ROBUST_DEVIATIONS = 6
_FEW_PARTS = 20


def apply_transforms(table: Table, names: Sequence[str], workers: Workers) -> tuple[Table, Floats]:
    """Also returns what each column was divided by to give it unit norm, which --top must undo."""
    norms = np.ones(len(table.names))
    for name in names:
        table = _TRANSFORMS[name](table, workers)
        if name == "log-entropy":
            lengths = np.sqrt(np.nansum(table.values**2, axis=0))
            lengths[lengths == 0] = 1
            table, norms = replace(table, values=table.values / lengths), norms * lengths
    return table, norms


def _require(table: Table, least: float, strictly: bool, need: str) -> None:
    if (outside := table.values <= least if strictly else table.values < least).any():
        raise InputError(f"{table.first_cell(outside)}, but {need}")


def _log(table: Table, _: Workers) -> Table:
    _require(table, 0, True, "--transform log needs values above zero: log1p allows zeros")
    return replace(table, values=np.log(table.values))


def _log1p(table: Table, _: Workers) -> Table:
    _require(table, -1, True, "--transform log1p needs values above -1")
    return replace(table, values=np.log1p(table.values))


def _log_counts(table: Table, workers: Workers) -> Table:
    _require(table, 0, False, "--transform log-entropy needs counts")
    return _log1p(table, workers)


def _diff(table: Table, _: Workers) -> Table:
    if (dates := table.rows.dates) is not None and (repeats := np.flatnonzero(dates[1:] == dates[:-1])).size:
        message = "differences are taken between rows of the same date; --long or --group-by may be needed"
        table = table.noted(warn("repeated_dates", message, table.rows.describe(repeats + 1)))
    if len(table.values) < 2:
        raise InputError("there are too few rows to take differences")
    return replace(table.take_rows(slice(1, None)), values=np.diff(table.values, axis=0))


def _log_return(table: Table, workers: Workers) -> Table:
    remedy = "give --na-value if it marks a gap, or use diff"
    _require(table, 0, True, f"--transform log-return needs prices above zero: {remedy}")
    return _diff(_log(table, workers), workers)


def _clr(table: Table, _: Workers) -> Table:
    """log(x + ½) less its mean over the row."""
    _require(table, 0, False, "--transform clr needs counts")
    logs = np.log(table.values + 0.5)
    if (p := len(table.names)) < _FEW_PARTS:
        message = f"clr makes each row sum to zero, which by itself links as few as {p} variables: try log1p"
        table = table.noted(warn("few_parts", message))
    # Centring the columns first keeps a gap in a large or small column from shifting its whole row.
    return replace(table, values=logs - mean((logs - mean(logs)).T)[:, None] - mean(logs).mean())


def _winsorize(table: Table, workers: Workers) -> Table:
    clipped = by_columns(winsorized, table.values, workers)
    counts = np.count_nonzero((clipped < table.values) | (clipped > table.values), axis=0)
    if not counts.any():
        return table
    message = f"winsorize clipped {counted(int(counts.sum()), 'cell')}"
    return replace(table, values=clipped).noted(inform("winsorized", message, table.names_of(counts > 0)))


def winsorized(values: Floats) -> Floats:
    centre, spread = centre_and_spread(values)
    return values.clip(centre - ROBUST_DEVIATIONS * spread, centre + ROBUST_DEVIATIONS * spread)


def _rank(table: Table, workers: Workers) -> Table:
    return replace(table, values=by_columns(_normal_scores, table.values, workers))


def _normal_scores(values: Floats) -> Floats:
    """Φ⁻¹(rank / (n + 1)), ties sharing their mean rank, with the winsorized column's mean and spread."""
    import pandas as pd  # Its ranks allow gaps, and scipy.stats takes several times as long to import.
    from scipy.special import ndtri

    ranks = pd.DataFrame(values).rank().to_numpy()
    scores = ndtri(ranks / (np.count_nonzero(~np.isnan(values), axis=0) + 1))
    tamed, spread = winsorized(values), np.sqrt(variance(scores))
    return mean(tamed) + (scores - mean(scores)) * np.sqrt(variance(tamed)) / np.where(spread > 0, spread, 1)


_TRANSFORMS: dict[str, Callable[[Table, Workers], Table]] = {
    "none": lambda table, _: table,
    "log": _log,
    "log1p": _log1p,
    "diff": _diff,
    "log-return": _log_return,
    "winsorize": _winsorize,
    "rank": _rank,
    "log-entropy": _log_counts,
    "clr": _clr,
}

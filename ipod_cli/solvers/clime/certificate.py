"""Prove that a solution found on a few variables solves the full LP.

b is optimal if ‖Cb − e‖∞ ≤ λ, and some w has ‖Cw‖∞ ≤ 1 and wⱼ − λ‖w‖₁ = ‖b‖₁. Outside its set, screening
proves both bounds slack or names the suspects. On its set, everything is computed in double precision.
"""

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.screening import large_entries, large_entries_for_all
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

TOLERANCE = 1e-7


def with_suspects(covariance: Covariance, sets: Sets, primal: Floats, dual: Floats, lambdas: Floats) -> Sets:
    """Add to each set the rows and variables that may break its certificate. Unchanged means none do."""
    count = 2 * int(sets.sizes.max()) + 16  # More than a set holds, so a full answer always brings news.
    return sets | large_entries(covariance, sets, _checks(primal, dual, lambdas), count)


def all_with_suspects(
    covariance: Covariance, sets: Sets, primal: Floats, dual: Floats, lambdas: Floats, workers: Workers
) -> Sets:
    """The same for all columns at once, where S is not held."""
    return sets | large_entries_for_all(covariance, sets, _checks(primal, dual, lambdas), workers)


def _checks(primal: Floats, dual: Floats, lambdas: Floats) -> list[tuple[Floats, Floats]]:
    return [(primal, lambdas), (dual, np.ones(len(lambdas)))]


def errors_within(sets: Sets, submatrices: Floats, primal: Floats, dual: Floats, lambdas: Floats) -> Floats:
    """A row for each set: the worst violation on it, and the duality gap relative to max(‖b‖₁, 1)."""
    widths = sets.spread(sets.sizes)
    starts = widths.cumsum() - widths
    partners = np.arange(len(submatrices)) - np.repeat(starts - sets.spread(sets.bounds[:-1]), widths)
    fitted, dual_activity = (np.add.reduceat(submatrices * x[partners], starts) for x in (primal, dual))
    excess = np.maximum(abs(fitted - sets.is_owner) - sets.spread(lambdas), abs(dual_activity) - 1)
    objective = sets.reduce(np.add, abs(primal))
    gap = objective - dual[sets.is_owner] + lambdas * sets.reduce(np.add, abs(dual))
    return np.column_stack([sets.reduce(np.maximum, excess).clip(0), abs(gap) / objective.clip(1)])

"""Solve every column of CLIME exactly, while looking at few variables for each.

The path on a working set names the variables and rows that matter. HiGHS solves the LP on those. Whatever
may break the certificate on the full problem joins the working set, and the column goes round again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.errors import IpodError, VariableError
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.screening import large_entries, tasks
from ipod_cli.linalg.sets import Sets, join
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime import Certificate
from ipod_cli.solvers.clime.certificate import TOLERANCE, all_with_suspects, errors_within, with_suspects
from ipod_cli.solvers.clime.highs import least_lambda, solve_lps
from ipod_cli.solvers.clime.path import Paths, Start, trace_paths

_OFF_THE_VERTEX = 1e-3
"""Where a path stopped, the next row is exactly tight. A slightly larger λ leaves it provably slack."""
_MANY_COLUMNS = 4000
"""From here, screening all columns at once saves more than it takes to set up."""
_ILL_SCALED = (
    "has an LP too ill-conditioned to certify: raise --lambda, or drop --no-standardize if it is given"
)


@dataclass(frozen=True)
class Columns:
    """Each column's solution b and dual w, on a set that holds their nonzeros."""

    sets: Sets
    primal: Floats
    dual: Floats
    lambdas: Floats
    certificate: Certificate | None = None

    @property
    def support(self) -> Sets:
        """The nonzeros of each solution and of its dual."""
        return self.sets.where((self.primal != 0) | (self.dual != 0))

    def on(self, sets: Sets) -> Start:
        """All columns' solutions, as those on some larger sets."""
        places = self.sets.find(sets.owners, sets.members)
        return (
            self.primal[places] * (places >= 0),
            self.dual[places] * (places >= 0),
            self.lambdas[sets.columns],
        )

    def symmetric(self) -> csr_array:
        """The CLIME estimate: of entries (i, j) and (j, i), the one of smaller magnitude."""
        matrix = self.sets.to_sparse(self.primal)
        own, mirrored = self.primal, matrix[self.sets.members, self.sets.owners]
        # Equal magnitudes may differ in sign, and their mean favours neither column.
        tied = abs(own) == abs(mirrored)
        smaller = np.where(tied, (own + mirrored) / 2, np.where(abs(own) < abs(mirrored), own, mirrored))
        matrix = self.sets.to_sparse(smaller)
        matrix.eliminate_zeros()
        return matrix.sorted_indices()


def solve_columns(
    covariance: Covariance,
    working: Sets,
    lambdas: Floats,
    workers: Workers,
    most_support: Indices | None = None,
    start: Columns | None = None,
    visited: Sets | None = None,
) -> Columns:
    """HiGHS's certified solution of column j at lambdas[j]. Raises VariableError if one is infeasible.

    Given `most_support`, a column whose path would outgrow it, or end, is solved there, at a larger λ.
    The paths go on from `start`: solutions at a λ no smaller, whose sets lie within the `working` ones.
    Where they have been traced before, the variables that they `visited` are all that they need at first.
    """
    goal = _Goal(covariance, lambdas, most_support, start)
    if covariance.products is not None or covariance.p < _MANY_COLUMNS or covariance.first_regressor:
        pieces = workers.distribute(_screened_first_try, tasks(visited or working), goal)
    else:
        tried, errors = zip(*workers.distribute(_first_try, tasks(visited or working), goal), strict=True)
        first = _merge(list(tried))
        grown = all_with_suspects(covariance, first.sets, first.primal, first.dual, first.lambdas, workers)
        pieces = [_certified(first, np.vstack(errors), grown)]
    solved, left = zip(*pieces, strict=True)
    again = join(left)
    again |= working[np.isin(working.columns, again.columns)]
    return _merge([*solved, *workers.distribute(_solve_again, tasks(again), goal)])


def trace_columns(
    covariance: Covariance, working: Sets, lambdas: Floats, workers: Workers, start: Columns | None = None
) -> Columns | None:
    """The same solutions from the paths alone, for tuning. None if a path ends before its λ."""
    try:
        return _merge(
            workers.distribute(_trace_task, tasks(working), _Goal(covariance, lambdas, None, start))
        )
    except _PathEndedError:
        return None


def trace_within(covariance: Covariance, working: Sets, lambdas: Floats, workers: Workers) -> Columns:
    """Approximate solutions: each path stays in its working set, and may end before its λ."""
    return _merge(workers.distribute(_trace_within_task, tasks(working), _Goal(covariance, lambdas)))


class _PathEndedError(IpodError):
    pass


@dataclass(frozen=True)
class _Goal:
    covariance: Covariance
    lambdas: Floats
    most_support: Indices | None = None
    start: Columns | None = None

    def trace(self, sets: Sets) -> Paths:
        support = sets.sizes if self.most_support is None else self.most_support[sets.columns]
        start = self.start.on(sets) if self.start else None
        return trace_paths(
            sets, self.covariance.submatrices(sets), self.lambdas[sets.columns], support, start
        )

    def missed(self, sets: Sets, paths: Paths) -> Mask:
        """The paths that ended before a λ that cannot be raised."""
        return (paths.reached > self.lambdas[sets.columns] + 1e-9) & (self.most_support is None)

    def lambdas_to_solve(self, sets: Sets, paths: Paths) -> Floats:
        asked = self.lambdas[sets.columns]
        if self.most_support is None:
            return asked
        return np.where(paths.reached > asked + 1e-9, paths.reached * (1 + _OFF_THE_VERTEX), asked)


def _trace_within_task(working: Sets, goal: _Goal) -> Columns:
    paths = goal.trace(working)
    return Columns(working, paths.primal, paths.dual, paths.reached)


def _trace_task(working: Sets, goal: _Goal) -> Columns:
    pieces = []
    for sets, paths in _settled_paths(working, goal):
        if goal.missed(sets, paths).any():
            raise _PathEndedError
        pieces.append(Columns(sets, paths.primal, paths.dual, paths.reached))
    return _merge(pieces)


def _screened_first_try(working: Sets, goal: _Goal) -> tuple[Columns, Sets]:
    return _screened(goal.covariance, *_first_try(working, goal))


def _first_try(working: Sets, goal: _Goal) -> tuple[Columns, Floats]:
    """Most columns are right on their first working set, and for those one screening is enough."""
    paths = goal.trace(working)
    basis = working.where(paths.basic(working))
    return _solve(
        goal.covariance, basis, goal.lambdas_to_solve(working, paths), paths.reached, paths.solution(working)
    )


def _solve_again(working: Sets, goal: _Goal) -> Columns:
    pieces = []
    for sets, paths in _settled_paths(working, goal):
        again, lambdas = sets.where(paths.basic(sets)), goal.lambdas_to_solve(sets, paths)
        while len(again):  # This loop alone would solve any column, so a broken path costs only time.
            left = np.isin(sets.columns, again.columns)
            tried = _solve(goal.covariance, again, lambdas[left], paths.reached[left])
            solved, again = _screened(goal.covariance, *tried)
            pieces.append(solved)
    return _merge(pieces)


def _settled_paths(working: Sets, goal: _Goal) -> Iterator[tuple[Sets, Paths]]:
    """Grow the working sets until no outside variable could change their paths' ends.

    Depth first and in bounded batches, so that memory stays low and an infeasible λ is found early.
    """
    pending = tasks(working)[::-1]
    while pending:
        sets = pending.pop()
        paths = goal.trace(sets)
        basis = sets.where(paths.basic(sets))
        grown = sets | with_suspects(goal.covariance, basis, *paths.solution(sets), paths.reached)
        settled = (grown.sizes == sets.sizes) | goal.missed(sets, paths)
        if settled.any():
            yield sets[settled], paths.of(sets, settled)
        pending += tasks(grown[~settled])[::-1]


def _solve(
    covariance: Covariance,
    sets: Sets,
    lambdas: Floats,
    reached: Floats,
    guess: tuple[Floats, Floats] | None = None,
) -> tuple[Columns, Floats]:
    """The LPs' solutions on these sets, with their errors there."""
    submatrices = covariance.submatrices(sets)
    primal, dual = solve_lps(sets, submatrices, lambdas, guess)
    unsolved = np.flatnonzero(np.isnan(primal[sets.is_owner]))
    if len(unsolved):
        # C is positive semidefinite, so an LP infeasible on a principal submatrix is infeasible in full.
        worst = unsolved[reached[unsolved].argmax()]
        raise _infeasibility(covariance, sets[worst : worst + 1], lambdas[worst])
    return Columns(sets, primal, dual, lambdas), errors_within(sets, submatrices, primal, dual, lambdas)


def _screened(covariance: Covariance, tried: Columns, errors: Floats) -> tuple[Columns, Sets]:
    return _certified(
        tried, errors, with_suspects(covariance, tried.sets, tried.primal, tried.dual, tried.lambdas)
    )


def _certified(tried: Columns, errors: Floats, grown: Sets) -> tuple[Columns, Sets]:
    """The columns whose sets have not grown, and the larger sets of the others."""
    sets = tried.sets
    settled = grown.sizes == sets.sizes
    errors = errors * settled[:, None]
    if errors.max() > TOLERANCE:
        raise VariableError(int(sets.columns[errors.max(axis=1).argmax()]), _ILL_SCALED)
    entries, certificate = sets.spread(settled), Certificate(*errors.max(axis=0).tolist())
    solved = Columns(
        sets[settled], tried.primal[entries], tried.dual[entries], tried.lambdas[settled], certificate
    )
    return solved, grown[~settled]


def _infeasibility(covariance: Covariance, single: Sets, lam: float) -> VariableError:
    """The error for one column, with the least λ that it admits."""
    column = int(single.columns[0])
    while floor := least_lambda(covariance.submatrices(single).reshape(len(single.keys), -1)):
        least, primal = floor
        count = len(primal) + max(16, len(primal) // 4)
        grown = single | large_entries(covariance, single, [(primal, np.array([least]))], count)
        if len(grown.keys) > len(single.keys):
            single = grown
        elif least > lam:
            admitted = np.ceil(least * 1e4 - 1e-6) / 1e4
            return VariableError(
                column, f"cannot meet --lambda {lam:g}: the least λ it admits is {admitted:g}"
            )
        else:
            break
    return VariableError(column, _ILL_SCALED)


def _merge(pieces: list[Columns]) -> Columns:
    sets = join([piece.sets for piece in pieces])
    order = np.argsort(sets.keys, kind="stable")
    primal = np.concatenate([piece.primal for piece in pieces])[order]
    dual = np.concatenate([piece.dual for piece in pieces])[order]
    lambdas = np.concatenate([piece.lambdas for piece in pieces])[np.argsort(sets.columns)]
    errors = [(c.violation, c.duality_gap) for piece in pieces if (c := piece.certificate)]
    certificate = Certificate(*np.max(errors, axis=0).tolist()) if errors else None
    return Columns(Sets(sets.p, sets.keys[order]), primal, dual, lambdas, certificate)

"""The column LPs, as HiGHS sees them. No other module knows highspy."""

import threading

import highspy
import numpy as np
from scipy.sparse import csc_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import IpodError
from ipod_cli.linalg.sets import Sets

_OPTIONS: dict[str, bool | int | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "threads": 1,  # Or each of our threads would get a pool of its own.
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # Smaller coefficients are dropped. This is the least it accepts.
}
_LPS_PER_CALL, _CELLS_PER_CALL = 256, 4096
"""A call costs as much as ten small LPs, so neighbours share one as the blocks of a diagonal."""

_thread = threading.local()


def solve_lps(
    sets: Sets, submatrices: Floats, lambdas: Floats, guess: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats]:
    """Minimise ‖b‖₁ subject to ‖Cb − e‖∞ ≤ λ on each set. Returns b and the duals w, NaN where unsolved.

    The simplex method starts from the basis of a `guess` at b and w.
    """
    primal, dual = np.full((2, len(sets.keys)), np.nan)
    sizes, offsets = sets.sizes, np.append(0, (sets.sizes**2).cumsum())
    pending = sets.batches(_LPS_PER_CALL, _CELLS_PER_CALL)
    while pending:
        batch = pending.pop()
        cells = submatrices[offsets[batch.start] : offsets[batch.stop]]
        entries = slice(sets.bounds[batch.start], sets.bounds[batch.stop])
        solution = _solve_side_by_side(
            sizes[batch], cells, lambdas[batch], guess and _basis(guess[0][entries], guess[1][entries])
        )
        if solution is None and guess:
            solution = _solve_side_by_side(sizes[batch], cells, lambdas[batch], None)
        if solution is not None:
            primal[entries], dual[entries] = solution
        elif batch.stop - batch.start > 1:
            pending += [slice(s, s + 1) for s in range(batch.start, batch.stop)]
    return primal, dual


def least_lambda(submatrix: Floats) -> tuple[float, Floats] | None:
    """The least ‖Cb − e‖∞, with its b; None if HiGHS fails."""
    m = len(submatrix)
    unit, ones, infinite = np.eye(m)[0], np.ones((m, 1)), np.full(m, np.inf)
    matrix = csc_array(np.block([[submatrix, -ones], [submatrix, ones]]))
    rows = np.append(-infinite, unit), np.append(unit, infinite)
    solution = _solve(np.eye(m + 1)[m], -np.inf, matrix.indptr, matrix.indices, matrix.data, *rows)
    return None if solution is None else (float(solution[0][m]), solution[0][:m])


def _basis(primal: Floats, dual: Floats) -> highspy.HighsBasis:
    """A row with a positive dual is at its lower bound. HiGHS completes a basis that a tie leaves short."""
    basis, status = highspy.HighsBasis(), highspy.HighsBasisStatus
    by_sign = np.array([status.kBasic, status.kLower, status.kUpper], object)
    basis.col_status = by_sign[np.append(primal <= 0, primal >= 0).astype(int)].tolist()
    basis.row_status = by_sign[np.sign(dual).astype(int)].tolist()
    basis.alien = bool(np.count_nonzero(primal) != np.count_nonzero(dual))
    return basis


def _solve_side_by_side(
    sizes: Indices, cells: Floats, lambdas: Floats, basis: highspy.HighsBasis | None
) -> tuple[Floats, Floats] | None:
    firsts, heights = sizes.cumsum() - sizes, np.repeat(sizes, sizes)
    starts = heights.cumsum() - heights
    rows = np.arange(len(cells)) - np.repeat(starts - np.repeat(firsts, sizes), heights)
    unit, slack = np.zeros(len(heights)), np.repeat(lambdas, sizes)
    unit[firsts] = 1
    # b = b⁺ − b⁻, so the matrix is [C, −C].
    matrix = np.append(starts, starts + len(cells)), np.tile(rows, 2), np.append(cells, -cells)
    solution = _solve(np.ones(2 * len(unit)), 0.0, *matrix, unit - slack, unit + slack, basis)
    if solution is None:
        return None
    positive, negative = solution[0].reshape(2, -1)
    return positive - negative, solution[1]


def _solve(
    cost: Floats,
    lower: float,
    starts: Indices,
    rows: Indices,
    values: Floats,
    low: Floats,
    high: Floats,
    basis: highspy.HighsBasis | None = None,
) -> tuple[Floats, Floats] | None:
    """Minimise cost′x subject to x ≥ lower and low ≤ Ax ≤ high, with A by columns. Returns x and duals."""
    highs, width = _instance(), len(cost)
    form = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0
    bounds = np.full(width, lower), np.full(width, np.inf), low, high
    matrix = starts[:width].astype(np.int32), rows.astype(np.int32), values
    continuous = np.zeros(width, np.int32)
    status = highs.passModel(width, len(low), len(values), *form, cost, *bounds, *matrix, continuous)
    if basis is not None:
        highs.setBasis(basis)
    if highspy.HighsStatus.kError in (status, _run(highs)):
        return None
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = highs.getSolution()
    return np.array(solution.col_value), np.array(solution.row_dual)


def _run(highs: highspy.Highs) -> highspy.HighsStatus:
    """A thread keeps the pool of its first run, and refuses any other size. The caller may use HiGHS too."""
    highspy.Highs.resetGlobalScheduler(True)
    try:
        return highs.run()
    finally:
        highspy.Highs.resetGlobalScheduler(True)


def _instance() -> highspy.Highs:
    if not hasattr(_thread, "highs"):
        highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
                raise IpodError(f"HiGHS refused the option {name} = {value}")
        _thread.highs = highs
    return _thread.highs

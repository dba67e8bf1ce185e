"""CLIME with one λ for all columns, and the search for that λ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.errors import InputError
from ipod_cli.estimators.edges.selection import Neighbourhood, Selection
from ipod_cli.estimators.search import PARTNERS
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime.columns import Columns, solve_columns, trace_columns, trace_within

_FIRST, _SMALL, _LEAST = 0.9, 0.01, 1e-5
"""Below a small λ the estimate is all but the inverse, and changes little."""
_FEW_VARIABLES = 128
"""Up to this many, a whole path on all the variables is cheap."""
_PATIENCE = 2


@dataclass(frozen=True)
class CommonLambda:
    lam: float
    standardize: bool
    traced_so_far: dict[Covariance, dict[float, Columns]] | None = None
    """While tuning: the solutions at each λ so far, from which the paths go on."""

    def solve(
        self, covariance: Covariance, workers: Workers, working: Sets | None = None
    ) -> tuple[csr_array, Columns]:
        """The CLIME estimate of Ωε from HiGHS's certified columns."""
        scaled, start = self._scaled(covariance), self._start(covariance)
        working = start.sets if start else working or _first_working_sets(scaled, workers)
        columns = solve_columns(scaled, working, np.full(scaled.p, self.lam), workers, start=start)
        return scale_symmetric(columns.symmetric(), scaled.scale), columns

    def traced(self, covariance: Covariance, n: int, workers: Workers) -> csr_array | None:
        """The same estimate from the paths alone. None if λ is infeasible."""
        scaled, start = self._scaled(covariance), self._start(covariance)
        working = start.sets if start else _first_working_sets(scaled, workers)
        if (columns := trace_columns(scaled, working, np.full(scaled.p, self.lam), workers, start)) is None:
            return None
        if self.traced_so_far is not None:
            self.traced_so_far.setdefault(covariance, {})[self.lam] = columns
        return scale_symmetric(columns.symmetric(), scaled.scale)

    def _start(self, covariance: Covariance) -> Columns | None:
        known = (self.traced_so_far or {}).get(covariance, {})
        return known.get(min((lam for lam in known if lam >= self.lam), default=np.inf))

    def refitted(self, covariance: Covariance, n: int, workers: Workers) -> csr_array | None:
        """The likeliest Ωε on that estimate's graph."""
        if (estimate := self.traced(covariance, n, workers)) is None:
            return None
        return Refit(_graph(estimate), n).by_likelihood(covariance, min(n // 20, 30), workers)[0]

    def __call__(
        self, covariance: Covariance, n: int, neighbourhood: Neighbourhood, final: bool, workers: Workers
    ) -> Selection:
        """As a selector: the edges are the estimate's nonzeros."""
        lambdas = np.full(covariance.p, self.lam)
        if final:
            estimate, columns = self.solve(covariance, workers, neighbourhood.working)
            return Selection(_graph(estimate), lambdas, columns.certificate)
        return Selection(
            _graph(
                trace_within(self._scaled(covariance), neighbourhood.working, lambdas, workers).symmetric()
            )
        )

    def _scaled(self, covariance: Covariance) -> Covariance:
        return covariance.correlation() if self.standardize else covariance


def bic(covariance: Covariance, residual: csr_array | None, n: int) -> float | None:
    """tr(CΩε) − log det Ωε + edges · ln(n)/n. An indefinite estimate loses."""
    if residual is None:
        return None
    if not (precision := Precision.from_matrix(residual)).is_positive_definite():
        return np.inf
    return (
        covariance.trace(residual) - precision.log_det() + (residual.nnz - covariance.p) / 2 * np.log(n) / n
    )


def best_lambda(loss: Callable[[float], float | None], p: int, refitted: bool) -> float:
    """Walk down until λ is infeasible (a loss of None), then close in on the best.

    With many variables the walk also ends once the loss stays above its best: small λ overfit, and their
    paths are by far the longest. With few it goes on in longer steps, for the loss can have two valleys.
    That of `refitted` graphs is smooth, with a flat floor, so a coarser search is enough.
    """
    losses: dict[float, float] = {}
    step, patience = (0.5, np.inf) if p <= _FEW_VARIABLES else (0.8, _PATIENCE)
    lam, worse = _FIRST, 0
    while lam > _LEAST and worse < patience and (value := loss(lam)) is not None:
        worse = worse + 1 if value > min(losses.values(), default=np.inf) + 1e-9 else 0
        losses[lam], lam = value, lam * (step if lam > _SMALL else 0.1)
    if not losses:
        raise InputError(
            f"no λ up to {_FIRST} suits every column: lower --k, or drop --no-standardize if it is given"
        )
    while step < (0.85 if refitted else 0.95) and (best := min(losses, key=losses.__getitem__)) > _SMALL / 10:
        step = np.sqrt(step)
        for lam in (best * step, best / step):
            if lam < 1 and (value := loss(lam)) is not None:
                losses[lam] = value
    return float(min(losses, key=losses.__getitem__))


def _first_working_sets(covariance: Covariance, workers: Workers) -> Sets:
    return strongest_partners(
        covariance, covariance.p if covariance.p <= _FEW_VARIABLES else PARTNERS, workers
    )


def _graph(estimate: csr_array) -> csr_array:
    graph = csr_array(abs(estimate - diags_array(estimate.diagonal())))
    graph.eliminate_zeros()
    return graph.sorted_indices()

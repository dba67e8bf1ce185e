"""EM: fit K factors and a graph, fill the gaps under that model, and go round until little moves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.filling import Filling
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.penalty import Noise
from ipod_cli.estimators.factors.criteria import most_factors, ratio
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.sample.source import Source
from ipod_cli.estimators.search import Model, Search
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_MOST_FILLS = 10
_TOLERANCE = 0.25
"""On the squared change still to come in the mean log precision, in units of 1/n."""
_RATE = 4
"""A round leaves at most of the last round's change about this many times the largest share of gaps."""
_LATEST_ROWS = 5000


@dataclass(frozen=True)
class Completion:
    filler: Filler
    rows: Rows
    """The weighted rows that it completes. Before the first round, perhaps only some of them."""
    filling: Filling | None = None
    k: int | None = None
    converged: bool = False

    @classmethod
    def independent(cls, source: Source, workers: Workers) -> Self:
        p = source.values.shape[1]
        filler = Filler(np.zeros(p), Precision.identity(p))
        return cls(filler, (source.thinned or source).rows(True, filler, workers))

    def improved(
        self, source: Source, k: int | None, max_k: int | None, units: Floats | None, workers: Workers
    ) -> Self:
        """Without K it is the eigenvalue ratio's. That errs low, and filled cells vouch for any factor."""
        known, rows, search = source.known(), self.rows, None
        filling = self.filling or Filling.of(known, csr_array((known.shape[1],) * 2))
        noise = replace(Noise(*source.column_noise), filling=self.filling)
        shares = known.mean(axis=0)
        rate = min(_RATE * (1 - shares.min()), 1)
        # The first rounds only find the neighbourhood of the answer.
        for part in [source.thinned, source] if self.k is None and source.thinned else [source]:
            before = None
            for _ in range(_MOST_FILLS):
                sample = Sample.of(rows, units, workers, searched=False)
                count = ratio(sample.spectrum, most_factors(sample.spectrum, max_k)) if k is None else k
                search = (
                    search.moved_to(sample, count, workers)
                    if search
                    else Search.start(sample, count, workers)
                )
                search = search.next_round(Nodewise(noise), workers)
                filler = _filler(search, source, np.flatnonzero(shares < 0.5), workers)
                diagonal = filler.precision.diagonal()
                moved = (
                    np.inf if before is None else sample.n * (rate * np.mean(np.log(diagonal / before))) ** 2
                )
                if moved < _TOLERANCE and part is not source:
                    break
                rows, before = part.rows(True, filler, workers), diagonal
                noise = replace(noise, filling=filling.after(rows, search.graph))
                if moved < _TOLERANCE:
                    break
        return type(self)(filler, rows, noise.filling, count, bool(moved < _TOLERANCE))


def _filler(search: Search, source: Source, young: Indices, workers: Workers) -> Filler:
    sample = search.sample
    model = search.definite_model(workers).divided_by(1 / sample.scale)
    if not len(young):
        return Filler(sample.mean, model.precision)
    n = len(source.values)
    latest = source.read(slice(max(n - _LATEST_ROWS, 0), n), True, True)[0]
    return _with_young_refitted(
        model, sample.mean, search.covariance.variances * sample.scale**2, latest, young
    )


def _with_young_refitted(model: Model, mean: Floats, variances: Floats, rows: Rows, young: Indices) -> Filler:
    """Regress each variable that has more gaps than values on the factor scores, in the rows that have it.

    A round moves its parameters by only the share of its cells that is observed. A stock listed last quarter
    would keep the beta of 0 that it starts with, and pass for a hedge. `variances` are the residuals'.
    """
    completed = replace(rows, values=Filler(mean, model.precision).means(rows))
    drivers = np.column_stack([rows.intercept, completed.centred(mean) @ (model.precision @ model.loadings)])
    # A loading is drawn towards 0 as far as the other variables' are small beside their noise.
    prior = np.diag(np.append(0, 1 / (np.mean(model.loadings**2 / variances[:, None], axis=0) + 1e-12)))
    mean, loadings, spreads = mean.copy(), model.loadings.copy(), np.ones(len(mean))
    for j in young:
        seen = ~np.isnan(rows.values[:, j])
        x, y = drivers[seen], rows.values[seen, j]
        if (freedom := len(y) - len(prior)) > 2:
            coefficients = np.linalg.solve(x.T @ x + prior, x.T @ y)
            mean[j], loadings[j] = coefficients[0], coefficients[1:]
            spreads[j] = np.sqrt(np.sum((y - x @ coefficients) ** 2) / freedom / variances[j] + 1e-12)
    return Filler(mean, Model(loadings, model.divided_by(1 / spreads).residual).precision)

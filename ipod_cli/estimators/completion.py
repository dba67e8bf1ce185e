"""EM: fit K factors and a graph, fill the gaps under that model, and go round until little moves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.filling import Filling
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.factors.criteria import most_factors, ratio
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import AMPLE_ROWS, Rows
from ipod_cli.estimators.sample.source import Source
from ipod_cli.estimators.search import Model, Search
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

_MOST_FILLS = 10
_TOLERANCE = 0.25
"""On the squared change still to come in the mean log precision, in units of 1/n."""
_RATE = 4
"""A round leaves at most of the last round's change about this many times the largest share of gaps."""


@dataclass(frozen=True)
class Completion:
    filler: Filler
    sample: Sample
    """Of the weighted rows that it completes."""
    filling: Filling | None = None
    k: int | None = None
    converged: bool = False

    @classmethod
    def of(cls, source: Source, max_k: int | None, units: Floats | None, workers: Workers) -> Self:
        """Under the eigenvalue ratio's K, which tends to be too low.

        That is the safe side here, because cells imputed under a factor seem to confirm it.
        """
        p = source.values.shape[1]
        filler = Filler(np.zeros(p), Precision.identity(p))
        start = cls(filler, Sample.of(source.rows(True, filler, workers), units, workers, searched=False))
        return start._improved(
            lambda sample: ratio(sample.spectrum, most_factors(sample.spectrum, max_k)),
            source,
            units,
            workers,
        )

    def with_factors(self, k: int, source: Source, units: Floats | None, workers: Workers) -> Self:
        return self._improved(lambda _: k, source, units, workers)

    def _improved(
        self, count_factors: Callable[[Sample], int], source: Source, units: Floats | None, workers: Workers
    ) -> Self:
        sample, search, levels, known = self.sample, None, [], source.known()
        filling = self.filling or Filling.of(known, csr_array((known.shape[1],) * 2))
        noise = replace(Noise(*source.column_noise), filling=self.filling)
        shares = known.mean(axis=0)
        most_rate = min(_RATE * (1 - shares.min()), 1)
        for _ in range(_MOST_FILLS):
            k = count_factors(sample)
            search = search.moved_to(sample, k, workers) if search else Search.start(sample, k, workers)
            search = search.next_round(Nodewise(noise), workers)
            filler = _filler(search, source, np.flatnonzero(shares < 0.5), workers)
            levels.append(float(np.log(filler.precision.diagonal()).mean()))
            converged = sample.n * _still_to_come(levels, most_rate) ** 2 < _TOLERANCE
            sample = Sample.of(source.rows(True, filler, workers), units, workers, searched=converged)
            noise = replace(noise, filling=filling.after(sample.rows, search.graph))
            if converged:
                break
        return type(self)(filler, sample, noise.filling, k, converged)


def _still_to_come(levels: list[float], most_rate: float) -> float:
    """The next step of a sequence that converges linearly, at the rate that it has shown so far (Aitken)."""
    if not len(steps := abs(np.diff(levels))):
        return np.inf
    rate = min(steps[-1] / (steps[-2] + 1e-100), most_rate) if len(steps) > 1 else most_rate
    return float(rate * steps[-1])


def _filler(search: Search, source: Source, mostly_missing: Indices, workers: Workers) -> Filler:
    sample = search.sample
    model = search.definite_model(workers).divided_by(1 / sample.scale)
    if not len(mostly_missing):
        return Filler(sample.mean, model.precision)
    n = len(source.values)
    latest = source.read(np.arange(max(n - AMPLE_ROWS, 0), n), True, True)[0]
    return _with_mostly_missing_refitted(
        model, sample.mean, search.covariance.variances * sample.scale**2, latest, mostly_missing
    )


def _with_mostly_missing_refitted(
    model: Model, mean: Floats, variances: Floats, rows: Rows, mostly_missing: Indices
) -> Filler:
    """Regress each variable that has more gaps than values on the factor scores, in the rows that have it.

    A round moves its parameters by only the share of its cells that is observed. A stock listed last quarter
    would keep the beta of 0 that it starts with, and pass for a hedge. `variances` are the residuals'.
    """
    completed = replace(rows, values=Filler(mean, model.precision).means(rows))
    drivers = np.column_stack([rows.intercept, completed.centred(mean) @ (model.precision @ model.loadings)])
    # A loading is drawn towards 0 as far as the other variables' are small beside their noise.
    prior = np.diag(np.append(0, 1 / (np.mean(model.loadings**2 / variances[:, None], axis=0) + 1e-12)))
    mean, loadings, spreads = mean.copy(), model.loadings.copy(), np.ones(len(mean))
    for j in mostly_missing:
        seen = ~np.isnan(rows.values[:, j])
        x, y = drivers[seen], rows.values[seen, j]
        if (df := len(y) - len(prior)) > 2:
            coefficients = np.linalg.solve(x.T @ x + prior, x.T @ y)
            mean[j], loadings[j] = coefficients[0], coefficients[1:]
            spreads[j] = np.sqrt(np.sum((y - x @ coefficients) ** 2) / df / variances[j] + 1e-12)
    return Filler(mean, Model(loadings, model.divided_by(1 / spreads).residual).precision)

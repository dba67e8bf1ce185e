"""The start and the end that every estimator shares: observations in, and a `Fit` in their terms out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import InputError, VariableError
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.penalty import Noise
from ipod_cli.estimators.factors.criteria import most_factors, rules
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES, Fit, Observations
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows, is_tall
from ipod_cli.estimators.sample.weighting import Weighting
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.dense import product
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

_EXAMINED_CELLS, _EXAMINED_RUNS = 1_000_000, 10


@dataclass(frozen=True)
class Problem:
    """Rows of (x − centre) / unit, and their samples. Variable j is variable order[j] of the observations.

    The order comes from the values alone, so that ties are broken alike however the columns arrive.
    """

    options: Options
    order: Indices
    centre: Floats
    unit: Floats
    raw_rows: Rows
    weighted_rows: Rows
    """The same object as `raw_rows` unless the rows are prewhitened or weighted."""
    raw: Sample
    weighted: Sample
    noise: Noise
    details: dict[str, float | int | str]

    @classmethod
    @contextmanager
    def of(cls, observations: Observations, options: Options, workers: Workers) -> Iterator[Self]:
        """Inside the block variables are in canonical order. An error about one leaves with its own index."""
        _require_room(observations, workers.jobs)
        with workers.stage("standardising"):
            order, centre, unit, rows = (_of_covariance if observations.sample_size else _of_rows)(
                observations, options, workers
            )
            weighted_rows, noise, details = _weighted(
                observations, order, centre, unit, rows, options, workers
            )
        try:
            with workers.stage("finding the principal components"):
                units = None if options.standardize else unit / unit.max()
                raw = Sample.of(rows, units, workers)
                weighted = raw if weighted_rows is rows else Sample.of(weighted_rows, units, workers)
            most = min(raw.n - 3 - observations.covariates, len(raw.eigenvalues) - 1)
            if (options.k or 0) > most:
                raise InputError(f"--k {options.k} leaves nothing to link: these data allow at most {most}")
            yield cls(options, order, centre, unit, rows, weighted_rows, raw, weighted, noise, details)
        except VariableError as error:
            raise VariableError(int(order[error.index]), error.problem) from None

    @cached_property
    def nodewise(self) -> Nodewise:
        """The default selector."""
        return Nodewise(self.noise)

    @property
    def is_weighted(self) -> bool:
        return self.weighted is not self.raw

    @property
    def most_factors(self) -> int:
        return most_factors(self.raw.eigenvalues, self.options.max_k)

    @property
    def eigenvalues(self) -> Floats:
        return self.raw.eigenvalues * (1 if self.options.standardize else self.unit.max() ** 2)

    def rules(self, workers: Workers) -> dict[str, Callable[[], int]]:
        return rules(self.raw, self.raw_rows, self.most_factors, self.options.seed, workers)

    def restored(self, values: Floats) -> Floats:
        """Values for each variable, back in the observations' order."""
        return values[np.argsort(self.order)]

    def restored_matrix(self, matrix: csr_array) -> csr_array:
        """The same for a symmetric matrix. Transposing permutes the columns with no need for a sort."""
        back = np.argsort(self.order)
        return matrix[back].T.tocsr()[back]

    def fit(
        self,
        method: str,
        model: Model,
        precision: Precision,
        factors: Floats | float,
        observations: Observations,
        workers: Workers,
    ) -> Fit:
        """Report a model and a precision matrix, which `factors` take to the raw sample's units."""
        raw = self.raw
        scale = self.restored(self.unit * raw.scale / factors)
        mean = self.restored(self.centre + self.unit * raw.mean)
        shared = precision.sparse is model.residual  # As when nothing is blended.
        model = Model(oriented(self.restored(model.loadings)), self.restored_matrix(model.residual))
        model = model.divided_by(1 / scale)
        basis = self.restored(precision.basis)
        basis /= scale[:, None]
        sparse = (
            model.residual if shared else scale_symmetric(self.restored_matrix(precision.sparse), 1 / scale)
        )
        return Fit(
            method=method,
            precision=Precision(sparse, basis, precision.weights),
            residual_precision=model.residual,
            loadings=model.loadings,
            mean=mean,
            scale=self.restored(self.unit * raw.spread),
            positive_definite=True,
            scores=None if observations.sample_size else _scores(model, observations.values, mean, workers),
            eigenvalues=self.eigenvalues,
            details=self.details,
        )


def oriented(loadings: Floats) -> Floats:
    """Give each factor the sign of its large loadings."""
    return loadings * np.copysign(1, (loadings**3).sum(axis=0))


def _scores(model: Model, values: Floats, mean: Floats, workers: Workers) -> Floats:
    """E[f | y] = B′Ω(y − mean)."""
    weights = model.precision @ model.loadings
    return product(values, weights, workers) - mean @ weights


def _of_rows(
    observations: Observations, _: Options, workers: Workers
) -> tuple[Indices, Floats, Floats, Rows]:
    """The order, then each variable's centre and unit in that order, and the rows."""
    values, observed = observations.values, observations.observed
    some = _some_runs(values)
    centre = some.mean(axis=0)
    some = np.subtract(some, centre, order="C")
    unit = _spreads(some)
    order = _canonical_order(np.random.default_rng(0).standard_normal(len(some)) @ (some / unit))
    rows = _read_rows(observations, order, centre[order], unit[order], None, workers)
    observed = None if observed is None else observed[:, order]
    return order, centre[order], unit[order], replace(rows, observed=observed)


def _of_covariance(
    observations: Observations, options: Options, _: Workers
) -> tuple[Indices, Floats, Floats, Rows]:
    """Draw Gaussian rows that have exactly this covariance: given it, real ones would look the same."""
    unit = np.sqrt(observations.values.diagonal())
    correlation = observations.values / np.outer(unit, unit)
    order = _canonical_order((correlation**4).sum(axis=0))
    eigenvalues, axes = np.linalg.eigh(correlation[np.ix_(order, order)])
    kept = eigenvalues > 1e-12 * eigenvalues[-1]
    root = axes[:, kept] * np.sqrt(eigenvalues[kept]) * np.copysign(1, axes[0, kept])
    # A matrix that was shrunk or rounded can have a higher rank than its sample size allows.
    count = max(observations.n, root.shape[1] + 1)
    rows = Rows.gaussian(count, root.shape[1], np.random.default_rng(options.seed))
    rows = replace(rows, counts=rows.counts * observations.n / count).recoloured(root)
    return order, np.zeros(len(order)), unit[order], rows


def _weighted(
    observations: Observations,
    order: Indices,
    centre: Floats,
    unit: Floats,
    rows: Rows,
    options: Options,
    workers: Workers,
) -> tuple[Rows, Noise, dict[str, float | int | str]]:
    noise = Noise.gaussian(len(order), observations.covariates)
    if rows.observed is not None:
        noise = replace(noise, coverage=rows.observed.mean(axis=0))
    if options.plain or observations.sample_size:
        return rows, noise, {}
    some = (_some_runs(observations.values).take(order, axis=1) - centre) / unit
    weighting = Weighting.fit(some)
    kurtosis, autocorrelation = weighting.noise(some)
    return (
        _read_rows(observations, order, centre, unit, weighting, workers) if weighting.is_needed else rows,
        replace(noise, kurtosis=kurtosis, autocorrelation=autocorrelation),
        {"row_autocorrelation": weighting.autocorrelation, "row_volatility": weighting.reliability},
    )


def _read_rows(
    observations: Observations,
    order: Indices,
    centre: Floats,
    unit: Floats,
    weighting: Weighting | None,
    workers: Workers,
) -> Rows:
    values, n = observations.values, observations.n

    def read(run: slice) -> tuple[Floats, Floats]:
        first = max(run.start - 1, 0) if weighting else run.start
        rows = values[first : run.stop].take(order, axis=1)
        rows -= centre
        rows /= unit
        if not weighting:
            return rows, np.ones(len(rows))
        return weighting.apply(rows[1:], rows[0]) if run.start else weighting.apply(rows, None)

    if is_tall(*values.shape) and observations.observed is None:
        return Rows.reduced(read, n, workers)
    return Rows(*read(slice(0, n)), np.ones(n))


def _some_runs(values: Floats) -> Floats:
    """All the rows or, of a great many, some evenly spaced runs."""
    n, p = values.shape
    length = max(200, _EXAMINED_CELLS // p // _EXAMINED_RUNS)
    if n <= 2 * length * _EXAMINED_RUNS:
        return values
    return np.vstack(
        [values[start:][:length] for start in np.linspace(0, n - length, _EXAMINED_RUNS, dtype=int)]
    )


def _spreads(deviations: Floats) -> Floats:
    """Standard deviations, with 1 for a variable that stands still in these rows."""
    spreads = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(deviations))
    return np.where(deviations.max(axis=0) > deviations.min(axis=0), spreads, 1.0)


def _canonical_order(fingerprints: Floats) -> Indices:
    return np.argsort(abs(fingerprints).round(9), kind="stable")


def _require_room(observations: Observations, jobs: int) -> None:
    n, p, needed = observations.n, observations.p, MIN_ROWS + observations.covariates
    if n < needed or p < MIN_VARIABLES:
        raise InputError(f"at least {needed} rows and {MIN_VARIABLES} variables are needed")
    rows = 16 * p if is_tall(n, p) and observations.observed is None else max(n, len(observations.values))
    # Raw and weighted rows and their roots, those of the folds in progress, and each thread's blocks.
    cells = (5 + 2 * min(jobs, 2)) * rows * p + 4 * min(jobs, 5) * min(n, p) ** 2 + 400 * p
    remedy = "keep fewer variables with --top or --columns, or fewer rows with --last, or lower --jobs"
    require_memory(8 * cells, f"Fitting {n:,} rows of {p:,} variables", remedy)

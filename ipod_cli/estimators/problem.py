"""The start and the end that every estimator shares: observations in, and a `Fit` in their terms out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
from ipod_cli.estimators.sample.weighting import Treatment
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.dense import product
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

_PILOT_CELLS, _PILOT_RUNS = 1_000_000, 10


@dataclass(frozen=True)
class Dataset:
    """Rows of (x − centre) / unit. Variable j here is variable order[j] of the observations.

    The order comes from the values alone, so that ties are broken alike however the columns arrive.
    """

    order: Indices
    centre: Floats
    unit: Floats
    raw: Rows
    treated: Rows
    """The same object as `raw` unless the rows need treatment."""
    noise: Noise
    details: dict[str, float | int | str]

    @classmethod
    def of(cls, observations: Observations, options: Options, workers: Workers) -> Self:
        n, p, needed = observations.n, observations.p, MIN_ROWS + observations.covariates
        if n < needed or p < MIN_VARIABLES:
            raise InputError(f"at least {needed} rows and {MIN_VARIABLES} variables are needed")
        if observations.sample_size:
            return cls._of_covariance(observations, options.seed)
        return cls._of_rows(observations, options.plain, workers)

    @classmethod
    def _of_rows(cls, observations: Observations, plain: bool, workers: Workers) -> Self:
        values, observed, n = observations.values, observations.observed, observations.n
        pilot = _pilot(values)
        centre = pilot.mean(axis=0)
        pilot = np.subtract(pilot, centre, order="C")
        unit = _spreads(pilot)
        pilot /= unit
        order = _canonical_order(np.random.default_rng(0).standard_normal(len(pilot)) @ pilot)
        pilot = pilot.take(order, axis=1)
        whole = len(pilot) == n

        def standardised(run: slice) -> Floats:
            rows = values[run] - centre
            rows /= unit
            return rows

        def rows_after(treatment: Treatment | None) -> Rows:
            def read(run: slice) -> tuple[Floats, Floats]:
                if not treatment:
                    return standardised(run), np.ones(run.stop - run.start)
                rows = standardised(slice(max(run.start - 1, 0), run.stop)).take(order, axis=1)
                return treatment.apply(rows[1:], rows[0]) if run.start else treatment.apply(rows, None)

            if is_tall(*values.shape) and observed is None:
                rows = Rows.reduced(read, n, workers)
            elif whole and not treatment:
                return Rows(pilot, np.ones(n), np.ones(n))
            else:
                rows = Rows(*read(slice(0, n)), np.ones(n))
            return rows if treatment else replace(rows, values=rows.values.take(order, axis=1))

        raw = rows_after(None)
        noise = Noise.gaussian(len(order), observations.covariates)
        if observed is not None:
            raw = replace(raw, observed=observed[:, order])
            noise = replace(noise, coverage=observed.mean(axis=0)[order])
        treated, details = raw, {}
        if not plain:
            treatment = Treatment.fit(pilot)
            kurtosis, autocorrelation = treatment.noise(pilot)
            noise = replace(noise, kurtosis=kurtosis, autocorrelation=autocorrelation)
            treated = rows_after(treatment) if treatment.is_needed else raw
            details = {
                "row_autocorrelation": treatment.autocorrelation,
                "row_volatility": treatment.reliability,
            }
        return cls(order, centre[order], unit[order], raw, treated, noise, dict(details))

    @classmethod
    def _of_covariance(cls, observations: Observations, seed: int) -> Self:
        """Draw Gaussian rows that have exactly this covariance: given it, real ones would look the same."""
        unit = np.sqrt(observations.values.diagonal())
        correlation = observations.values / np.outer(unit, unit)
        order = _canonical_order((correlation**4).sum(axis=0))
        eigenvalues, axes = np.linalg.eigh(correlation[np.ix_(order, order)])
        kept = eigenvalues > 1e-12 * eigenvalues[-1]
        root = axes[:, kept] * np.sqrt(eigenvalues[kept]) * np.copysign(1, axes[0, kept])
        # A matrix that was shrunk or rounded can have a higher rank than its sample size allows.
        count = max(observations.n, root.shape[1] + 1)
        rows = Rows.gaussian(count, root.shape[1], np.random.default_rng(seed))
        rows = replace(rows, counts=rows.counts * observations.n / count).recoloured(root)
        noise = Noise.gaussian(len(order), observations.covariates)
        return cls(order, np.zeros(len(order)), unit[order], rows, rows, noise, {})


def _pilot(values: Floats) -> Floats:
    """All the rows or, of a great many, some evenly spaced runs."""
    n, p = values.shape
    length = max(200, _PILOT_CELLS // p // _PILOT_RUNS)
    if n <= 2 * length * _PILOT_RUNS:
        return values
    return np.vstack(
        [values[start:][:length] for start in np.linspace(0, n - length, _PILOT_RUNS, dtype=int)]
    )


def _spreads(deviations: Floats) -> Floats:
    """Standard deviations, with 1 for a variable that stands still in these rows."""
    spreads = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(deviations))
    return np.where(deviations.max(axis=0) > deviations.min(axis=0), spreads, 1.0)


def _canonical_order(fingerprints: Floats) -> Indices:
    return np.argsort(abs(fingerprints).round(9), kind="stable")


@dataclass(frozen=True)
class Problem:
    """A data set with the samples of its raw and its treated rows, and the options."""

    dataset: Dataset
    raw: Sample
    treated: Sample
    options: Options
    nodewise: Nodewise
    """The default selector."""

    @classmethod
    @contextmanager
    def of(cls, observations: Observations, options: Options, workers: Workers) -> Iterator[Self]:
        """Inside the block variables are in canonical order. An error about one leaves with its own index."""
        _require_memory(observations, workers.jobs)
        with workers.stage("standardising"):
            dataset = Dataset.of(observations, options, workers)
        try:
            with workers.stage("finding the principal components"):
                units = None if options.standardize else dataset.unit / dataset.unit.max()
                raw = Sample.of(dataset.raw, units, workers)
                treated = (
                    raw if dataset.treated is dataset.raw else Sample.of(dataset.treated, units, workers)
                )
            most = min(raw.n - 3 - observations.covariates, len(raw.eigenvalues) - 1)
            if (options.k or 0) > most:
                raise InputError(f"--k {options.k} leaves nothing to link: these data allow at most {most}")
            yield cls(dataset, raw, treated, options, Nodewise(dataset.noise))
        except VariableError as error:
            raise VariableError(int(dataset.order[error.index]), error.problem) from None

    @property
    def is_treated(self) -> bool:
        return self.treated is not self.raw

    @property
    def most_factors(self) -> int:
        return most_factors(self.raw.eigenvalues, self.options.max_k)

    @property
    def eigenvalues(self) -> Floats:
        return self.raw.eigenvalues * (1 if self.options.standardize else self.dataset.unit.max() ** 2)

    def rules(self, workers: Workers) -> dict[str, Callable[[], int]]:
        return rules(self.raw, self.dataset.raw, self.most_factors, self.options.seed, workers)

    def restored(self, values: Floats) -> Floats:
        """Values for each variable, back in the observations' order."""
        return values[np.argsort(self.dataset.order)]

    def restored_matrix(self, matrix: csr_array) -> csr_array:
        """The same for a symmetric matrix. Transposing permutes the columns with no need for a sort."""
        back = np.argsort(self.dataset.order)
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
        dataset, raw = self.dataset, self.raw
        scale = self.restored(dataset.unit * raw.scale / factors)
        mean = self.restored(dataset.centre + dataset.unit * raw.mean)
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
            scale=self.restored(dataset.unit * raw.spread),
            positive_definite=True,
            scores=None if observations.sample_size else _scores(model, observations.values, mean, workers),
            eigenvalues=self.eigenvalues,
            details=dataset.details,
        )


def oriented(loadings: Floats) -> Floats:
    """Give each factor the sign of its large loadings."""
    return loadings * np.copysign(1, (loadings**3).sum(axis=0))


def _scores(model: Model, values: Floats, mean: Floats, workers: Workers) -> Floats:
    """E[f | y] = B′Ω(y − mean)."""
    weights = model.precision @ model.loadings
    return product(values, weights, workers) - mean @ weights


def _require_memory(observations: Observations, jobs: int) -> None:
    n, p = observations.n, observations.p
    rows = 16 * p if is_tall(n, p) and observations.observed is None else max(n, len(observations.values))
    # Raw and treated rows and their roots, those of the folds in progress, and each thread's blocks.
    cells = (5 + 2 * min(jobs, 2)) * rows * p + 4 * min(jobs, 5) * min(n, p) ** 2 + 400 * p
    remedy = "keep fewer variables with --top or --columns, or fewer rows with --last, or lower --jobs"
    require_memory(8 * cells, f"Fitting {n:,} rows of {p:,} variables", remedy)

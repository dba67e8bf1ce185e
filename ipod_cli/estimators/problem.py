"""The start and the end that every estimator shares: observations in, and a `Fit` in their terms out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.errors import InputError
from ipod_cli.estimators.completion import Completion
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.factors.criteria import most_factors, rules
from ipod_cli.estimators.factors.loadings import oriented
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES, Calibration, Details, Fit, Observations
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows, is_tall
from ipod_cli.estimators.sample.source import Source, Standardisation, rows_of_covariance
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.covariance import WIDEST_HELD
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers


@dataclass(frozen=True)
class Problem:
    """The observations in standard form. Inside a problem, variables are in canonical order."""

    observations: Observations
    options: Options
    workers: Workers
    standardisation: Standardisation
    source: Source | None
    """None for a covariance matrix."""
    noise: Noise
    sample: Sample
    """Of the prewhitened, weighted and completed rows, which choose the factors and the edges."""
    completion: Completion | None = None
    """None without gaps."""

    @classmethod
    @contextmanager
    def of(cls, observations: Observations, options: Options, workers: Workers) -> Iterator[Self]:
        """The block is one of the standardisation's `naming_errors`."""
        _require_room(observations, workers.jobs)
        source, completion, noise = None, None, Noise.gaussian(observations.p)
        with workers.stage("standardising"):
            if observations.sample_size:
                standardisation, drawn = rows_of_covariance(observations.values, observations.n, options.seed)
            else:
                source = Source.of(observations, options.plain, workers)
                standardisation, noise = source.standardisation, Noise(*source.column_noise)
        with standardisation.naming_errors():
            units = _units(standardisation, options)
            if source and source.has_gaps:
                with workers.stage("filling gaps"):
                    completion = Completion.of(source, options.max_k, units, workers)
                sample, noise = completion.sample, replace(noise, filling=completion.filling)
            else:
                with workers.stage("finding the principal components"):
                    sample = Sample.of(source.rows(True, None, workers) if source else drawn, units, workers)
            if options.k and options.k > (most := min(sample.rows.divisor - 3, len(sample.eigenvalues) - 1)):
                raise InputError(f"--k {options.k} leaves nothing to link: these data allow at most {most}")
            yield cls(observations, options, workers, standardisation, source, noise, sample, completion)

    def refilled(self, k: int) -> Self:
        """With the gaps filled under a model of K factors."""
        if self.source is None or self.completion is None or k == self.completion.k:
            return self
        with self.workers.stage("filling gaps"):
            units = _units(self.standardisation, self.options)
            completion = self.completion.with_factors(k, self.source, units, self.workers)
        noise = replace(self.noise, filling=completion.filling)
        return replace(self, noise=noise, sample=completion.sample, completion=completion)

    @property
    def filler(self) -> Filler | None:
        return self.completion.filler if self.completion else None

    @cached_property
    def raw(self) -> Sample:
        """Of the rows completed, but otherwise as they were observed."""
        if self.source is None or not self.source.is_weighted:
            return self.sample
        rows = self.source.rows(False, self.filler, self.workers)
        return Sample.of(rows, _units(self.standardisation, self.options), self.workers, searched=False)

    @cached_property
    def nodewise(self) -> Nodewise:
        """The default selector."""
        return Nodewise(self.noise)

    @property
    def inflation(self) -> float:
        """The factor by which a covariance of the raw rows is noisier than one of the weighted rows."""
        return self.source.weighting.inflation if self.source and self.source.weighting else 1.0

    def observed_rows(self, positions: Indices) -> tuple[Floats, Indices]:
        """Some standardised rows with their gaps filled, and their counts of observed cells."""
        assert self.source is not None
        rows = self.source.read(positions, False, False)[0]
        values = replace(self.filler, mean=self.raw.mean).means(rows) if self.filler else rows.values
        return values, np.isfinite(rows.values).sum(axis=1)

    @property
    def most_factors(self) -> int:
        return most_factors(self.sample.spectrum, self.options.max_k)

    @property
    def eigenvalues(self) -> Floats:
        largest_unit = 1 if self.options.standardize else abs(self.standardisation.unit).max()
        return self.raw.eigenvalues[: self.raw.rows.divisor - 1] * largest_unit**2

    def rules(self) -> dict[str, Callable[[], int]]:
        most = most_factors(self.raw.spectrum, self.options.max_k)
        return rules(self.raw, most, self.options.seed, self.workers)

    def restored(self, values: Floats) -> Floats:
        """Values for each variable, back in the observations' order."""
        return values[np.argsort(self.standardisation.order)]

    def restored_matrix(self, matrix: csr_array) -> csr_array:
        """The same for a symmetric matrix. Transposing permutes the columns with no need for a sort."""
        back = np.argsort(self.standardisation.order)
        return matrix[back].T.tocsr()[back]

    def completed(self) -> Floats:
        """The observations with their gaps' conditional means, plus probes for the variance these lack."""
        values, standardisation = self.observations.values, self.standardisation
        if self.filler is None:
            return values

        def fill(filler: Filler, rows: Rows) -> Floats:
            filled = np.add(*filler.expected(rows, rows.counts))
            return self.restored((standardisation.centre + standardisation.unit * filled).T).T

        return np.where(np.isnan(values), self._in_runs(fill), values)

    def _scores(self, model: Model, mean: Floats) -> Floats:
        if self.filler is None:
            return model.scores(self.observations.values, mean, self.workers)
        order, unit = self.standardisation.order, self.standardisation.unit
        weights = (model.precision @ model.loadings)[order] * unit[:, None]
        return self._in_runs(lambda filler, rows: filler.means(rows) @ weights) - self._mean @ weights

    def _in_runs(self, task: Callable[[Filler, Rows], Floats]) -> Floats:
        """Stack what a task makes of the standardised observations, and of a filler for them."""
        assert self.filler is not None
        values, filler = self.observations.values, replace(self.filler, mean=self._mean)

        def of_run(run: slice) -> Floats:
            rows = Rows.of(self.standardisation.apply(values[run]))
            return task(filler, replace(rows, clusters=np.r_[run]))

        return np.vstack(self.workers.map(of_run, row_blocks(*values.shape)))

    @cached_property
    def _mean(self) -> Floats:
        """Contrasts have lost it."""
        if self.observations.design is None:
            return self.raw.mean
        return self.standardisation.apply(np.nanmean(self.observations.values, axis=0, keepdims=True))[0]

    def fit(
        self, method: str, model: Model, precision: Precision, calibration: Calibration | None = None
    ) -> Fit:
        """Report a model and a precision matrix for the raw rows, which are given in the sample's units."""
        unit = self.standardisation.unit
        scale = self.restored(unit * self.sample.scale)
        mean = self.restored(self.standardisation.centre + unit * self._mean)
        shared = precision.sparse is model.residual  # As when nothing is blended.
        loadings = oriented(self.restored(model.loadings) * np.sign(scale)[:, None]) * abs(scale)[:, None]
        model = Model(loadings, scale_symmetric(self.restored_matrix(model.residual), 1 / scale))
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
            scale=self.restored(abs(unit) * self.raw.spread),
            positive_definite=True,
            scores=None if self.source is None else self._scores(model, mean),
            covariates=self.observations.covariates,
            calibration=calibration,
            eigenvalues=self.eigenvalues,
            details=self.details(),
        )

    def details(self) -> Details:
        details: Details = {"effective_rows": self.sample.n}
        if self.source and (weighting := self.source.weighting):
            details |= {
                "ordered_rows": self.source.is_ordered,
                "row_autocorrelation": weighting.autocorrelation,
                "row_volatility": weighting.reliability,
            }
        if self.completion:
            details["gaps_converged"] = self.completion.converged
        return details


def _units(standardisation: Standardisation, options: Options) -> Floats | None:
    """Those that a sample restores, under --no-standardize."""
    unit = abs(standardisation.unit)
    return None if options.standardize else unit / unit.max()


def _require_room(observations: Observations, jobs: int) -> None:
    design, n, p = observations.design, observations.n, observations.p
    if n < (needed := MIN_ROWS + (design.rank if design else 0)) or p < MIN_VARIABLES:
        raise InputError(f"at least {needed} rows and {MIN_VARIABLES} variables are needed")
    rows = 16 * p if is_tall(n, p) else max(n, len(observations.values))
    # Raw and weighted rows and their roots, those of the folds, each thread's blocks, and S where it is held.
    cells = (8 + 2 * min(jobs, 2)) * rows * p + 4 * min(jobs, 5) * min(n, p) ** 2 + 400 * p
    cells += p * p * (p <= WIDEST_HELD * n)
    remedy = "keep fewer variables with --top or --columns, or fewer rows with --last, or lower --jobs"
    require_memory(8 * cells, f"Fitting {n:,} rows of {p:,} variables", remedy)

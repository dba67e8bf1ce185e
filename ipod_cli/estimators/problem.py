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
from ipod_cli.estimators.edges.filling import Filling
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.penalty import Noise
from ipod_cli.estimators.factors.criteria import most_factors, ratio, rules
from ipod_cli.estimators.factors.loadings import oriented
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES, Details, Fit, Observations
from ipod_cli.estimators.sample.gaps import Filler
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows, is_tall
from ipod_cli.estimators.sample.source import Source, Standardisation, rows_of_covariance
from ipod_cli.estimators.sample.young import with_young_refitted
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.values.calibration import Calibration
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

_MOST_FILLS, _LATEST_ROWS = 10, 5000
_FILL_TOLERANCE = 0.25
"""On the squared change in the mean log precision, in units of 1/n."""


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
    rows: Rows
    """Prewhitened, weighted and completed: those that choose the factors and the edges."""
    filler: Filler | None = None
    fill_converged: bool | None = None

    @classmethod
    @contextmanager
    def of(cls, observations: Observations, options: Options, workers: Workers) -> Iterator[Self]:
        """An error about a variable leaves the block with the variable's own index."""
        _require_room(observations, workers.jobs)
        with workers.stage("standardising"):
            problem = cls._standardised(observations, options, workers)
        try:
            problem = problem.refilled(None)
            with workers.stage("finding the principal components"):
                sample = problem.sample
            if options.k and options.k > (most := min(problem.rows.divisor - 3, len(sample.eigenvalues) - 1)):
                raise InputError(f"--k {options.k} leaves nothing to link: these data allow at most {most}")
            yield problem
        except VariableError as error:
            raise VariableError(int(problem.standardisation.order[error.index]), error.problem) from None

    @classmethod
    def _standardised(cls, observations: Observations, options: Options, workers: Workers) -> Self:
        p = observations.p
        if observations.sample_size:
            standardisation, rows = rows_of_covariance(observations.values, observations.n, options.seed)
            return cls(observations, options, workers, standardisation, None, Noise.gaussian(p), rows)
        source = Source.of(observations, options.plain)
        noise = Noise(*source.column_noise())
        independent = Filler(np.zeros(p), Precision.identity(p)) if source.has_gaps else None
        rows = source.rows(True, independent, workers)
        return cls(observations, options, workers, source.standardisation, source, noise, rows, independent)

    def refilled(self, k: int | None) -> Self:
        """EM: fit K factors and a graph, fill the gaps under that model, and go round until little moves.

        Until K is known it is the eigenvalue ratio's. That errs low, and filled cells vouch for any factor.
        """
        if self.filler is None or self.source is None:
            return self
        problem, workers, search, before = self, self.workers, None, None
        with workers.stage("filling gaps"):
            known = self.source.known()
            young = np.flatnonzero(known.mean(axis=0) < 0.5)
            for _ in range(_MOST_FILLS):
                sample = problem.sample
                count = ratio(sample.spectrum, problem.most_factors) if k is None else k
                search = (
                    search.moved_to(sample, count, workers)
                    if search
                    else Search.start(sample, count, workers)
                )
                search = search.next_round(problem.nodewise, workers)
                model = search.definite_model(workers).divided_by(1 / sample.scale)
                filler = Filler(sample.mean, model.precision)
                if len(young):
                    latest = self.source.read(
                        slice(max(len(known) - _LATEST_ROWS, 0), len(known)), True, True
                    )[0]
                    variances = search.covariance.variances * sample.scale**2
                    filler = with_young_refitted(model, sample.mean, variances, latest, young)
                diagonal = filler.precision.diagonal()
                moved = np.inf if before is None else sample.n * np.mean(np.log(diagonal / before)) ** 2
                rows, before = self.source.rows(True, filler, workers), diagonal
                noise = replace(self.noise, filling=Filling.of(known, rows, search.graph))
                problem = replace(
                    self, noise=noise, rows=rows, filler=filler, fill_converged=bool(moved < _FILL_TOLERANCE)
                )
                if problem.fill_converged:
                    break
        return problem

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.rows, self._units, self.workers)

    @cached_property
    def raw_rows(self) -> Rows:
        """Completed, but otherwise as they were observed."""
        if self.source is None or not self.source.is_weighted:
            return self.rows
        return self.source.rows(False, self.filler, self.workers)

    @cached_property
    def raw(self) -> Sample:
        if self.raw_rows is self.rows:
            return self.sample
        return Sample.of(self.raw_rows, self._units, self.workers, searched=False)

    @cached_property
    def nodewise(self) -> Nodewise:
        """The default selector."""
        return Nodewise(self.noise)

    def calibration(self, precision: Precision) -> Calibration:
        """For an estimate from the weighted rows."""
        weighting = self.source and self.source.weighting
        return Calibration.of(precision, self.sample, self.raw, weighting.inflation if weighting else 1.0)

    @property
    def budget(self) -> Floats:
        """The b for which a portfolio of the standardised variables has b′w = 1."""
        given, order = self.observations.budget, self.standardisation.order
        return (1 if given is None else given[order]) / self.standardisation.unit

    def observed_rows(self, which: Indices) -> tuple[Floats, Indices]:
        """Some rows in the raw sample's terms, with the gaps filled, and their counts of observed cells."""
        assert self.source is not None
        rows = Rows.of(self.standardisation.apply(self.source.values[which]))
        cells = np.isfinite(rows.values).sum(axis=1)
        if self.filler:
            rows = Rows.of(replace(self.filler, mean=self.raw.mean).expected(rows, rows.counts)[0])
        return self.raw.deviations(rows), cells

    @property
    def most_factors(self) -> int:
        return most_factors(self.sample.spectrum, self.options.max_k)

    @property
    def eigenvalues(self) -> Floats:
        largest_unit = 1 if self.options.standardize else abs(self.standardisation.unit).max()
        return self.raw.eigenvalues[: self.rows.divisor - 1] * largest_unit**2

    @property
    def _units(self) -> Floats | None:
        unit = abs(self.standardisation.unit)
        return None if self.options.standardize else unit / unit.max()

    def rules(self) -> dict[str, Callable[[], int]]:
        most = most_factors(self.raw.spectrum, self.options.max_k)
        return rules(self.raw, self.raw_rows, most, self.options.seed, self.workers)

    def restored(self, values: Floats) -> Floats:
        """Values for each variable, back in the observations' order."""
        return values[np.argsort(self.standardisation.order)]

    def restored_matrix(self, matrix: csr_array) -> csr_array:
        """The same for a symmetric matrix. Transposing permutes the columns with no need for a sort."""
        back = np.argsort(self.standardisation.order)
        return matrix[back].T.tocsr()[back]

    def completed(self, with_probes: bool = False) -> Floats:
        """The observations with their gaps' conditional means. Probes add the variance that these lack."""
        values, standardisation = self.observations.values, self.standardisation
        if self.filler is None:
            return values
        filler = replace(self.filler, mean=self._mean)
        means, probes = filler.expected(Rows.of(standardisation.apply(values)), np.ones(len(values)))
        filled = self.restored(
            (standardisation.centre + standardisation.unit * (means + with_probes * probes)).T
        ).T
        return np.where(np.isnan(values), filled, values)

    @cached_property
    def _mean(self) -> Floats:
        """Contrasts have lost it."""
        if self.observations.design is None:
            return self.raw.mean
        return self.standardisation.apply(np.nanmean(self.observations.values, axis=0, keepdims=True))[0]

    def fit(self, method: str, model: Model, precision: Precision) -> Fit:
        """Report a model and a precision matrix of the raw sample's variables."""
        unit = self.standardisation.unit
        scale = self.restored(unit * self.raw.scale)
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
            scores=None if self.source is None else model.scores(self.completed(), mean, self.workers),
            covariates=self.observations.covariates,
            eigenvalues=self.eigenvalues,
            details=self.details(),
        )

    def details(self) -> Details:
        details: Details = {"effective_rows": self.rows.n}
        if self.source and (weighting := self.source.weighting):
            details |= {
                "row_autocorrelation": weighting.autocorrelation,
                "row_volatility": weighting.reliability,
            }
        if self.fill_converged is not None:
            details["gaps_converged"] = self.fill_converged
        return details


def _require_room(observations: Observations, jobs: int) -> None:
    design, n, p = observations.design, observations.n, observations.p
    if n < (needed := MIN_ROWS + (design.rank if design else 0)) or p < MIN_VARIABLES:
        raise InputError(f"at least {needed} rows and {MIN_VARIABLES} variables are needed")
    rows = 16 * p if is_tall(n, p) else max(n, len(observations.values))
    # Raw and weighted rows and their roots, those of the folds, and each thread's blocks.
    cells = (8 + 2 * min(jobs, 2)) * rows * p + 4 * min(jobs, 5) * min(n, p) ** 2 + 400 * p
    remedy = "keep fewer variables with --top or --columns, or fewer rows with --last, or lower --jobs"
    require_memory(8 * cells, f"Fitting {n:,} rows of {p:,} variables", remedy)

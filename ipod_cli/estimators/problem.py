"""The start and the end that every estimator shares: observations in, and a `Fit` in their terms out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.errors import InputError
from ipod_cli.estimators.edges.nodewise import Nodewise
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.factors.criteria import most_factors, ratio, rules
from ipod_cli.estimators.factors.loadings import oriented
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES, Calibration, Details, Fit, Latent, Observations
from ipod_cli.estimators.latent.completion import Completion
from ipod_cli.estimators.latent.factor_count import with_likeliest_k
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import is_tall
from ipod_cli.estimators.sample.source import Source, rows_of_covariance
from ipod_cli.estimators.sample.standardisation import Standardisation
from ipod_cli.estimators.search import Model, Search
from ipod_cli.linalg.covariance import WIDEST_HELD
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
    """None where every cell is exact."""
    likeliest_k: int | None = None
    """Where the completion had to choose it."""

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
            with workers.stage("finding the principal components"):
                if source and source.is_incomplete:
                    sample = (completion := Completion.of(source, units, workers)).sample
                else:
                    sample = Sample.of(source.rows(True, workers) if source else drawn, units, workers)
            if options.k and options.k > (most := min(sample.rows.divisor - 3, len(sample.eigenvalues) - 1)):
                raise InputError(f"--k {options.k} leaves nothing to link: these data allow at most {most}")
            problem = cls(observations, options, workers, standardisation, source, noise, sample, completion)
            del sample, completion
            yield (problem := problem._completed_at_first())

    def _completed_at_first(self) -> Self:
        """Under the K that was given, or the one that the cells support.

        Where they are nearly exact, that is left to the expected rows.
        These start under the eigenvalue ratio's K. It tends to be too low, which is the safe side here,
        because cells imputed under a factor seem to confirm it.
        """
        options, start = self.options, self.completion
        if start is None:
            return self
        if options.k is not None:
            return self.completed_under(options.k)
        if start.is_nearly_exact:
            return self.completed_under(ratio(self.sample.spectrum, self.most_factors))
        with self.workers.stage("choosing the number of factors"):
            completion = with_likeliest_k(start, self.most_factors, self.nodewise, self.workers)
        return replace(self, sample=completion.sample, completion=completion, likeliest_k=completion.k)

    def completed_under(self, k: int) -> Self:
        """With the expected rows of a model of K factors."""
        if self.completion is None or (self.completion.search and k == self.completion.k):
            return self
        with self.workers.stage("fitting the latent values"):
            completion = self.completion.searched(k, self.nodewise, self.workers)
        return replace(self, sample=completion.sample, completion=completion)

    def completed_on(self, search: Search) -> tuple[Self, Search]:
        """With the expected rows of a model that has just this search's edges; and the search on them."""
        if self.completion is None:
            return self, search
        completion, search = self.completion.on_graph(search, self.workers)
        return replace(self, sample=completion.sample, completion=completion), search

    @cached_property
    def raw(self) -> Sample:
        """Of the rows completed, but otherwise as they were observed."""
        if self.source is None or not self.source.is_weighted:
            return self.sample
        if self.completion:
            return self.completion.unweighted_sample(self.workers)
        rows = self.source.rows(False, self.workers)
        return Sample.of(rows, _units(self.standardisation, self.options), self.workers, searched=False)

    @cached_property
    def nodewise(self) -> Nodewise:
        """The default selector."""
        return Nodewise(self.noise)

    @property
    def inflation(self) -> float:
        """The factor by which a covariance of the raw rows is noisier than one of the weighted rows."""
        return self.source.weighting.inflation if self.source and self.source.weighting else 1.0

    def direction(self, precision: Precision, scale: Floats) -> Floats:
        """The observations' `direction` b for standard variables over `scale`.

        It is changed so that Ωb is what the precision matrix with the covariates' part would give.
        """
        given, covariates = self.observations.direction, self.observations.covariates
        order, units = self.standardisation.order, self.standardisation.unit * scale
        direction = (1 if given is None else given[order]) / units
        if covariates is None:
            return direction
        loadings = covariates.loadings[order] / units[:, None]
        weighted = precision @ loadings
        capacitance = covariates.share * np.eye(weighted.shape[1]) + loadings.T @ weighted
        return direction - loadings @ np.linalg.solve(capacitance, direction @ weighted)

    def observed_rows(self, positions: Indices) -> tuple[Floats, Mask]:
        """Some standardised rows with their gaps filled, and which of their cells were observed."""
        assert self.source is not None
        values = self.source.read(positions, False).values
        is_observed = np.isfinite(values)
        if self.completion:
            values = self.completion.residuals(
                self.source.design.kept[positions] if self.source.design else positions
            )
        return values, is_observed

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

    def restored_model(self, model: Model) -> Model:
        """From the sample's units and order, back in the observations'."""
        scale = self.restored(self.standardisation.unit * self.sample.scale)
        loadings = oriented(self.restored(model.loadings) * np.sign(scale)[:, None]) * abs(scale)[:, None]
        return Model(loadings, scale_symmetric(self.restored_matrix(model.residual), 1 / scale))

    def completed(self) -> Floats:
        """Continuous observations without covariates, with a draw from its posterior in each gap."""
        assert self.source is not None
        values = self.observations.values
        if self.completion is None:
            return values
        means, *draws = self.completion.row_by_row(False, self.workers)
        filled = means + np.sqrt(len(draws)) * draws[0] + self.completion.parameters.coefficients.T
        return np.where(np.isnan(values), self._as_observed(filled, self.source.order), values)

    def _as_observed(self, rows: Floats, order: Indices) -> Floats:
        """Standard rows in this order, back in the observations' units and orders."""
        return self.standardisation.restored(rows[np.argsort(order)])

    def _scores(self, model: Model, mean: Floats) -> Floats:
        assert self.source is not None
        values = self.observations.values
        if self.completion and self.source.row_order is not None:
            values = self._as_observed(self.completion.residuals(slice(None)), self.source.row_order)
        elif self.completion:
            values = with_gaps_filled(values, mean, model.precision)
        return model.scores(values, mean, self.workers)

    def _latent(self) -> Latent | None:
        if not (self.completion and self.source) or (order := self.source.row_order) is None:
            return None
        excess = self.restored(self.completion.imputation.excess * self.standardisation.unit**2)
        values = self._as_observed(self.completion.latent_values(), order) if self.source.design else None
        return Latent(excess, values)

    @cached_property
    def _mean(self) -> Floats:
        """Contrasts have lost it."""
        if self.observations.design is None or (self.source and self.source.cells):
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
        model = self.restored_model(model)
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
            latent=self._latent(),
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
        if (
            self.observations.design
            and (panel := self.observations.panel)
            and 1 < len(panel.sizes) < len(panel.labels)
        ):
            is_clustered = self.source and self.source.panel and self.source.panel.is_clustered
            details |= {"subjects": len(panel.sizes), "across_subjects": bool(is_clustered)}
        if self.completion and self.source:
            loops = {"gaps": np.isnan(self.observations.values.sum()), "latent": self.source.cells}
            if self.source.cells:
                details["free_depth"] = bool(self.source.cells.has_depth.any())
            converged = self.completion.converged and self.completion.is_settled
            details |= {f"{loop}_converged": converged for loop, ran in loops.items() if ran}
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

"""The start and the end that every estimator shares: observations in, and a `Fit` in their terms out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError, VariableError
from ipod_cli.estimators.criteria import most_factors, rules
from ipod_cli.estimators.dataset import Dataset
from ipod_cli.estimators.model import Model
from ipod_cli.estimators.nodewise import Nodewise
from ipod_cli.estimators.rows import is_tall
from ipod_cli.estimators.sample import Sample
from ipod_cli.estimators.types import Fit, Observations
from ipod_cli.linalg.dense import product
from ipod_cli.options import Options
from ipod_cli.precision import Precision, scale_symmetric
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers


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

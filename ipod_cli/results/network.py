"""A fit as a graph: its named variables, their degrees, and its edges, strongest first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, triu

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.data.notes import Note
from ipod_cli.data.preparation.applying import Preparation
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit, Lags, PairTests
from ipod_cli.estimators.latent.cells import CONTINUOUS
from ipod_cli.linalg.marginal import Marginal


@dataclass(frozen=True, eq=False)
class Network:
    """One entry for each linked pair, with source < target."""

    source: Indices
    target: Indices
    partial_correlation: Floats
    """−ωᵢⱼ/√(ωᵢᵢωⱼⱼ) of Ωε. NaN where a diagonal entry is not positive; those edges come last."""
    residual_precision: Floats
    stability: Floats | None
    tests: PairTests | None
    degree: Indices
    """Of each of the p variables."""

    def __len__(self) -> int:
        return len(self.source)

    def totals(self, values: Floats) -> Floats:
        """The sum over each variable's edges."""
        ends = np.concatenate([self.source, self.target])
        return np.bincount(ends, np.tile(values, 2), len(self.degree)).astype(float)

    def matrix(self, values: Floats) -> csr_array:
        """Symmetric, with a value for each edge."""
        upper = csr_array((values, (self.source, self.target)), shape=(len(self.degree),) * 2)
        return csr_array(upper + upper.T)


@dataclass(frozen=True, eq=False)
class LaggedNetwork:
    """One entry for each lagged link: those between variables and then own lags, each strongest first."""

    source: Indices
    target: Indices
    lag: Indices
    standardised: Floats
    """The coefficient, were both variables of unit variance."""
    tests: PairTests

    @classmethod
    def of(cls, lags: Lags) -> Self:
        (earlier, source), target = np.divmod(lags.tests.source, len(lags.spreads)), lags.tests.target
        standardised = lags.tests.estimate * lags.spreads[source] / lags.spreads[target]
        order = np.lexsort((-abs(standardised), source == target))
        return cls(source[order], target[order], earlier[order] + 1, standardised[order], lags.tests[order])

    def __len__(self) -> int:
        """Own lags aside."""
        return int(np.count_nonzero(self.source != self.target))

    def strengths(self, ends: Indices, p: int) -> Floats:
        """The sum of the standardised sizes at each variable, as the `source` or as the `target`."""
        return np.bincount(ends[: len(self)], abs(self.standardised[: len(self)]), p).astype(float)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NamedFit(Fit):
    names: list[str]
    """The variables, in the order of the matrices."""
    row_labels: list[str] | Indices | None = None
    """The labels of the rows of `scores`; their positions from 1 where the input has none."""
    row_label_name: str = "row"
    annotations: dict[str, list[str]] = field(default_factory=dict)
    """What the input says about each variable, such as a gene's description."""
    stopped: Mask | None = None
    """True for a variable whose values end early, as a delisted share's do. None where there is none."""
    preparation: Preparation | None = None
    """None where no rows were prepared, and in a folder of the first release."""
    notes: tuple[Note, ...] = ()
    """All that was dropped, filled or reinterpreted, and the warnings."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The entries of `summary` that the fit doesn't hold: `n`, the input, the options, the times."""

    @cached_property
    def kinds(self) -> list[str]:
        """How each variable's cells were read."""
        known = (
            dict(zip(self.preparation.names, self.preparation.kinds, strict=True)) if self.preparation else {}
        )
        return [known.get(name, CONTINUOUS) for name in self.names]

    def covariance_times(self, columns: Floats) -> Floats:
        self.require_definite()
        if not self.covariates and any(note.kind == "covariates" for note in self.notes):
            raise InputError("this result does not record the risk of its covariates: fit it again")
        return super().covariance_times(columns)

    @cached_property
    def factor_exposures(self) -> Floats:
        """The variables' covariances with the principal factors, made uncorrelated in turn; or else B."""
        if (principal := self.principal_factors) is None:
            return self.loadings
        if not len(principal.shares):
            return principal.portfolios
        covariances = self.precision.solve(principal.portfolios)
        root = np.linalg.cholesky(principal.portfolios.T @ covariances)
        return np.linalg.solve(root, covariances.T).T * np.sqrt(principal.shares)

    def require_definite(self) -> None:
        if not self.positive_definite:
            raise InputError("this matrix is not positive definite, so it has no covariance: drop --plain")

    @cached_property
    def min_variance_weights(self) -> Floats:
        """The portfolio of least total variance among the variables that have not stopped."""
        return self._row_sums / self._row_sums.sum()

    @property
    def min_variance_risk(self) -> float | None:
        """The standard deviation that those weights should realise in a new row."""
        if self.calibration is None:
            return None
        known = np.sum((self.min_variance_weights @ self.covariates.loadings) ** 2) if self.covariates else 0
        return float(np.sqrt(known + self.calibration.optimism * (1 / self._row_sums.sum() - known)))

    @cached_property
    def _row_sums(self) -> Floats:
        total, p = self.precision, len(self.names)
        if covariates := self.covariates:
            total = total.scaled(np.full(p, covariates.share**-0.5)).with_factors(covariates.loadings)
        gone = np.flatnonzero([] if self.stopped is None else self.stopped)
        return (Marginal(total, gone) @ np.ones((p, 1)))[:, 0]

    @cached_property
    def lagged_network(self) -> LaggedNetwork | None:
        return LaggedNetwork.of(self.lags) if self.lags else None

    @cached_property
    def network(self) -> Network:
        """The edges as arrays of positions."""
        upper = csr_array(triu(self.residual_precision, k=1))
        upper.eliminate_zeros()
        pairs = upper.tocoo()
        diagonal = self.residual_precision.diagonal()
        root = np.sqrt(np.where(diagonal > 0, diagonal, np.nan))
        partial = -pairs.data / (root[pairs.row] * root[pairs.col])
        order = np.argsort(-np.abs(partial), kind="stable")
        source, target = pairs.row[order].astype(np.int64), pairs.col[order].astype(np.int64)
        stability = None
        if self.stability is not None:
            stability = self.stability[source, target] if len(order) else np.empty(0)
        tests = self.tests and self.tests[self.tests.find(source, target)]
        degree = np.bincount(np.concatenate([source, target]), minlength=len(diagonal))
        return Network(source, target, partial[order], pairs.data[order], stability, tests, degree)

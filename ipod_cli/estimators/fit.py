"""What the estimators take and return."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.lags.autoregression import Autoregression
from ipod_cli.estimators.latent.cells import Cells
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.linalg.design import Design
from ipod_cli.linalg.precision import Precision
from ipod_cli.solvers.clime import Certificate

MIN_ROWS, MIN_VARIABLES = 6, 2
"""Fewer rows leave none to hold out."""

type Details = dict[str, float | int | str | list[int]]


@dataclass(frozen=True, eq=False)
class Covariates:
    """What was regressed out. The variables' total covariance is LL′ + share · the residuals'."""

    loadings: Floats
    """L, p × q: the numeric covariates' effects, strongest first, and then the categories'."""
    share: float
    """Estimated effects hold some of the residuals' noise, which must not count twice."""
    scores: Floats | None = None
    """The rows' values of the numeric ones, uncorrelated and of unit variance. They are not stored."""

    def effects(self, scores: Floats) -> Floats:
        return scores @ self.loadings[:, : scores.shape[1]].T


@dataclass(frozen=True, eq=False)
class PrincipalFactors:
    """The market and the next components, whatever K is."""

    portfolios: Floats
    """The weights on the variables that give each one's score."""
    shares: Floats
    """Of each one's variance that counts as a factor's."""


@dataclass(frozen=True, eq=False)
class Latent:
    """What a fit of latent variables needs to read new rows."""

    excess_variances: Floats
    """Each variable's variance given a typical row's other cells, less that given their latent values."""
    values: Floats | None = None
    """The rows' posterior means, where covariates' effects must be read from them. They are not stored."""


@dataclass(frozen=True)
class Calibration:
    """How new rows will fare under a fit, as cross-validation shows."""

    optimism: float
    """For the observations' direction b, the variance of b′Ωx in new rows over the fit's b′Ωb."""
    level: float
    degrees_of_freedom: float
    """Over m observed cells, x′Ωx is about m · level times an F variable, as under a multivariate t."""
    cell_scale: float = np.nan
    cell_degrees_of_freedom: float = np.nan
    """A cell's studentised error is about that scale times a t variable. Release 0.2.0 had neither."""

    def raised(self, factor: float) -> Calibration:
        """For errors whose variance is so much larger."""
        return replace(self, optimism=self.optimism * factor, level=self.level * factor)


@dataclass(frozen=True, eq=False)
class Observations:
    """An n × p matrix in the units of the transformed data, with NaN at the gaps. Never modified."""

    values: Floats
    sample_size: int | None = None
    """Set when `values` is a p × p covariance matrix, of this many rows that we don't have."""
    design: Design | None = None
    """The covariates that were regressed out of `values`, which keep their means."""
    covariates: Covariates | None = None
    direction: Floats | None = None
    """The vector b whose optimism is to be calibrated; by default, ones."""
    cells: Cells | None = None
    """What the cells say of the latent values, unless these are simply `values`."""
    panel: Panel | None = None
    """None for one subject whose rows, if their order matters, follow each other without a break."""
    is_series: bool = False
    """Whether dates or the options say that the rows are one series in time."""

    @property
    def n(self) -> int:
        return self.sample_size or len(self.values)

    @property
    def p(self) -> int:
        return self.values.shape[1]


@dataclass(frozen=True, eq=False)
class PairTests:
    """How sure the partial correlations of some pairs are. Each array has an entry for each pair."""

    source: Indices
    target: Indices
    estimate: Floats
    lower: Floats
    upper: Floats
    """The ends of a 95% interval."""
    p_value: Floats
    q_value: Floats

    def __getitem__(self, which: Indices) -> PairTests:
        return PairTests(**{name: values[which] for name, values in vars(self).items()})

    def scaled(self, factors: Floats) -> PairTests:
        """For estimates that are multiplied by these."""
        lower, upper = np.sort([self.lower * factors, self.upper * factors], axis=0)
        return replace(self, estimate=self.estimate * factors, lower=lower, upper=upper)

    def find(self, source: Indices, target: Indices) -> Indices:
        """The places of pairs that it holds, when it is in the order of the ends."""
        width = self.target.max(initial=0) + 1
        return (self.source * width + self.target).searchsorted(source * width + target)


@dataclass(frozen=True, eq=False)
class Lags:
    autoregression: Autoregression
    """It holds the doubtful links too."""
    tests: PairTests
    """Of the listed links' coefficients. Variable j at lag l is source (l − 1)p + j."""
    spreads: Floats
    """The variables' standard deviations, by which a coefficient is standardised."""


@dataclass(frozen=True, eq=False)
class Differences:
    """Some pairs, surest first: the pool's edges, any others that may differ, and those asked for."""

    source: Indices
    target: Indices
    partial_correlations: Floats
    """Pairs × groups."""
    p_value: Floats
    q_value: Floats
    overall_p_value: float
    """For any difference at all."""

    def __getitem__(self, which: Indices) -> Differences:
        columns = {name: values for name, values in vars(self).items() if name != "overall_p_value"}
        return replace(self, **{name: values[which] for name, values in columns.items()})


@dataclass(frozen=True, kw_only=True)
class Fit:
    """An estimate of the model y = Bf + ε, in the units of the observations."""

    method: str
    precision: Precision
    """Ω, blended where a blend was asked for."""
    residual_precision: csr_array
    """Ωε, symmetric. Its off-diagonal entries are the edges."""
    loadings: Floats
    """B, p × K."""
    mean: Floats
    scale: Floats
    positive_definite: bool
    scores: Floats | None = None
    """The factor scores of the rows, n × K; None without rows."""
    eigenvalues: Floats | None = None
    """Of the (standardised) sample covariance, largest first."""
    lambdas: Floats | None = None
    blend_weight: float | None = None
    certificate: Certificate | None = None
    stability: csr_array | None = None
    """Each edge's selection frequency, on the pattern of `residual_precision`."""
    tests: PairTests | None = None
    """Of the edges, in the order of their ends, with source < target. The plain estimators have none."""
    pair_tests: PairTests | None = None
    """Likewise, of the pairs that were asked for."""
    covariates: Covariates | None = None
    latent: Latent | None = None
    """None where the values were taken as they are."""
    lags: Lags | None = None
    """Where there are lags, all else describes their innovations."""
    calibration: Calibration | None = None
    """None where no rows were held out, as in the plain estimators."""
    principal_factors: PrincipalFactors | None = None
    """None unless the rows are a series, and in the plain estimators."""
    history: Floats | None = None
    """A forecast's past rows, each rescaled from its own day's volatilities to the forecast ones."""
    details: Details = field(default_factory=dict)
    """What else was learnt from the data, such as the tilting threshold or the rows' autocorrelation."""

    @property
    def k(self) -> int:
        return self.loadings.shape[1]

    def covariance_times(self, columns: Floats) -> Floats:
        """Σ · columns, with any covariates' part."""
        products = self.precision.solve(columns)
        if covariates := self.covariates:
            return covariates.share * products + covariates.loadings @ (covariates.loadings.T @ columns)
        return products

    def variances(self, weights: Floats) -> Floats:
        """w′Σw for each column w."""
        return np.einsum("ij,ij->j", weights, self.covariance_times(weights))


@dataclass(frozen=True)
class FactorCount:
    """The number of factors by every criterion."""

    k: int
    """By the criterion asked for: what `ipod` would use."""
    criteria: dict[str, int]
    eigenvalues: Floats
    """All that are not zero, largest first."""
    loadings: Floats
    """p × K, for the standardised variables."""
    max_k: int
    """The largest K that was considered."""

    @property
    def explained(self) -> Floats:
        """The cumulative share of the variance."""
        return self.eigenvalues.cumsum() / self.eigenvalues.sum()

    @property
    def ratios(self) -> Floats:
        return self.eigenvalues[:-1] / self.eigenvalues[1:]

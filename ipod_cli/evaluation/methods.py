"""The methods that `compare` knows. To add one, write a function in `rivals` and a line in `METHODS`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from enum import Flag, auto
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import diags_array

from ipod_cli.arrays import Floats
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.likelihood import factor_lasso, graphical_lasso, strict_factor_model
from ipod_cli.evaluation.rivals.masks import banding, poet, tapering
from ipod_cli.evaluation.rivals.spectral import diagonal, ledoit_wolf, nonlinear_shrinkage, sample_inverse
from ipod_cli.linalg.precision import scale_symmetric
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.estimation import IpodOptions, Options, Tilting, TiltOptions
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers

type Fitter = Callable[[Observations, CompareOptions, Workers], Fit]
type Renewal = Callable[[Observations], Fit]
"""From the latest rows, the fit for the next."""
type Follower = Callable[[Observations, CompareOptions, Workers], Renewal]

_DENSE_MATRICES = 12
_fillings: WeakKeyDictionary[Observations, Floats] = WeakKeyDictionary()
_shared: dict[Observations, dict[Options, Any]] = {}


class Trait(Flag):
    DEFAULT = auto()
    """It runs unless --methods says otherwise."""
    GRAPH = auto()
    """The zeros of its Ωε mean something."""
    DENSE = auto()
    """It works on p × p arrays."""
    SLOW = auto()
    """Its tuning walks long CLIME paths."""


DEFAULT, GRAPH, DENSE, SLOW = Trait

UNNAMED_LIMITS = {SLOW: 150, DENSE: 1_000}
"""Above this many variables, a method with the trait runs only when it is named."""


@dataclass(frozen=True)
class Method:
    fit: Fitter
    description: str
    traits: Trait
    follow: Follower | None = None
    """For a forecast: it learns its parameters from some rows, and keeps them as later ones arrive."""

    @classmethod
    def forecasting(cls, follow: Follower, description: str, traits: Trait) -> Method:
        return cls(lambda data, *rest: follow(data, *rest)(data), description, traits, follow)

    def renewal(self, data: Observations, options: CompareOptions, workers: Workers) -> Renewal:
        """The other methods are fitted afresh each time."""
        if self.follow:
            return self.follow(data, options, workers)
        return lambda latest: self.fit(latest, options, workers)

    def require_room(self, p: int, named: bool, jobs: int) -> None:
        for trait, limit in UNNAMED_LIMITS.items():
            if trait in self.traits and p > limit and not named:
                raise InputError(f"slow above {limit:,} variables: name it in --methods to run it")
        if DENSE in self.traits:
            remedy = "keep fewer variables with --top or --columns"
            require_memory(8 * p**2 * _DENSE_MATRICES * jobs, "it", remedy)


def _ipod(plain: bool = False, factors: bool = True) -> Fitter:
    def fit(data: Observations, options: CompareOptions, workers: Workers) -> Fit:
        from ipod_cli.estimators.ipod import solve_ipod

        k = options.k if factors else 0
        settings = IpodOptions(k=k, plain=plain, standardize=options.standardize, seed=options.seed)
        return _solved(solve_ipod, data, settings, workers)

    return fit


def _ipod_forecast(data: Observations, options: CompareOptions, workers: Workers) -> Renewal:
    from ipod_cli.estimators.forecast.forecaster import Forecaster

    forecaster = Forecaster.learn(data, lambda steady: _ipod()(steady, options, workers), workers)
    return lambda latest: forecaster.after(latest, workers)


def _tilt(type: Tilting, plain: bool = False) -> Fitter:
    def fit(data: Observations, options: CompareOptions, workers: Workers) -> Fit:
        from ipod_cli.estimators.tilt import solve_tilt

        settings = TiltOptions(
            type=type, k=options.k, plain=plain, standardize=options.standardize, seed=options.seed
        )
        return _solved(solve_tilt, data, settings, workers)

    return fit


def _solved(solve: Callable[..., Fit], data: Observations, settings: Options, workers: Workers) -> Fit:
    from ipod_cli.estimators.pipeline import choose_factors
    from ipod_cli.estimators.problem import Problem

    shared, common = _shared.get(data, {}), Options.of(asdict(settings))
    if common not in shared:
        with Problem.of(data, common, workers) as problem:
            shared[common] = choose_factors(problem)
    with shared[common][0].standardisation.naming_errors():
        return solve(*shared[common], settings)


@contextmanager
def sharing(data: Observations) -> Iterator[None]:
    """Inside, the methods that start alike standardise these rows, and choose K for them, only once."""
    _shared[data] = {}
    try:
        yield
    finally:
        del _shared[data]


def rival(estimator: Callable[[Floats], Estimate]) -> Fitter:
    return _factor_rival(lambda rows, k: estimator(rows))


def _factor_rival(estimator: Callable[[Floats, int | None], Estimate]) -> Fitter:
    def fit(data: Observations, options: CompareOptions, workers: Workers) -> Fit:
        sample = _Standardised(data, options, workers)
        return sample.fit(estimator(sample.rows, options.k))

    return fit


def _dynamic_rival(name: str) -> Follower:
    def follow(data: Observations, options: CompareOptions, workers: Workers) -> Renewal:
        from ipod_cli.evaluation.rivals import dynamic  # scipy.signal is slow to import.

        forecast = getattr(dynamic, name)(_Standardised(data, options, workers).rows)
        return lambda latest: rival(forecast)(latest, options, workers)

    return follow


class _Standardised:
    """The rows that a rival takes, and the way back from its estimate to the data's units."""

    def __init__(self, data: Observations, options: CompareOptions, workers: Workers) -> None:
        values = _completed(data, workers)
        self.mean, self._scale, self._covariates = values.mean(axis=0), values.std(axis=0), data.covariates
        self.units = self._scale if options.standardize else np.ones(data.p)
        self.rows = (data.design.contrasts(values) if data.design else values - self.mean) / self.units

    def fit(self, estimate: Estimate) -> Fit:
        graph, units = estimate.graph, self.units
        if graph is None:
            graph = diags_array(estimate.precision.diagonal(), format="csr")
        loadings = np.empty((len(units), 0)) if estimate.loadings is None else estimate.loadings
        precision = estimate.precision.scaled(1 / units)
        return Fit(
            method="",
            precision=precision,
            residual_precision=scale_symmetric(graph, 1 / units),
            loadings=loadings * units[:, None],
            mean=self.mean,
            scale=self._scale,
            positive_definite=precision.is_positive_definite(),
            covariates=self._covariates,
            details=dict(estimate.tuning),
        )


def _completed(data: Observations, workers: Workers) -> Floats:
    """The rivals can't take gaps. They share one filling, by our model, for as long as the data lives."""
    from ipod_cli.estimators.pipeline import completed

    if data not in _fillings:
        _fillings[data] = completed(data, workers) if np.isnan(data.values).any() else data.values
    return _fillings[data]


METHODS = {
    "ipod": Method(_ipod(), "The default of the ipod command", DEFAULT | GRAPH),
    "ipod-forecast": Method.forecasting(_ipod_forecast, "ipod --forecast; walking forward", DEFAULT | GRAPH),
    "ipod-plain": Method(_ipod(plain=True), "The paper's IPOD, with λ by BIC", DEFAULT | GRAPH | SLOW),
    "clime": Method(_ipod(plain=True, factors=False), "CLIME without factors", DEFAULT | GRAPH | SLOW),
    "tilt": Method(_tilt("single"), "The default of the tilt command: single tilting", DEFAULT | GRAPH),
    "tilt-double": Method(_tilt("double"), "Double tilting", GRAPH),
    "tilt-separate": Method(_tilt("separate"), "Separate tilting", GRAPH),
    "tilt-plain": Method(_tilt("single", plain=True), "Raw single tilting", DENSE),
    "tilt-double-plain": Method(_tilt("double", plain=True), "Raw double tilting", DENSE),
    "tilt-separate-plain": Method(_tilt("separate", plain=True), "Raw separate tilting", DENSE),
    "sample": Method(rival(sample_inverse), "The inverse of the sample covariance", DEFAULT),
    "diagonal": Method(rival(diagonal), "Independent variables", DEFAULT | GRAPH),
    "ledoit-wolf": Method(rival(ledoit_wolf), "Linear shrinkage towards the identity", DEFAULT),
    "nonlinear-shrinkage": Method(rival(nonlinear_shrinkage), "Each eigenvalue shrunk on its own", DEFAULT),
    "thresholding": Method(rival(partial(poet, k=0)), "Soft-thresholded covariance", DEFAULT | DENSE),
    "banding": Method(rival(banding), "Banded Cholesky factor, for ordered variables", GRAPH | DENSE),
    "tapering": Method(rival(tapering), "Tapered covariance, for ordered variables", DENSE),
    "factor-model": Method(_factor_rival(strict_factor_model), "Strict factor model", DEFAULT | GRAPH),
    "poet": Method(_factor_rival(poet), "Factors and a thresholded residual covariance", DEFAULT | DENSE),
    "glasso": Method(rival(graphical_lasso), "Graphical lasso; slow", GRAPH | DENSE),
    "factor-glasso": Method(_factor_rival(factor_lasso), "Factor graphical lasso; slow", GRAPH | DENSE),
    "ewma": Method.forecasting(
        _dynamic_rival("exponentially_weighted"),
        "Exponentially weighted, and shrunk; walking forward",
        DEFAULT,
    ),
    "dcc-nl": Method.forecasting(
        _dynamic_rival("dcc_nl"), "GARCH and dynamic correlations; walking forward", DEFAULT | DENSE
    ),
}


def select_methods(names: Sequence[str], walk_forward: bool) -> list[str]:
    """Expand `default` and `all`, and refuse unknown names. Only walking forward do they hold forecasts."""
    usable = [name for name, method in METHODS.items() if walk_forward or not method.follow]
    groups = {"default": [name for name in usable if DEFAULT in METHODS[name].traits], "all": usable}
    for name in names:
        if name not in METHODS and name not in groups:
            guesses = get_close_matches(name, METHODS, 1)
            hint = f"Did you mean {guesses[0]}? " if guesses else ""
            raise InputError(f"--methods has no {name!r}. {hint}The methods are {', '.join(METHODS)}")
        if name not in usable and name not in groups:
            raise InputError(f"{name} forecasts the next row from those before it: give --walk-forward")
    return list(dict.fromkeys(each for name in names or ["default"] for each in groups.get(name, [name])))

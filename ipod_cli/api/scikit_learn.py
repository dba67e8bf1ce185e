"""The estimators behind scikit-learn's covariance interface."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted, validate_data

from ipod_cli.api import functions
from ipod_cli.arrays import Floats
from ipod_cli.data.names import make_unique
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES
from ipod_cli.options.estimation import IpodOptions, Options, TiltOptions
from ipod_cli.options.running import RunOptions
from ipod_cli.results.result import Result
from ipod_cli.runtime.machine import require_memory

_AS_GIVEN = {
    "transform": "none",
    "subject": "none",
    "row_labels": False,
    "transpose": False,
    "columns": "*",
    "continuous": "*",
    "keep_values": "*",
    "keep_flat": True,
}
"""No reading of the values is guessed at: a pipeline has no way to answer."""


class _Covariance(EmpiricalCovariance):
    """After `fit`: dense `precision_` and `covariance_`, `location_`, and the whole `Result` as `result_`."""

    store_precision = True  # Read by the inherited methods.

    _estimate: Callable[..., Result]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate from n × p observations.

        Callers need all p columns back. So one that `result_` leaves out, being constant or nearly so, is
        taken as independent of the rest. A constant one gets the least variance of those that were kept.
        """
        values = validate_data(
            self, X, dtype=np.float64, ensure_min_samples=MIN_ROWS, ensure_min_features=MIN_VARIABLES
        )
        p = values.shape[1]
        require_memory(
            5 * 8 * p**2, "a dense precision_ and covariance_", "use ipod_cli.ipod, which has none"
        )
        given = getattr(self, "feature_names_in_", [f"x{j}" for j in range(p)])
        names = pd.Index(make_unique(list(given))[0])
        frame = pd.DataFrame(values, columns=names, copy=False)
        self.result_ = self._estimate(frame, **_AS_GIVEN, **self.get_params())
        kept = names.get_indexer(self.result_.names)
        variances = values.var(axis=0)
        variances[np.ptp(values, axis=0) == 0] = variances[kept].min()
        self.location_ = values.mean(axis=0)
        self.precision_ = np.diag(1 / variances)
        self.precision_[np.ix_(kept, kept)] = self.result_.to_dense()
        units = np.sqrt(np.outer(variances, variances))  # Inverting without them keeps the digits.
        inverse = np.linalg.inv(self.precision_ * units) * units
        self.covariance_ = (inverse + inverse.T) / 2
        return self

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """The squared Mahalanobis distance of each row from `location_`."""
        check_is_fitted(self)
        centred = validate_data(self, X, reset=False) - self.location_
        return np.einsum("ij,ij->i", centred @ self.precision_, centred)

    def score(self, X_test: ArrayLike, y: object = None) -> float:
        """The mean Gaussian log-likelihood of the rows; −∞ if a `plain` estimate is not positive definite."""
        distances = self.mahalanobis(X_test)
        if not self.result_.positive_definite:
            return -np.inf
        log_det = np.linalg.slogdet(self.precision_).logabsdet
        return float(log_det - distances.mean() - len(self.precision_) * np.log(2 * np.pi)) / 2


def _constructor(options: type[Options]) -> Callable[..., None]:
    """An `__init__` that takes an estimator's options and `jobs`. scikit-learn reads its signature."""

    @functions.accepts(
        options, RunOptions, also=("forecast", "horizon"), without=("scheduler", "strict", "progress")
    )
    def __init__(self: _Covariance, **parameters: Any) -> None:
        for name, value in parameters.items():
            setattr(self, name, value)

    return __init__


class IpodCovariance(_Covariance):
    """`ipod_cli.ipod` as a scikit-learn covariance estimator. The parameters are that function's keywords."""

    __init__ = _constructor(IpodOptions)
    _estimate = staticmethod(functions.ipod)


class TiltCovariance(_Covariance):
    """`ipod_cli.tilt` as a scikit-learn covariance estimator. The parameters are that function's keywords."""

    __init__ = _constructor(TiltOptions)
    _estimate = staticmethod(functions.tilt)


# skfolio takes only instances of its own abstract class, whose interface these have.
with suppress(ImportError):
    from skfolio.moments import BaseCovariance

    BaseCovariance.register(_Covariance)

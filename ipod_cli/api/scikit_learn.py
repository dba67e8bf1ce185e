"""The estimators behind scikit-learn's covariance interface."""

import sys
from abc import ABC, abstractmethod
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted, validate_data

from ipod_cli.api import functions
from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import MIN_ROWS, MIN_VARIABLES
from ipod_cli.options.estimation import Criterion, Tilting, Tuning
from ipod_cli.results.result import Result
from ipod_cli.runtime.machine import require_memory


class _Covariance(EmpiricalCovariance, ABC):
    """After `fit`: dense `precision_` and `covariance_`, `location_`, and the whole `Result` as `result_`."""

    store_precision = True  # Read by the inherited methods.

    def __new__(cls, **_: object) -> Self:
        # skfolio takes only instances of its own abstract class, whose interface this one has.
        if moments := sys.modules.get("skfolio.moments"):
            moments.BaseCovariance.register(cls)
        return super().__new__(cls)

    @abstractmethod
    def _estimate(self, frame: pd.DataFrame) -> Result: ...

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
        names = pd.Index(getattr(self, "feature_names_in_", [f"x{j}" for j in range(p)]))
        self.result_ = self._estimate(pd.DataFrame(values, columns=names, copy=False))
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

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean Gaussian log-likelihood of the rows; −∞ if a `plain` estimate is not positive definite."""
        distances = self.mahalanobis(X)
        if not self.result_.positive_definite:
            return -np.inf
        log_det = np.linalg.slogdet(self.precision_).logabsdet
        return float(log_det - distances.mean() - len(self.precision_) * np.log(2 * np.pi)) / 2


class IpodCovariance(_Covariance):
    """`ipod_cli.ipod` as a scikit-learn covariance estimator. The parameters are that function's keywords."""

    def __init__(
        self,
        *,
        k: int | None = None,
        criterion: Criterion | None = None,
        max_k: int | None = None,
        lam: float | None = None,
        tune: Tuning | None = None,
        gamma: float | None = None,
        plain: bool = False,
        blend: bool = True,
        standardize: bool = True,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.k = k
        self.criterion = criterion
        self.max_k = max_k
        self.lam = lam
        self.tune = tune
        self.gamma = gamma
        self.plain = plain
        self.blend = blend
        self.standardize = standardize
        self.seed = seed
        self.jobs = jobs

    def _estimate(self, frame: pd.DataFrame) -> Result:
        return functions.ipod(frame, transform="none", row_labels=False, **self.get_params())


class TiltCovariance(_Covariance):
    """`ipod_cli.tilt` as a scikit-learn covariance estimator. The parameters are that function's keywords."""

    def __init__(
        self,
        *,
        k: int | None = None,
        type: Tilting = "single",
        threshold: float | Literal["auto", "cv"] = "auto",
        max_controls: int | None = None,
        blend: bool = True,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.k = k
        self.type = type
        self.threshold = threshold
        self.max_controls = max_controls
        self.blend = blend
        self.seed = seed
        self.jobs = jobs

    def _estimate(self, frame: pd.DataFrame) -> Result:
        return functions.tilt(frame, transform="none", row_labels=False, **self.get_params())

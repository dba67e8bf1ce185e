"""model.npz: every array of a fit, in plain numpy form. It holds no pickle, so loading runs no code."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.data.preparation.applying import Preparation
from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Calibration, Covariates, Lags, Latent, PairTests, PrincipalFactors
from ipod_cli.estimators.lags.autoregression import Autoregression
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.network import NamedFit

_ARRAYS = ("loadings", "mean", "scale", "scores", "eigenvalues", "lambdas", "stopped", "history")
_TESTS = ("tests", "pair_tests")
_TEST_PARTS = tuple(part.name for part in fields(PairTests))
_LAG_PARTS = ("on_scores", "loadings", "weights")
_SPARSE_PARTS = ("data", "indices", "indptr")


def write_model(fit: NamedFit, path: Path) -> None:
    arrays: dict[str, Any] = {name: getattr(fit, name) for name in _ARRAYS}
    arrays |= {"basis": fit.precision.basis, "weights": fit.precision.weights}
    matrices = {
        "sparse": fit.precision.sparse,
        "residual_precision": fit.residual_precision,
        "stability": fit.stability,
        "lags": fit.lags and fit.lags.autoregression.coefficients,
    }
    for name, matrix in matrices.items():
        arrays |= {f"{name}_{part}": getattr(matrix, part, None) for part in _SPARSE_PARTS}
    for name, tests in {
        "tests": fit.tests,
        "pair_tests": fit.pair_tests,
        "lags": fit.lags and fit.lags.tests,
    }.items():
        arrays |= {f"{name}_{part}": getattr(tests, part, None) for part in _TEST_PARTS}
    if fit.lags:
        arrays |= {f"lags_{part}": getattr(fit.lags.autoregression, part) for part in _LAG_PARTS}
        arrays |= {"lags_count": fit.lags.autoregression.lags, "lags_spreads": fit.lags.spreads}
    if fit.covariates:
        arrays |= {"covariate_loadings": fit.covariates.loadings, "residual_share": fit.covariates.share}
    if principal := fit.principal_factors:
        arrays |= {"principal_portfolios": principal.portfolios, "principal_shares": principal.shares}
    arrays["excess_variances"] = fit.latent and fit.latent.excess_variances
    arrays["prospects"] = fit.calibration and astuple(fit.calibration)
    arrays |= fit.preparation.to_arrays() if fit.preparation else {}
    labels: dict[str, Any] = {
        "names": fit.names,
        "row_label_name": fit.row_label_name,
        "annotations": fit.annotations,
    }
    (labels if isinstance(fit.row_labels, list) else arrays)["row_labels"] = fit.row_labels
    arrays["labels"] = np.frombuffer(json.dumps(labels).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def read_model(path: Path, size: int | None) -> dict[str, Any]:
    """The fields of `NamedFit` that the file holds. It was written with `size` bytes."""
    if not path.is_file() or size not in (None, path.stat().st_size):
        raise InputError(f"{path} is missing or damaged")
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # numpy can stop short of a checksum, and a damaged length hides members in a comment.
                if archive.testzip() or any(member.comment for member in archive.infolist()):
                    raise ValueError("its checksums do not match")
            file.seek(0)
            return _fields(dict(np.load(file, allow_pickle=False)))
        except MemoryError:
            raise
        except Exception as error:  # zipfile and numpy raise a dozen kinds on bad bytes.
            raise InputError(f"{path} is damaged: {error}") from None


def _fields(arrays: Mapping[str, Any]) -> dict[str, Any]:
    p = len(arrays["mean"])

    def sparse(name: str, width: int = p) -> csr_array:
        matrix = csr_array(tuple(arrays[f"{name}_{part}"] for part in _SPARSE_PARTS), shape=(p, width))
        matrix.check_format()  # scipy trusts the indices from here on.
        return matrix

    def tests(name: str) -> PairTests:
        return PairTests(*(arrays[f"{name}_{part}"] for part in _TEST_PARTS))

    covariates = lags = principal = None
    if "lags_count" in arrays:
        dense = (arrays[f"lags_{part}"] for part in _LAG_PARTS)
        autoregression = Autoregression(sparse("lags", p * int(arrays["lags_count"])), *dense)
        lags = Lags(autoregression, tests("lags"), arrays["lags_spreads"])
    if "covariate_loadings" in arrays:
        covariates = Covariates(arrays["covariate_loadings"], float(arrays["residual_share"]))
    if "principal_shares" in arrays:
        principal = PrincipalFactors(arrays["principal_portfolios"], arrays["principal_shares"])
    return {
        "principal_factors": principal,
        "covariates": covariates,
        "lags": lags,
        "latent": Latent(arrays["excess_variances"]) if "excess_variances" in arrays else None,
        "calibration": Calibration(*arrays["prospects"].tolist()) if "prospects" in arrays else None,
        "preparation": Preparation.from_arrays(arrays) if "preparation" in arrays else None,
        **{name: tests(name) for name in _TESTS if f"{name}_source" in arrays},
        **{name: arrays.get(name) for name in (*_ARRAYS, "row_labels")},
        **json.loads(arrays["labels"].tobytes()),
        "precision": Precision(sparse("sparse"), arrays["basis"], arrays["weights"]),
        "residual_precision": sparse("residual_precision"),
        "stability": sparse("stability") if "stability_data" in arrays else None,
    }

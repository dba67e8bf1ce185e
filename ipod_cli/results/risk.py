"""The risk of portfolios under a result's matrix."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import first_few
from ipod_cli.data.side_files import read_weights
from ipod_cli.data.table.labelled import errors_about
from ipod_cli.errors import InputError
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.network import NamedFit


@dataclass(frozen=True)
class Portfolios:
    names: list[str]
    weights: Floats
    """A row for each of a result's variables, and a column for each portfolio."""

    @classmethod
    def of(cls, given: Any, result: NamedFit) -> Self:
        """From a file, a DataFrame, a Series or a dict, by name; or from an array, by position."""
        if isinstance(given, str | os.PathLike):
            with errors_about("standard input" if str(given) == "-" else os.fspath(given)):
                return cls._aligned(*read_weights(os.fspath(given), result.names), result)
        import pandas as pd

        try:
            table = pd.DataFrame(pd.Series(given) if _is_flat(given) else given, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"the weights must be numbers: {error}") from None
        if not (isinstance(given, Mapping) or hasattr(given, "loc")):
            if len(table) != len(result.names):
                raise InputError(f"there are {len(table):,} weights for {len(result.names):,} variables")
            table.index = pd.Index(result.names)
        return cls._aligned([*map(str, table.index)], [*map(str, table.columns)], table.to_numpy(), result)

    @classmethod
    def _aligned(cls, variables: list[str], names: list[str], given: Floats, result: NamedFit) -> Self:
        given, known = np.where(np.isnan(given), 0, given), set(result.names)
        left_out = {item for note in result.notes for item in note.items}.difference(known)
        familiar = known | left_out
        listed, counts = np.unique(np.array(variables, object), return_counts=True)
        holdings = list(zip(variables, given, strict=True))
        faults = {
            "the result has no variable named": [name for name in variables if name not in familiar],
            "the fit left out, and so has no risk for": [
                a for a, row in holdings if a in left_out and row.any()
            ],
            "there are several rows for": list(listed[counts > 1]),
            "there is an infinite weight on": [name for name, row in holdings if np.isinf(row).any()],
        }
        if found := [f"{fault} {first_few(items)}" for fault, items in faults.items() if items]:
            raise InputError("; ".join(found))
        rows = [row for row, name in enumerate(variables) if name in known]
        weights = np.zeros((len(known), len(names)))
        weights[positions_of([variables[row] for row in rows], result.names)] = given[rows]
        return cls(names, weights)


def risk_sheet(result: NamedFit, portfolios: Portfolios) -> Sheet:
    """The variance is the matrix's. It is split as the model of factors and edges would split it."""
    weights = portfolios.weights
    variances = np.einsum("ij,ij->j", weights, result.covariance_times(weights))
    common = ((result.loadings.T @ weights) ** 2).sum(axis=0)
    own = np.einsum("ij,ij->j", weights, Precision.from_matrix(result.residual_precision).solve(weights))
    specific = variances
    if covariates := result.covariates:
        specific = variances - ((covariates.loadings.T @ weights) ** 2).sum(axis=0)
    specific = (specific * own / np.where(own > 0, own + common, 1)).clip(0, variances)
    return Sheet.of(
        {
            "portfolio": portfolios.names,
            "volatility": np.sqrt(variances),
            "factor_volatility": np.sqrt(variances - specific),
            "specific_volatility": np.sqrt(specific),
        }
    )


def contributions_sheet(result: NamedFit, portfolios: Portfolios) -> Sheet:
    """wⱼ(Σw)ⱼ/√(w′Σw) for each holding, which sum to the portfolio's volatility."""
    weights = portfolios.weights
    parts = weights * result.covariance_times(weights)
    portfolio, variable = np.nonzero(weights.T)
    return Sheet.of(
        {
            "portfolio": np.array(portfolios.names, object)[portfolio],
            "variable": np.array(result.names, object)[variable],
            "weight": weights[variable, portfolio],
            "contribution": parts[variable, portfolio] / np.sqrt(parts.sum(axis=0))[portfolio],
        }
    )


def _is_flat(given: Any) -> bool:
    return isinstance(given, Mapping) and all(map(np.isscalar, given.values()))

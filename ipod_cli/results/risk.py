"""The risk of portfolios under a result's matrix."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.data.formats.frame import known
from ipod_cli.data.names import positions_of
from ipod_cli.data.notes import first_few
from ipod_cli.data.side_files import read_weights
from ipod_cli.data.table.labelled import Table, errors_about
from ipod_cli.errors import InputError
from ipod_cli.evaluation.tails import tail_multiples
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.export.sheet import Columns, Sheet
from ipod_cli.results.network import NamedFit


@dataclass(frozen=True)
class Portfolios:
    names: list[str]
    weights: Floats
    """A row for each of a result's variables, and a column for each portfolio."""

    @classmethod
    def of(cls, given: Any, result: NamedFit | Table) -> Self:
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
    def _aligned(
        cls, variables: list[str], names: list[str], given: Floats, result: NamedFit | Table
    ) -> Self:
        given, fitted = np.where(np.isnan(given), 0, given), set(result.names)
        cash = {*compress(variables, known(variables, "cash"))}
        left_out = {item for note in result.notes for item in note.items} - fitted - cash
        familiar = fitted | left_out | cash
        holdings = list(zip(variables, given, strict=True))
        faults = {
            "the fit left out, and so has no risk for": [
                a for a, row in holdings if a in left_out and row.any()
            ],
            "there is an infinite weight on": [name for name, row in holdings if np.isinf(row).any()],
        }
        found = [f"{fault} {first_few(items)}" for fault, items in faults.items() if items]
        if unknown := [name for name in variables if name not in familiar]:
            found.append(
                f"the result has no variable named {first_few(unknown)} (name a riskless holding cash)"
            )
        if found:
            raise InputError("; ".join(found))
        rows = [row for row, name in enumerate(variables) if name in fitted]
        weights = np.zeros((len(fitted), len(names)))
        np.add.at(weights, positions_of([variables[row] for row in rows], result.names), given[rows])
        return cls(names, weights)

    def less(self, benchmark: str, result: NamedFit) -> Self:
        """The active weights. The benchmark is one of these portfolios, or else one of the variables."""
        if benchmark in self.names:
            held = self.weights[:, [self.names.index(benchmark)]]
        elif benchmark in result.names:
            held = np.equal(np.array(result.names, object), benchmark)[:, None].astype(float)
        else:
            raise InputError(f"--benchmark {benchmark} is no variable, and none of {first_few(self.names)}")
        return replace(self, weights=self.weights - held)


def risk_sheet(result: NamedFit, portfolios: Portfolios, level: float, benchmark: str | None) -> Sheet:
    weights = portfolios.weights
    variances = result.variances(weights)
    specific = _specific_variances(result, weights, variances)
    value_at_risk, shortfall = np.sqrt(variances) * tail_multiples(result, weights, level)
    columns: dict[str, Columns] = {
        "portfolio": portfolios.names,
        "volatility": np.sqrt(variances),
        "factor_volatility": np.sqrt(variances - specific),
        "specific_volatility": np.sqrt(specific),
        "value_at_risk": value_at_risk,
        "expected_shortfall": shortfall,
    }
    if benchmark is not None:
        columns["tracking_error"] = np.sqrt(result.variances(portfolios.less(benchmark, result).weights))
    return Sheet.of(columns)


def _specific_variances(result: NamedFit, weights: Floats, variances: Floats) -> Floats:
    """What the covariates leave is split by the principal factors, or else as the model would split it."""
    left, common = variances, ((result.factor_exposures.T @ weights) ** 2).sum(axis=0)
    if covariates := result.covariates:
        left = variances - ((covariates.loadings.T @ weights) ** 2).sum(axis=0)
    if result.principal_factors:
        return (left - common * (covariates.share if covariates else 1)).clip(0, variances)
    own = np.einsum("ij,ij->j", weights, Precision.from_matrix(result.residual_precision).solve(weights))
    return (left * own / np.where(own > 0, own + common, 1)).clip(0, variances)


def contributions_sheet(result: NamedFit, portfolios: Portfolios, benchmark: str | None) -> Sheet:
    """wⱼ(Σw)ⱼ/√(w′Σw) for each holding. They sum to the volatility, or to the tracking error."""
    weights = (portfolios if benchmark is None else portfolios.less(benchmark, result)).weights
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

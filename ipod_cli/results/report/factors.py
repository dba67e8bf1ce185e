"""The scree plot, and the variables that lead each factor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.results.highlights import leading_variables
from ipod_cli.results.report.graph import Variables

_LEAST_COMPONENTS = 20
_BARS = 12
_KEPT_PLACES = 4


@dataclass(frozen=True)
class Factor:
    leaders: str
    share: float
    """Of the variance of the standardised variables."""
    group: str | None
    """The one that holds most of that variance, and at least twice its share of the variables."""


@dataclass(frozen=True)
class FactorView:
    each: list[Factor]
    data: dict[str, Any]
    """What factors.js draws."""


def view_factors(loadings: Floats, eigenvalues: Floats | None, variables: Variables) -> FactorView:
    """`loadings` are those of the standardised variables."""
    k, scree = loadings.shape[1], None
    if eigenvalues is not None:
        shown = eigenvalues[: max(_LEAST_COMPONENTS, 2 * k)]
        scree = {"eigenvalues": shown, "shares": shown / eigenvalues.sum()}
    factors = [
        Factor(leading_variables(column, variables.titles), np.mean(column**2), _group(column, variables))
        for column in loadings.T
    ]
    return FactorView(factors, {"scree": scree, "bars": [_bars(column, variables) for column in loadings.T]})


def _group(loadings: Floats, variables: Variables) -> str | None:
    places = np.array([len(variables.groups) if place is None else place for place in variables.membership])
    variances = np.bincount(places, loadings**2)
    best = variances.argmax()
    stands_out = variances[best] > max(0.5, 2 * np.mean(places == best)) * variances.sum()
    return variables.groups[best] if stands_out and best < len(variables.groups) else None


def _bars(loadings: Floats, variables: Variables) -> dict[str, Any]:
    """The largest loadings from top to bottom. A weaker side keeps a few places, so a contrast shows."""
    order = np.argsort(-loadings, kind="stable")
    strength = np.abs(loadings)
    notable = strength.max() / 4
    for side, sign in (order[:_KEPT_PLACES], 1), (order[-_KEPT_PLACES:], -1):
        strength[side[sign * loadings[side] > notable]] = np.inf
    shown = order[np.isin(order, np.argsort(-strength, kind="stable")[:_BARS])]
    return {
        "names": [variables.names[j] for j in shown],
        "labels": [variables.labels[j] for j in shown],
        "loadings": loadings[shown],
    }

"""The scree plot, and the variables that lead each factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.results.highlights import leading_variables

_LEAST_COMPONENTS = 20
_BARS = 12
_KEPT_PLACES = 4


@dataclass(frozen=True)
class FactorView:
    k: int
    leaders: list[str]
    """A phrase for each factor."""
    explained: float | None
    """The share of the variance in the first K components. None without a spectrum."""
    data: dict[str, Any]
    """What factors.js draws."""


def view_factors(loadings: Floats, eigenvalues: Floats | None, names: Sequence[str]) -> FactorView:
    """`loadings` are those of the standardised variables."""
    k = loadings.shape[1]
    explained, scree = None, None
    if eigenvalues is not None:
        shares, shown = eigenvalues / eigenvalues.sum(), max(_LEAST_COMPONENTS, 2 * k)
        explained = float(shares[:k].sum())
        scree = {"eigenvalues": eigenvalues[:shown], "shares": shares[:shown]}
    return FactorView(
        k=k,
        leaders=[leading_variables(column, names) for column in loadings.T],
        explained=explained,
        data={"k": k, "scree": scree, "bars": [_bars(column, names) for column in loadings.T]},
    )


def _bars(loadings: Floats, names: Sequence[str]) -> dict[str, Any]:
    """The largest loadings from top to bottom. A weaker side keeps a few places, so a contrast shows."""
    order = np.argsort(-loadings, kind="stable")
    strength = np.abs(loadings)
    notable = strength.max() / 4
    for side, sign in (order[:_KEPT_PLACES], 1), (order[-_KEPT_PLACES:], -1):
        strength[side[sign * loadings[side] > notable]] = np.inf
    shown = order[np.isin(order, np.argsort(-strength, kind="stable")[:_BARS])]
    return {"names": [names[j] for j in shown], "loadings": loadings[shown]}

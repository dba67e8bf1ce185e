"""What a summary for readers points out, such as the variables that lead a factor."""

from collections.abc import Sequence

import numpy as np

from ipod_cli.arrays import Floats, Indices

CRITERIA = {
    "fit": "penalised likelihood of the whole model",
    "ratio": "ratio of adjacent eigenvalues",
    "growth": "growth ratio (Ahn and Horenstein)",
    "ic1": "Bai and Ng's IC1",
    "ic2": "Bai and Ng's IC2",
    "ic3": "Bai and Ng's IC3",
    "onatski": "Onatski's edge distribution",
    "parallel": "parallel analysis",
}
"""Each rule for the number of factors, in words."""
LOW_BLEND_WEIGHT = 0.5
"""Below this, factors and edges describe only part of the data."""
_LEADERS = 3
_HUBS = 5


def leading_variables(loadings: Floats, names: Sequence[str]) -> str:
    """Those that load most on one factor, and any that load at least half as much the other way."""
    oriented = loadings * np.sign(loadings[np.abs(loadings).argmax()])
    order = np.argsort(-oriented, kind="stable")
    along = [names[j] for j in order[:_LEADERS] if oriented[j] > 0]
    against = [names[j] for j in order[::-1][:_LEADERS] if -oriented[j] > oriented.max() / 2]
    return " against ".join(", ".join(side) for side in (along, against) if side) or "no variable"


def hubs(degree: Indices) -> Indices:
    """The few variables with most edges, if they have more than a typical one and than a chain's."""
    most = np.argsort(-degree, kind="stable")[:_HUBS]
    return most[degree[most] > max(2, np.median(degree))]

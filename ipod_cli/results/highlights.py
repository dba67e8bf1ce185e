"""What a summary for readers points out, such as the variables that lead a factor."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.data.notes import counted

CRITERIA = {
    "fit": "marginal likelihood of the whole model",
    "ratio": "ratio of adjacent eigenvalues",
    "growth": "growth ratio (Ahn and Horenstein)",
    "ic1": "Bai and Ng's IC1",
    "ic2": "Bai and Ng's IC2",
    "ic3": "Bai and Ng's IC3",
    "onatski": "Onatski's edge distribution",
    "parallel": "parallel analysis",
}
"""Each rule for the number of factors, in words."""
_KINDS = {
    "continuous": "as continuous",
    "ordinal": "as ordinal, cut from a normal law at thresholds",
    "censored": "as censored at a floor",
    "counts": "as Poisson counts around a log-normal rate",
}
_NOTABLE = 0.05
"""A change to the rows is worth a line from this share up."""
_LEADERS = 3
_HUBS = 5


def leading_variables(loadings: Floats, names: Sequence[str]) -> str:
    """Those that load most on one factor, and any that load at least half as much the other way."""
    oriented = loadings * np.sign(loadings[np.abs(loadings).argmax()])
    order = np.argsort(-oriented, kind="stable")
    along = [names[j] for j in order[:_LEADERS] if oriented[j] > 0]
    against = [names[j] for j in order[::-1][:_LEADERS] if -oriented[j] > oriented.max() / 2]
    return " against ".join(", ".join(side) for side in (along, against) if side) or "no variable"


def describe_rows(details: Mapping[str, Any], n: int) -> Iterator[str]:
    """What was done to the rows before they chose the factors and the edges."""
    if "across_subjects" in details:
        across = ", with variances taken across subjects" * details["across_subjects"]
        yield f"centred within each of {details['subjects']:,} subjects{across}"
    if abs(a := details.get("row_autocorrelation", 0)) >= _NOTABLE:
        yield f"read as a time series, and prewhitened for an autocorrelation of {a:.2f}"
    if details.get("row_volatility", 0) >= _NOTABLE:
        yield "weighted as under a multivariate t, so that the most volatile count for less"
    if (effective := details.get("effective_rows", n)) <= (1 - _NOTABLE) * n:
        yield f"counted as {effective:,} independent ones, allowing for covariates, copies and neighbours"


def describe_kinds(kinds: Mapping[str, int]) -> Iterator[str]:
    """How the cells were read, given the number of variables of each kind."""
    if set(kinds) - {"continuous"}:
        yield from (f"{counted(count, 'variable')} {_KINDS[kind]}" for kind, count in kinds.items())


def unconverged(details: Mapping[str, Any]) -> list[str]:
    """The loops that stopped at their limit."""
    return [
        name.removesuffix("_converged")
        for name, value in details.items()
        if name.endswith("_converged") and not value
    ]


def hubs(degree: Indices) -> Indices:
    """The few variables with most edges, if they have more than a typical one and than a chain's."""
    most = np.argsort(-degree, kind="stable")[:_HUBS]
    return most[degree[most] > max(2, np.median(degree))]

"""One method's line in a comparison."""

from dataclasses import dataclass, field

from ipod_cli.estimators.fit import Fit


@dataclass(frozen=True, kw_only=True)
class Score:
    """A figure is finite, or None where it does not apply or could not be had; `note` then says why."""

    method: str
    held_out_nll: float | None = None
    """Gaussian negative log-likelihood per held-out cell, of data standardised by the training rows."""
    held_out_se: float | None = None
    difference_se: float | None = None
    """The standard error of the difference from the least `held_out_nll`. Rows are paired, so it is small."""
    min_variance_risk: float | None = None
    """The standard deviation of the minimum-variance portfolio on held-out rows, in the data's units."""
    entropy_loss: float | None = None
    frobenius_loss: float | None = None
    spectral_loss: float | None = None
    false_positive_rate: float | None = None
    false_negative_rate: float | None = None
    f1: float | None = None
    k: int | None = None
    edges: int | None = None
    """None for a method that estimates no graph."""
    positive_definite: bool | None = None
    seconds: float | None = None
    """Of the fit to all rows."""
    note: str = ""
    fit: Fit | None = field(default=None, repr=False)
    """The estimate from all rows, which every figure but the held-out ones describes."""


TRUTH_FIGURES = (
    "entropy_loss",
    "frobenius_loss",
    "spectral_loss",
    "false_positive_rate",
    "false_negative_rate",
    "f1",
)
"""The fields of `Score` that need a known truth."""

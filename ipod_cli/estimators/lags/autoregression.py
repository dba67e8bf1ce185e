"""The model y(t) = μ + Bf(t) + e(t), with e(t) = Σₗ Aₗe(t − l) + ε(t), as a filter from rows to innovations.

Generalised least squares splits each row, given its past, into scores f̂ and a residual ê. An innovation is
y(t) − μ − Σₗ Aₗê(t − l) − Σₗ Γₗf̂(t − l), where the Γₗ are free. That is ε(t) plus B times the factors' own
innovations, and so follows the default estimator's model.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Mask
from ipod_cli.estimators.sample.panel import Panel
from ipod_cli.linalg.precision import Precision

_PASSES = 3
"""Scores and filled cells depend on the earlier rows, of which each pass takes in L more."""
_MOST_GUESSED = 0.25
"""An innovation is a gap if filled cells in its past could add this share to its variance."""


@dataclass(frozen=True, eq=False)
class Autoregression:
    coefficients: csr_array
    """[A₁, A₂, …], with a row for each target."""
    on_scores: Floats
    """[Γ₁, Γ₂, …]."""
    loadings: Floats
    weights: Floats
    """f̂ = weights′(y − Σₗ Aₗê(t − l)), and ê = y − loadings · f̂."""

    @classmethod
    def under(cls, coefficients: csr_array, loadings: Floats, residual: csr_array) -> Self:
        """With this B and this Ωε, and with Γ = 0."""
        (p, k), weighted = loadings.shape, residual @ loadings
        weights = weighted @ np.linalg.pinv(loadings.T @ weighted, hermitian=True)
        return cls(coefficients, np.zeros((p, k * coefficients.shape[1] // p)), loadings, weights)

    @property
    def lags(self) -> int:
        return self.coefficients.shape[1] // self.coefficients.shape[0]

    def past(self, deviations: Floats, panel: Panel, precision: Precision) -> tuple[Floats, Floats]:
        """[ê(t − 1), ê(t − 2), …] for each row, and the same of f̂. `precision` is that of the innovations.

        A gap gets its mean given its own row and the earlier ones. That keeps a regression on it unbiased.
        """
        from ipod_cli.estimators.latent.propagation import with_gaps_filled

        origin, explained = np.zeros(deviations.shape[1]), np.zeros(deviations.shape)
        predicted = explained
        for _ in range(_PASSES if self.loadings.size or np.isnan(deviations).any() else 1):
            filled = predicted + with_gaps_filled(deviations - predicted, origin, precision)
            scores = (filled - explained) @ self.weights
            past = self._lagged(filled - scores @ self.loadings.T, panel), self._lagged(scores, panel)
            explained = past[0] @ self.coefficients.T
            predicted = explained + past[1] @ self.on_scores.T
        return past

    def innovations(self, deviations: Floats, panel: Panel, precision: Precision) -> Floats:
        """With gaps where a row lacks its past, or a cell too much of it."""
        residuals, scores = self.past(deviations, panel, precision)
        innovations = deviations - residuals @ self.coefficients.T - scores @ self.on_scores.T
        innovations[~panel.has_past(self.lags)] = np.nan
        innovations[self._is_guessed(np.isnan(deviations), panel, precision)] = np.nan
        return innovations

    def _is_guessed(self, gaps: Mask, panel: Panel, precision: Precision) -> Mask:
        variances = 1 / precision.diagonal()
        return self._lagged(gaps * variances, panel) @ (self.coefficients**2).T > _MOST_GUESSED * variances

    def _lagged(self, rows: Floats, panel: Panel) -> Floats:
        """The earlier rows beside each other, with zeros from a break backwards."""
        lags = range(1, self.lags + 1)
        return np.hstack([np.roll(rows, lag, axis=0) * panel.has_past(lag)[:, None] for lag in lags])

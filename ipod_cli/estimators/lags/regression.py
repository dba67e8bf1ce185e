"""One step of Fisher scoring for the lags' coefficients, by generalised least squares (Zellner 1962).

Each variable's working response is its prediction plus its error given the other variables' errors. That
error is clear of the factors, and less noisy than its own. The variables are the p responses, then the past.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.selection import ridge
from ipod_cli.estimators.lags.autoregression import Autoregression
from ipod_cli.estimators.lags.series import Series
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.estimators.search import Model
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.design import Design
from ipod_cli.linalg.elimination import Elimination, Factor, affordable_core, factorise
from ipod_cli.linalg.precision import Precision, scale_symmetric
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers

_UNKNOWN = 100
"""Loadings times this leave their factors' values all but free."""
_COLLINEAR = 0.3
"""A variable is collinear if its errors given the rest have under this share of the model's variance."""
_LEAST_SHARE = 0.2
"""Of a variable's information that the factors and the others' gaps are taken to leave."""


@dataclass(frozen=True)
class Regression:
    correlation: Covariance
    spreads: Floats
    """What its variables were divided by."""
    n: int
    """The rows, less those that the means, the covariates and the past scores use up."""
    couplings: csr_array
    """Ωε with a unit diagonal."""
    roots: Floats
    """Of the information in each response."""
    totals: Floats
    """Responses × rows. Their products with the past are the right-hand side of the normal equations."""

    @classmethod
    def of(cls, series: Series, autoregression: Autoregression, model: Model, workers: Workers) -> Self:
        past, scores = series.past(autoregression, model.precision)
        (n, _), p, own = past.shape, len(model.loadings), series.design
        design = Design.of(own.groups, np.hstack([own.basis * np.sqrt(n), scores - scores.mean(axis=0)]))
        past = design.residuals(past)
        predicted = past @ autoregression.coefficients.T
        innovations = design.residuals(series.deviations[series.kept] - predicted)
        residual = _weights(model, innovations)
        precision = Precision.from_factors(residual, _UNKNOWN * model.loadings)
        couplings = scale_symmetric(residual, residual.diagonal() ** -0.5)
        missing = np.isnan(innovations).mean(axis=0)
        shares = precision.diagonal() / residual.diagonal() * (1 + missing - couplings**2 @ missing)
        information = residual.diagonal() * shares.clip(_LEAST_SHARE) * (1 - missing)
        errors = own.within(with_gaps_filled(innovations, np.zeros(p), precision) @ precision / information)
        errors = design.residuals(series.without_centring_bias(errors))
        variables, roots = np.vstack([(predicted + errors).T, past.T]), np.sqrt(information)
        spreads = np.sqrt(np.einsum("jt,jt->j", variables, variables)) + 1e-100
        variables /= spreads[:, None]
        correlation = replace(Covariance.from_root(variables, 1).correlation(ridge(n)), first_regressor=p)
        if n > len(variables):
            correlation = correlation.with_products(workers)
        totals = (errors * roots).T + couplings @ (predicted * roots).T
        return cls(correlation, spreads, n - design.rank + 1, couplings, roots, totals)

    @property
    def heteroscedasticity(self) -> float:
        """The factor by which volatile spells make a typical product of the present and the past noisier."""
        parts = np.split(self.correlation.root, [len(self.roots)])
        present, past = (np.einsum("jt,jt->t", part, part) for part in parts)
        return max(float(np.mean(present * past) / (present.mean() * past.mean())), 1.0)

    def coefficients(self, sets: Sets) -> csr_array:
        """[A₁, A₂, …], with each set's members for its owner's sources."""
        p, targets, sources = len(sets), sets.owners[~sets.is_owner], sets.members[~sets.is_owner]
        products = np.array(
            [self.totals[j] @ self.correlation.root[k] for j, k in zip(targets, sources, strict=True)]
        )
        values = self._information(sets)[1].solve(products[:, None])[:, 0]
        values /= self.roots[targets] * self.spreads[sources]
        return csr_array((values, (targets, sources - p)), shape=(p, sets.p - p))

    def variances(self, sets: Sets) -> Floats:
        """Of the same coefficients between the correlation's variables, from one row with unit errors."""
        matrix, factor = self._information(sets)
        return csr_array((factor.into_inverse(), matrix.indices, matrix.indptr)).diagonal()

    def _information(self, sets: Sets) -> tuple[csr_array, Factor]:
        """Links j ← k and i ← m share Ωⱼᵢ times the correlation of k and m."""
        targets, sources = sets.owners[~sets.is_owner], sets.members[~sets.is_owner]
        matrix = self.couplings[targets][:, targets].sorted_indices()
        matrix.data *= self.correlation.entries(*(sources[each] for each in matrix.tocoo().coords))
        factor = factorise(matrix)
        assert factor is not None  # By Schur's product theorem.
        return matrix, factor


def _weights(model: Model, innovations: Floats) -> csr_array:
    """Ωε, but with some variables taken as unlinked, whose least squares is then ordinary.

    Those are the collinear ones, whose errors given the rest are far smaller than a regularised Ωε says. They
    are all the variables where its factor would fill in too far.
    """
    residual, precision, variances = model.residual, model.precision, np.nanvar(innovations, axis=0) + 1e-12
    errors, diagonal = np.nan_to_num(innovations) @ precision, residual.diagonal()
    observed = np.isfinite(innovations).mean(axis=0)
    is_collinear = errors.var(axis=0) < _COLLINEAR * precision.diagonal() * observed
    is_linked = ~is_collinear & bool(Elimination.plan(residual, affordable_core(len(diagonal))))
    alone = np.where(is_collinear, 1 / variances, diagonal) * ~is_linked
    return csr_array(scale_symmetric(residual, is_linked.astype(float)) + diags_array(alone)).sorted_indices()

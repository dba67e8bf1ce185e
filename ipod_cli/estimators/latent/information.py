"""The share of a pair's information that inexact cells leave (Orchard and Woodbury 1972).

In expected rows, an edge of the fitted model has its full size but more noise. Any other pair is drawn
towards 0 by that share. The observed information is that of Gaussian rows with the covariance M of the
posterior means, where complete rows would have C. Both are taken given the factor scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, triu

from ipod_cli.arrays import Floats, Indices, Mask, Singles
from ipod_cli.estimators.edges.partial import ConditioningSets, Partials, nuisance_terms
from ipod_cli.estimators.latent.probes import Probes
from ipod_cli.estimators.sample.rows import AMPLE_ROWS
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import product
from ipod_cli.linalg.regression import Submatrices
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.kernels import kernel
from ipod_cli.runtime.workers import Workers, blocks

_LEAST_SHARE, _RIDGE = 1e-3, 1e-4
_MOST_NUISANCE_EDGES, _EDGES_PER_TASK = 8, 512


@dataclass(frozen=True)
class Information:
    observed: Covariance
    complete: Covariance
    """M and C, on one scale."""
    graph: csr_array
    """The fitted edges, with their evidence."""
    edge_shares: csr_array
    residual_shares: Floats
    """For each variable's residual on its neighbours."""
    overlaps: Covariance
    """How much more often than by chance two variables are well observed in the same rows."""
    cancelled: Floats
    """For two variables, the product of these is the share of the probes' noise that is orthogonal."""
    probes_per_row: float
    is_closed: bool = False
    """Whether only the fitted edges may be selected."""

    @classmethod
    def of(
        cls,
        complete: Covariance,
        observed: Covariance,
        residual: csr_array,
        loadings: Floats,
        graph: csr_array,
        reliabilities: Singles,
        probes: Probes,
        workers: Workers,
    ) -> Self:
        """From the covariances of the expected rows and of their means, and the model that they came from."""

        def given_scores(covariance: Covariance) -> Covariance:
            directions = np.linalg.qr(covariance.root.T @ (residual @ loadings))[0]
            return covariance.without_factors(directions, product(covariance.root, directions, workers))

        def residual_variances(covariance: Covariance) -> Floats:
            whole, common = residual @ covariance.root, residual @ covariance.loadings
            return np.einsum("ij,ij->i", whole, whole) - np.einsum("ik,ik->i", common, common) + 1e-100

        complete, observed = given_scores(complete).correlation(_RIDGE), given_scores(observed)
        observed = replace(
            observed, scale=complete.scale, variances=observed.variances + _RIDGE * complete.variances
        )
        first, second = np.array(triu(graph, 1).nonzero(), np.int64)
        near = ConditioningSets.of(graph, 5 * _MOST_NUISANCE_EDGES)
        roles = [
            near.as_first[first[task]] + near.as_second[second[task]]
            for task in blocks(len(first), _EDGES_PER_TASK)
        ]
        shares = np.hstack([[], *workers.map(_efficient_shares, roles, observed, complete)]).clip(
            _LEAST_SHARE, 1
        )
        upper = csr_array((shares, (first, second)), shape=graph.shape)
        cells = (
            reliabilities[:, :: -(-reliabilities.shape[1] // AMPLE_ROWS)].astype(float).clip(1e-6, 1 - 1e-6)
        )
        means = cells.mean(axis=1)
        return cls(
            observed,
            complete,
            graph,
            upper + upper.T,
            (residual_variances(observed) / residual_variances(complete)).clip(_LEAST_SHARE, 1),
            Covariance.from_root(cells / (means[:, None] * np.sqrt(cells.shape[1]))),
            np.sqrt(1 - cells).mean(axis=1) ** 2 / (1 - means) * probes.orthogonal_share(len(means)) ** 0.5,
            probes.draws / probes.pooling,
        )

    @cached_property
    def neighbours(self) -> Sets:
        """Each variable with those that it has a fitted edge to."""
        return Sets.of(self.complete.p, np.arange(self.complete.p), *self.graph.nonzero())

    def is_fitted(self, first: Indices, second: Indices) -> Mask:
        return self.graph[first, second] != 0 if len(first) else np.zeros(0, bool)

    def shares(self, first: Indices, second: Indices, roles: csr_array) -> Floats:
        """Of the information in `Partials` with these roles."""
        shares, is_fitted = np.empty(len(first)), self.is_fitted(first, second)
        if is_fitted.any():
            shares[is_fitted] = self.edge_shares[first[is_fitted], second[is_fitted]]
        if not is_fitted.all():
            partials = Partials.of(self.complete, roles[~is_fitted], with_coefficients=True)
            shares[~is_fitted] = partials.variance_under(self.observed) / partials.variance_under(
                self.complete
            )
        return (shares * self.overlaps.entries(first, second)).clip(_LEAST_SHARE, 1)

    def losses(self, first: Indices, second: Indices, roles: csr_array) -> tuple[Floats, Floats]:
        """What each pair's rows are worth, given the probes' noise, and its estimate's shrinkage."""
        shares, noise = (
            self.shares(first, second, roles),
            self._noise(first, second, self.overlaps.entries(first, second)),
        )
        return shares**2 / (shares + noise), np.where(self.is_fitted(first, second), 1, shares)

    def inflation(self, first: Indices, second: Indices) -> Floats:
        """Of a pair's variance in the `working_regressions`, which know nothing of probes and overlaps."""
        overlap = self.overlaps.entries(first, second).clip(_LEAST_SHARE)
        share = self.residual_shares[first] * self.residual_shares[second] * overlap
        noise = self._noise(first, second, overlap)
        return (1 + noise / share) * np.where(self.is_fitted(first, second), 1 / overlap, overlap)

    def unrelated_variances(self, others: Indices) -> Floats:
        """Of each variable's residual times each of the `others`, beside those of complete rows."""
        variables, overlap = np.arange(self.complete.p)[:, None], self.overlaps.columns(others)
        share = self.residual_shares[variables] * self.observed.diagonal[others] * overlap
        return (share + self._noise(variables, others, overlap)).clip(_LEAST_SHARE)

    def working_regressions(self, correlation: Covariance, sets: Sets) -> Floats:
        """In place of the sets' submatrices: those in which least squares is one step of Fisher scoring.

        Let e be the owner's residual on its fitted neighbours, with slopes β and observed share r. The
        regressors get the covariance of their posterior means, and the response is β′x + e/r, as in
        regression calibration (Carroll et al. 2006). With exact cells nothing changes.
        """
        submatrices = Submatrices.of(correlation, sets.bounds, sets.members)
        _, (errors,) = submatrices.regress(sets.bounds[None, :-1], self.is_fitted(sets.owners, sets.members))
        observed, complete = (
            replace(each, scale=correlation.scale) for each in (self.observed, self.complete)
        )
        cells = submatrices.layout[0]
        working = observed.submatrices(sets) + cells - complete.submatrices(sets)
        _make_working(sets.bounds, cells, errors, working, np.empty((2, sets.sizes.max())))
        return working

    def _noise(self, first: Indices, second: Indices, overlap: Floats) -> Floats:
        """What probes add to the variance of a product, beside a complete row's."""
        a, b = self.residual_shares[first], self.residual_shares[second]
        orthogonal = (1 - a) * (1 - b) * self.cancelled[first] * self.cancelled[second]
        return (1 - a - b + a * b * overlap - orthogonal).clip(0) / self.probes_per_row


def _efficient_shares(roles: csr_array, observed: Covariance, complete: Covariance) -> Floats:
    """For edges, with the nearby variances and edges profiled out."""
    bounds, a, b = nuisance_terms(roles)
    sizes = np.diff(bounds)
    widths, places = sizes.repeat(sizes), np.arange(len(a)) - bounds[:-1].repeat(sizes)
    starts, down = widths.cumsum() - widths, np.arange(len(a)).repeat(widths)
    across = np.arange(len(down)) - starts[down] + down - places[down]
    i, j, k, m = a[down], b[down], a[across], b[across]

    def information(covariance: Covariance) -> Floats:
        """The variance of each edge's product given the others', from Isserlis's theorem."""
        entries = Submatrices.of(covariance, roles.indptr, roles.indices).entries
        cells = entries(i, k) * entries(j, m) + entries(i, m) * entries(j, k)
        return Submatrices(bounds, (cells, starts, places)).regress(bounds[None, :-1], places > 0, False)[0][
            0, 0
        ]

    return information(observed) / information(complete)


@kernel
def _make_working(
    bounds: Indices, complete: Floats, errors: Floats, working: Floats, scratch: Floats
) -> None:
    # With g = Cc and h = Mc for the residual's coefficients c, the regressors' covariance is
    # M + (gg′ − hh′)/c′h. That is a linear map of M, and so stays definite. Each owner comes first.
    offset, g, h = 0, scratch[0], scratch[1]
    for s in range(len(bounds) - 1):
        m, c = bounds[s + 1] - bounds[s], errors[bounds[s] :]
        cells, variance, observed = working[offset:], 0.0, 0.0
        for a in range(m):
            g[a] = h[a] = 0.0
            for b in range(m):
                g[a] += complete[offset + a * m + b] * c[b]
                h[a] += cells[a * m + b] * c[b]
            variance, observed = variance + c[a] * g[a], observed + c[a] * h[a]
        cells[0] = variance * variance / observed
        for a in range(1, m):
            cross = g[a] * variance / observed
            for b in range(1, m):
                cells[a * m + b] += (g[a] * g[b] - h[a] * h[b]) / observed
                cross -= cells[a * m + b] * c[b]
            cells[a] = cells[a * m] = cross
            cells[0] -= c[a] * cross
        for a in range(m):
            g[a] = cells[a * m + a] ** -0.5
        for a in range(m):
            for b in range(m):
                cells[a * m + b] *= g[a] * g[b]
        offset += m * m

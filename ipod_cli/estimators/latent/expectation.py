"""The E step: rows whose products are the expected products of the latent values, given the cells.

The posterior means stand for the rows. The posterior covariances go in as probes, which count for no
observation. Arrays are variables × rows, in the source's standard units and order.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from ipod_cli.arrays import Floats, Indices, Mask, Singles
from ipod_cli.estimators.latent.posterior import Innovations, Prior
from ipod_cli.estimators.latent.probes import Probes
from ipod_cli.estimators.latent.propagation import Evidence, Imputation
from ipod_cli.estimators.sample.rows import AMPLE_ROWS, Rows
from ipod_cli.estimators.sample.source import Source
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.linalg.design import Design
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers, blocks

_PRIOR_ROWS = 0.05
"""Times √n, as far as cells are inexact. They keep variances off 0 and correlations off ±1, and their pull
stays a small share of a standard error."""
PRIOR_POWER, _LARGE_INFLATION = 3, 10
"""Where no cell is exact, the prior's penalty grows as this power of a variance inflation factor beyond this.
Answers that imply each other would otherwise drive it without bound."""
_DECIMALS = 7
_LEAST_CAVITY_SHARE = 0.01
"""Of the precision that a cell has given the other latent values."""


@dataclass(frozen=True)
class Expectation:
    imputation: Imputation
    rows: Rows
    """Deviations from the model's means: the posterior means, and then each draw's probes."""
    shifts: Floats
    """Variables × regressors: the least-squares coefficients of these deviations."""
    reliabilities: Singles
    """The share of its cavity's variance that each cell removes."""
    prior_squares: Floats
    """What a weak prior of independent values adds to the rows' sums of squares."""


@dataclass(frozen=True)
class Incomplete:
    """A source's rows, where some cells are not exact."""

    evidence: Evidence
    variances: Floats
    """Rough ones, to start from."""
    has_fixed_variance: Mask
    innovations: Innovations
    design: Design | None
    clusters: Indices
    independence: float
    is_used: Mask
    probes: Probes

    @classmethod
    def of(cls, source: Source, workers: Workers) -> tuple[Self, Imputation]:
        standard, cells = source.standardisation, source.cells
        if cells is None:
            means = standard.apply(source.values, workers, source.order).T.copy()
            evidence, spreads = Evidence(np.isnan(means), []), np.ones(len(means))
            is_fixed = np.zeros(len(means), bool)
        else:
            means, cells = standard.apply(cells.guesses, workers).T.copy(), cells.of_variables(standard.order)
            evidence, spreads = (
                Evidence.of(cells, standard.centre, standard.unit),
                cells.spreads / standard.unit,
            )
            is_fixed = cells.has_fixed_spread
        # EM magnifies rounding, so that which other units would bring is rounded away.
        means = np.nan_to_num(means).round(_DECIMALS)
        (p, n), clusters = means.shape, source.blocks
        if source.design:  # A row that has no contrast goes with the next one that has.
            clusters = clusters[source.design.kept.searchsorted(np.arange(n)).clip(max=len(clusters) - 1)]
        weights = source.innovation_weights(workers) if source.is_weighted else None
        is_used, variances = np.ones(n, bool), np.nan_to_num(spreads, nan=1) ** 2
        probes = Probes.enough_for(_reliabilities(evidence, variances), is_used)
        remedy = "keep fewer variables with --top or --columns, or fewer rows with --last"
        require_memory(
            8 * n * p * (5 + 4 * probes.draws // probes.pooling),
            f"The expected values of {n:,} rows of {p:,} variables",
            remedy,
        )
        incomplete = cls(
            evidence,
            variances,
            is_fixed,
            Innovations.independent(n) if weights is None else Innovations(*weights.round(_DECIMALS)),
            source.design,
            clusters,
            source.independence,
            is_used,
            probes,
        )
        return incomplete, evidence.first_imputation(means)

    def within(self, clusters: Indices) -> Self:
        """Only these clusters' rows are used."""
        is_used = np.isin(self.clusters, clusters)
        return replace(self, is_used=is_used, probes=Probes.of(is_used, self.probes.draws))

    def unpooled(self) -> Self:
        """Each row has probes of its own."""
        return replace(self, probes=replace(self.probes, pooling=1))

    @property
    def ample_rows(self) -> slice:
        return slice(None, None, -(-len(self.clusters) // AMPLE_ROWS))

    @property
    def constant(self) -> Mask:
        """The regressors whose sum is 1 in every row."""
        return np.arange(self.regressors.shape[1]) < (len(self.design.sizes) if self.design else 1)

    @cached_property
    def regressors(self) -> csr_array:
        """Rows × orthogonal columns: the groups' indicators, and then any other covariates."""
        n = len(self.clusters)
        if self.design is None:
            return csr_array(np.ones((n, 1)))
        indicators = csr_array((np.ones(n), (np.arange(n), self.design.groups)))
        return hstack([indicators, csr_array(self.design.basis * np.sqrt(n))], format="csr")

    def expect(
        self, coefficients: Floats, precision: Precision, start: Imputation, weighted: bool, workers: Workers
    ) -> Expectation:
        """One pass, under a model of the weighted rows whose means are `coefficients` · regressors."""
        (p, n), probes, prior = start.means.shape, self.probes, Prior.of(self.evidence.with_depth(precision))
        output = self.innovations if weighted else Innovations.independent(n)
        labels = np.append(self.clusters, np.tile(self.clusters[:: probes.pooling], probes.draws))
        values, reliabilities = np.empty((p, len(labels))), np.empty((p, n), np.float32)
        means, sites = np.empty_like(start.means), np.empty_like(start.sites)
        by_draw = values[:, n:].reshape(p, probes.draws, -1, copy=False)

        def condition(run: slice) -> Floats:
            wide, inner = self._widened(run)
            innovations, fitted = self.innovations[wide], coefficients @ self.regressors[wide].T
            moved, posterior, shares = self.evidence[wide].sweep(prior, innovations, fitted, start[wide])
            means[:, run], sites[..., run], reliabilities[:, run] = (
                moved[inner].means,
                moved[inner].sites,
                shares[:, inner],
            )
            values[:, run] = output[wide].of(self.evidence.without_depth(precision, moved.means - fitted))[
                :, inner
            ]
            noise = probes.noise(p + 1, wide)
            unit_draws = posterior.draws(noise[:p])
            draws = prior.spreads.astype(np.float32)[:, None, None] * unit_draws
            draws = self.evidence.without_depth(precision, draws, noise[p] / innovations.own)
            pooled = probes.pooled(output[wide].of(draws)[..., inner])
            by_draw[:, :, run.start // probes.pooling :][..., : pooled.shape[2]] = pooled
            return posterior.couplings(unit_draws) if self.evidence.likelihoods else np.ones((2, p))

        products, squares = np.sum(workers.map(condition, self._runs), axis=0)
        cavities = prior.spreads**2 / (products / (squares + 1e-30)).clip(_LEAST_CAVITY_SHARE, 1)
        imputation = Imputation(means, sites, cavities - prior.spreads**2)
        counts = (np.arange(len(labels)) < n).astype(float)
        intercept = np.append(output.of(np.ones(n)), counts[n:])
        rows, shifts = self._regressed(Rows(values.T, intercept, counts, labels, self.independence))
        if not self.is_used.all():
            rows = rows[np.flatnonzero(np.isin(rows.clusters, self.clusters[self.is_used]))]
        prior_rows = _PRIOR_ROWS * np.sqrt(rows.divisor) * (1 - reliabilities.mean(axis=1, dtype=float))
        inflations = self.evidence.is_free.all(axis=1) * self.variances * precision.diagonal()
        prior_rows *= 1 + (inflations / _LARGE_INFLATION) ** (PRIOR_POWER - 1)
        return Expectation(imputation, rows, shifts, reliabilities, prior_rows * self.variances)

    def deviance(
        self, coefficients: Floats, precision: Precision, log_det: float, start: Imputation, workers: Workers
    ) -> float:
        """−2 ln of the cells' probability, by expectation propagation and up to a constant. `log_det` is Ω's.

        A row with posterior mean m and precision A gives m′Ωm + ln det A − ln det Ω, and its sites' part.
        """
        prior, (p, n) = Prior.of(self.evidence.with_depth(precision)), start.means.shape

        def of_run(run: slice) -> float:
            wide, inner = self._widened(run)
            evidence, innovations = self.evidence[wide], self.innovations[wide]
            fitted = coefficients @ self.regressors[wide].T
            moved, posterior, _ = evidence.sweep(prior, innovations, fitted, start[wide])
            rows = innovations.of(moved.means - fitted) / prior.spreads[:, None]
            deviances = np.einsum("jt,jt->t", rows, prior.times(rows.astype(np.float32)))
            deviances += (
                posterior.log_dets(self.probes.noise(p, wide)) - 2 * np.log(prior.spreads) @ evidence.is_free
            )
            return float(np.sum((deviances + evidence.site_deviances(prior, innovations, moved))[inner]))

        log_det -= precision.log_det_lost_to(self.evidence.depth_loadings)
        return self.independence * (sum(workers.map(of_run, self._runs)) - n * log_det)

    def _widened(self, run: slice) -> tuple[slice, slice]:
        """With the rows on either side that bear on it, and its place among these."""
        wide = slice(max(run.start - self._reach, 0), min(run.stop + self._reach, len(self.clusters)))
        return wide, slice(run.start - wide.start, run.stop - wide.start)

    def _regressed(self, rows: Rows) -> tuple[Rows, Floats]:
        """The contrasts that the covariates leave, and the coefficients."""
        if (design := self.design) is None:
            return rows, rows.mean[:, None]
        n = len(self.clusters)
        deviations, coordinates = rows.values[:n], design.coordinates(rows.values[:n])
        shifts = np.vstack([design.group_means(deviations), coordinates / np.sqrt(n)]).T
        contrasts = design.contrasts(deviations - design.basis @ coordinates)
        rows = rows[np.append(design.kept, np.arange(n, len(rows.values)))]
        rows.values[: len(contrasts)] = contrasts
        rows.values[len(contrasts) :] *= np.sqrt(len(contrasts) / n)
        return rows, shifts

    @cached_property
    def _reach(self) -> int:
        """The rows on either side of a run, up to where their correlation with it is 1%."""
        a = abs(self.innovations.past / self.innovations.own).max()
        return int(np.log(0.01) / np.log(a)) + 1 if a else 0

    @cached_property
    def _runs(self) -> list[slice]:
        (p, n), pooling = self.evidence.is_free.shape, self.probes.pooling
        length = row_blocks(n, p * self.probes.draws, max(32, 4 * self._reach))[0].stop
        return blocks(n, -(-length // pooling) * pooling)


def _reliabilities(evidence: Evidence, variances: Floats) -> Floats:
    """Each variable's, were it independent of the others. Some of the rows suffice."""
    shares = 1 - evidence.is_free.mean(axis=1)
    for likelihood in evidence[:: -(-evidence.is_free.shape[1] // 200)].likelihoods:
        precisions = likelihood.sites(np.zeros(1), own := variances[likelihood.variables, None])[0] * own
        shares[likelihood.variables] += (precisions / (1 + precisions)).mean(axis=1)
    return shares

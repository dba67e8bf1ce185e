"""Choose each variable's lagged links, by the screening, the CLIME path and the stepwise search of the edges.

The present and the past are stacked as one set of variables, and a present one may have members in the past
alone. Let C₀ be the past's covariance, and c₁ its covariance with variable j. Once j's variance is made so
large that its own constraint only fixes bⱼ, its CLIME column gives a = −b/bⱼ, which minimises ‖a‖₁ subject to
‖C₀a − c₁‖∞ ≤ λ/bⱼ (Han, Lu and Liu 2015).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.nodewise import LEAST_LAMBDA, LEAST_THRESHOLD, LENIENCY, LOOK_AHEAD
from ipod_cli.estimators.edges.penalty import START_GAMMA, extended_bic, learnt_threshold
from ipod_cli.estimators.search import PARTNERS
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.regression import Submatrices
from ipod_cli.linalg.screening import large_entries, tasks
from ipod_cli.linalg.sets import Sets, join
from ipod_cli.linalg.stepwise import stepwise
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime import Certificate
from ipod_cli.solvers.clime.columns import solve_columns
from ipod_cli.solvers.clime.path import trace_paths

_SHRINKING = 0.01
"""Of the present's correlations in the LPs."""


@dataclass(frozen=True)
class Links:
    """Each present variable with its own lags and the others that were chosen, doubtful ones too."""

    sets: Sets
    threshold: float
    """On a χ²₁ scale: what a link's evidence must pass to be listed."""
    doubtful_evidence: float = 0.0
    """The sum over the links that fall short of it."""
    certificate: Certificate | None = None

    @classmethod
    def own(cls, p: int, lags: int, n: int) -> Self:
        owners = np.tile(np.arange(p), lags)
        sets = Sets.of(p * (lags + 1), np.arange(p), owners, p + np.arange(p * lags))
        return cls(sets, extended_bic(n, p * lags, START_GAMMA))

    @property
    def pairs(self) -> int:
        """The number of links there could be between different variables."""
        return (self.sets.p - len(self.sets)) * (len(self.sets) - 1)

    @property
    def degrees_of_freedom(self) -> float:
        """What fitting uses up for the mean variable. A doubtful link also counts for its chance gain."""
        return (len(self.sets.keys) + self.doubtful_evidence) / len(self.sets) - 1

    def reselected(self, correlation: Covariance, n: float, final: bool, workers: Workers) -> Self:
        """From n independent rows. In the `final` round, HiGHS solves each LP on all of the past."""
        p = len(self.sets)
        working = join(workers.distribute(_screened, tasks(self.sets), correlation))
        correlation = correlation.for_reading(working, workers)
        lps = with_dominant_present(correlation)
        support = (self.sets.sizes + LOOK_AHEAD).clip(max=max(int(n) // 3, 2))
        visited, lambdas = zip(*workers.distribute(_follow, tasks(working), lps, support), strict=True)
        candidates, certificate = join(visited), None
        if final:
            columns = solve_columns(
                lps, working, np.concatenate(lambdas), workers, support, visited=candidates
            )
            candidates, certificate = candidates | columns.support, columns.certificate
        candidates |= self.sets
        df = np.maximum(n - self.sets.sizes - 1.5, n / 3)
        critical_values = max(self.threshold - LENIENCY, LEAST_THRESHOLD) / df
        gains = np.concatenate(workers.distribute(_gains, tasks(candidates), correlation, critical_values, p))
        is_other = (gains > 0) & ~is_own(candidates, p)
        evidence = (gains * df[candidates.owners])[is_other]
        threshold = learnt_threshold(self.pairs, evidence[evidence > self.threshold])
        chosen = candidates.where(is_other | is_own(candidates, p))
        return type(self)(chosen, threshold, evidence[evidence < threshold].sum(), certificate)


def with_dominant_present(correlation: Covariance) -> Covariance:
    factors = np.where(np.arange(correlation.p) < correlation.first_regressor, _SHRINKING**-2, 1)
    return replace(correlation, variances=correlation.variances * factors).correlation()


def is_own(sets: Sets, p: int) -> Mask:
    """The entries that are their owner, now or earlier."""
    return sets.members % p == sets.owners


def _screened(sets: Sets, correlation: Covariance) -> Sets:
    """With the past variables that correlate most with each owner's residual."""
    submatrices = Submatrices.of(correlation, sets.bounds, sets.members)
    _, (residuals,) = submatrices.regress(sets.bounds[None, :-1], ~sets.is_owner)
    return sets | large_entries(correlation, sets, [(residuals, np.zeros(len(sets)))], PARTNERS)


def _follow(sets: Sets, correlation: Covariance, support: Indices) -> tuple[Sets, Floats]:
    """All that each path visited, and the λ at which it stopped."""
    least = np.full(len(sets), LEAST_LAMBDA * _SHRINKING)
    paths = trace_paths(sets, correlation.submatrices(sets), least, support[sets.columns])
    return sets.where(paths.arrival > 0), paths.reached * (1 + LEAST_LAMBDA)


def _gains(sets: Sets, correlation: Covariance, critical_values: Floats, p: int) -> Floats:
    """Own lags cost nothing, and so always stay."""
    return stepwise(sets, correlation.submatrices(sets), critical_values[sets.owners] * ~is_own(sets, p))

"""Choose each variable's neighbours from its CLIME path, and with them its own λ."""

from dataclasses import dataclass, replace

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.edges.penalty import Penalty
from ipod_cli.estimators.edges.selection import Neighbourhood, Selection, joined_by_or, ridge
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.screening import tasks
from ipod_cli.linalg.sets import Sets, join
from ipod_cli.linalg.stepwise import stepwise
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime.columns import solve_columns
from ipod_cli.solvers.clime.path import trace_paths

LOOK_AHEAD = 5
"""A path is followed until its support exceeds the variable's neighbours so far by this many."""
LEAST_LAMBDA, LEAST_THRESHOLD = 1e-3, 1.5
LENIENCY = 5.0
"""Taken off the threshold, this admits edges whose odds are down to about one to twelve."""

_Choice = tuple[Sets, Floats]
"""Variables, and the evidence for linking each to its owner."""


@dataclass(frozen=True)
class Nodewise:
    """Stepwise regression on the variables that a column's path has among its nonzeros or its tight rows."""

    noise: Noise
    gamma: float | None = None
    leniency: float = 0.0

    def lenient(self) -> Nodewise:
        return replace(self, leniency=LENIENCY)

    def __call__(
        self, covariance: Covariance, n: int, neighbourhood: Neighbourhood, final: bool, workers: Workers
    ) -> Selection:
        correlation, working = covariance.correlation(ridge(n)), neighbourhood.working
        degrees = neighbourhood.neighbours.sizes - 1
        degrees_of_freedom = self.noise.degrees_of_freedom(n, covariance.k + np.maximum(degrees - 1, 0))
        noise = replace(
            self.noise,
            information=neighbourhood.information,
            inflation_factors=neighbourhood.inflation_factors,
        )
        penalty = Penalty.learn(neighbourhood, n, self.gamma)
        scorer = _Scorer(penalty, self.leniency, noise, degrees_of_freedom)
        support = (degrees + LOOK_AHEAD).clip(1, max(2, (n - covariance.k) // 3))
        followed = workers.distribute(_follow, tasks(working), correlation, support, scorer)
        choices, visited, stops = zip(*followed, strict=True)
        lambdas = np.concatenate(stops)
        certificate = None
        if final:
            columns = solve_columns(correlation, working, lambdas, workers, support, visited=join(visited))
            candidates = columns.support | join(visited)
            if information := neighbourhood.information:
                candidates |= information.neighbours
            choices = tuple(workers.distribute(_prune, tasks(candidates), correlation, scorer))
            lambdas, certificate = columns.lambdas, columns.certificate
        chosen, evidence = zip(*choices, strict=True)
        return Selection(joined_by_or(join(chosen).to_sparse(np.concatenate(evidence))), lambdas, certificate)


@dataclass(frozen=True)
class _Scorer:
    penalty: Penalty
    leniency: float
    noise: Noise
    degrees_of_freedom: Floats

    def submatrices(self, correlation: Covariance, sets: Sets) -> Floats:
        information = self.noise.information
        return (
            information.working_regressions(correlation, sets)
            if information
            else correlation.submatrices(sets)
        )

    def evidence(self, sets: Sets, submatrices: Floats, candidates: Mask) -> Floats:
        """For each entry that stays, its evidence on the penalty's scale; 0 for the others.

        An edge i–j makes all of j's neighbours near to i. A near copy of j could then take its place at the
        lower threshold, be far in the next round, and give the place back. So the variables that pass the far
        threshold are found first, and compete with the near ones on equal terms.
        """
        candidates = candidates & ~sets.is_owner
        if (information := self.noise.information) and information.is_closed:
            candidates &= information.is_fitted(sets.owners, sets.members)
        i, j = sets.owners[candidates], sets.members[candidates]

        def selected(thresholds: Floats) -> Floats:
            thresholds = (thresholds - self.leniency).clip(LEAST_THRESHOLD)
            critical_values = np.full(len(candidates), np.inf)
            critical_values[candidates] = self.noise.critical_value(
                thresholds, i, j, self.degrees_of_freedom[i]
            )
            return thresholds * (stepwise(sets, submatrices, critical_values) / critical_values)[candidates]

        thresholds, evidence = self.penalty.thresholds(i, j), np.zeros(len(candidates))
        passed = selected(self.penalty.far_thresholds(i, j)) > 0
        thresholds[passed] = thresholds[passed].clip(max=self.penalty.near_threshold)
        evidence[candidates] = selected(thresholds)
        return evidence


def _follow(
    sets: Sets, correlation: Covariance, support: Indices, scorer: _Scorer
) -> tuple[_Choice, Sets, Floats]:
    """The chosen neighbours, all that the path visited, and a λ at which the last chosen has just arrived."""
    submatrices = scorer.submatrices(correlation, sets)
    paths = trace_paths(sets, submatrices, np.full(len(sets), LEAST_LAMBDA), support[sets.columns])
    evidence = scorer.evidence(sets, submatrices, paths.arrival > 0)
    chosen = (evidence > 0) | sets.is_owner
    last = sets.reduce(np.minimum, np.where(chosen, paths.arrival, 1))
    following = sets.reduce(np.maximum, paths.arrival * (paths.arrival < sets.spread(last) - 1e-9))
    lambdas = (last + np.maximum(following, paths.reached)) / 2
    return (sets.where(chosen), evidence[chosen]), sets.where(paths.arrival > 0), lambdas


def _prune(sets: Sets, correlation: Covariance, scorer: _Scorer) -> _Choice:
    return sets, scorer.evidence(sets, scorer.submatrices(correlation, sets), ~sets.is_owner)

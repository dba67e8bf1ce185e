"""Pairwise tilting at one threshold: the raw estimate of Ωε, and the edges that pass a test."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.discovery import LEVEL, Ranking
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.edges.selection import Neighbourhood, Selection, joined_by_or, ridge
from ipod_cli.estimators.search import PARTNERS
from ipod_cli.estimators.values.refit import Refit
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.precision import scale_symmetric
from ipod_cli.linalg.regression import PAIRS_PER_TASK
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.options.estimation import Tilting
from ipod_cli.runtime.machine import require_memory
from ipod_cli.runtime.workers import Workers, blocks
from ipod_cli.solvers.tilting import Controls, tilted_residuals


def null_threshold(n: int, p: int) -> float:
    """The correlation that chance exceeds for half a variable in p: 2.8/√n at p = 100."""
    return min(NormalDist().inv_cdf(1 - 1 / (4 * p)) / n**0.5, 1.0)


@dataclass(frozen=True)
class Tilted:
    kind: Tilting
    threshold: float | None
    """π. None takes it from the null distribution."""
    most_controls: int | None
    noise: Noise

    def raw(self, covariance: Covariance, n: int, workers: Workers) -> csr_array:
        """An off-diagonal entry comes from its pair's block. A diagonal one is its blocks' mean."""
        p, correlation = covariance.p, covariance.correlation()
        require_memory(
            80 * p * p, f"The raw tilting estimate of {p:,} variables", "drop --plain, or use --top"
        )
        dense = correlation.to_dense()
        owners, members = np.nonzero((abs(dense) > self._threshold(n, p)) & ~np.eye(p, dtype=bool))
        controls = Controls.of(p, owners, members, abs(dense[owners, members]))
        # Removing K components leaves rank p − K, which a pair and its controls must not exceed.
        most = max(0, min(self._most(n), p - covariance.k - 2))
        tasks = blocks(p - 1, max(1, 8 * PAIRS_PER_TASK // p))
        pieces = workers.distribute(_invert_blocks, tasks, dense, controls, self.kind, most)
        estimate, upper = np.zeros((p, p)), np.tri(p, k=-1, dtype=bool).T
        estimate[upper] = np.concatenate([entries for entries, _ in pieces])
        estimate += estimate.T
        np.fill_diagonal(estimate, sum(diagonal for _, diagonal in pieces) / (p - 1))
        return scale_symmetric(csr_array(estimate), correlation.scale)

    def refitted(self, covariance: Covariance, n: int, workers: Workers) -> csr_array:
        """Ωε on the edges that pass, from one round."""
        partners = strongest_partners(covariance.correlation(), PARTNERS, workers)
        graph = self(covariance, n, Neighbourhood.of(partners, None), False, workers).graph
        assert graph is not None
        return Refit(graph, n).by_regressions(covariance, workers)

    def __call__(
        self, covariance: Covariance, n: int, neighbourhood: Neighbourhood, final: bool, workers: Workers
    ) -> Selection:
        """Test the pairs that are correlated or near in the graph. The others count as tested, and failed."""
        p, correlation, threshold = (
            covariance.p,
            covariance.correlation(ridge(n)),
            self._threshold(n, covariance.p),
        )
        working = neighbourhood.working
        owners, members = working.owners[~working.is_owner], working.members[~working.is_owner]
        strengths = np.concatenate(workers.distribute(_strengths, _pair_tasks(owners, members), correlation))
        strong = strengths > threshold
        controls = Controls.of(p, owners[strong], members[strong], strengths[strong])
        tested = (strengths > null_threshold(n, p) / 1.2) | (
            neighbourhood.near | neighbourhood.neighbours
        ).has(owners, members)
        ends = np.sort([owners[tested], members[tested]], axis=0)
        first, second = np.divmod(np.unique(ends[0] * p + ends[1]), p)
        pieces = workers.distribute(self._evidence, _pair_tasks(first, second), correlation, controls, n)
        evidence = np.concatenate([np.empty(0), *pieces])
        if information := neighbourhood.information:
            # Any pair may echo the fitted edges that are not among its controls, and so have their noise.
            evidence *= information.residual_shares[first] * information.residual_shares[second]
        p_values, shares = chdtrc(1, evidence), np.full(len(evidence), 2 / (p * (p - 1)))
        evidence *= Ranking.of(p_values, shares).q_values(p_values, shares) <= LEVEL
        return Selection(joined_by_or(csr_array((evidence, (first, second)), shape=(p, p))))

    def _evidence(self, pairs: Indices, correlation: Covariance, controls: Controls, n: int) -> Floats:
        """Each pair's likelihood ratio on a χ²₁ scale, discounted for noise where such tests are decided."""
        first, second = pairs
        _, partial, counts = tilted_residuals(correlation, controls, first, second, self.kind, self._most(n))
        decisive = np.full(len(first), 4 + 2 * np.log(correlation.p))
        least = self.noise.critical_value(
            decisive, first, second, self.noise.degrees_of_freedom(n, correlation.k + counts)
        )
        return -np.log1p(-(partial**2)) * decisive / least

    def _threshold(self, n: int, p: int) -> float:
        return null_threshold(n, p) if self.threshold is None else self.threshold

    def _most(self, n: int) -> int:
        return min(PARTNERS, (n - 1) // 2) if self.most_controls is None else min(self.most_controls, n - 3)


def _invert_blocks(
    rows: slice, dense: Floats, controls: Controls, kind: Tilting, most: int
) -> tuple[Floats, Floats]:
    """For the pairs (i, j > i) of these rows: the off-diagonal entries, and the sums of the diagonal ones."""
    p = len(dense)
    first, second = np.array(np.nonzero(np.arange(p)[rows, None] < np.arange(p)))
    first += rows.start
    (a, b), partial, _ = tilted_residuals(dense, controls, first, second, kind, most)
    inflation = 1 / (1 - partial**2)
    diagonal = np.bincount(np.append(first, second), np.append(inflation / a, inflation / b), p).astype(float)
    return -partial * inflation / np.sqrt(a * b), diagonal


def _pair_tasks(first: Indices, second: Indices) -> list[Indices]:
    return [np.array([first[task], second[task]]) for task in blocks(len(first), PAIRS_PER_TASK)]


def _strengths(pairs: Indices, correlation: Covariance) -> Floats:
    return abs(correlation.entries(*pairs))

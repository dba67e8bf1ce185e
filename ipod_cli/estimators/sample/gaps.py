"""The expected covariance of rows with gaps under a fitted model: the E step of EM.

Given the rest of its row, a row's gaps m have mean −Ω_mm⁻¹Ω_mo x_o and covariance Ω_mm⁻¹. The mean takes
their place. The covariance has no low-rank form, so it goes in as extra rows that count for no observation:
fixed ±1 probes, coloured by Ω_mm⁻¹. They give an isolated gap's variance exactly, and the rest without bias.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.kernels import kernel, subroutine
from ipod_cli.runtime.workers import Workers, blocks

_TOLERANCE, _MOST_SWEEPS = 1e-3, 200
_SIGNS = 1_000_003
"""A prime, so that strides through the table of signs don't meet."""
_LEAST_PROBES = 256
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Filler:
    mean: Floats
    precision: Precision
    """Positive definite, and of low rank beside its sparse part."""

    def expected(
        self, rows: Rows, volatilities: Floats, workers: Workers | None = None
    ) -> tuple[Floats, Floats]:
        """The rows with their gaps' conditional means, and a probe for each row."""
        probes = np.zeros(rows.values.shape)
        means = self._conditioned(rows, probes, workers or Workers())
        probes *= volatilities[:, None]
        return means, probes

    def means(self, rows: Rows, workers: Workers | None = None) -> Floats:
        """The same rows, without the work of probes."""
        return self._conditioned(rows, np.empty((len(rows.values), 0)), workers or Workers())

    def _conditioned(self, rows: Rows, probes: Floats, workers: Workers) -> Floats:
        means, precision, sparse = np.empty(rows.values.shape), self.precision, self.precision.sparse
        links = sparse.indptr.astype(np.int64), sparse.indices.astype(np.int64), sparse.data
        low_rank = np.ascontiguousarray(precision.basis), precision.weights, precision.diagonal()

        def fill(part: slice) -> None:
            centres = np.multiply.outer(rows.intercept[part], self.mean)
            deviations = np.subtract(rows.values[part], centres, out=means[part])
            cells = np.flatnonzero(np.isnan(deviations))
            deviations.flat[cells] = 0
            gap_rows, gaps = np.divmod(cells, len(self.mean))
            bounds, scores = (
                gap_rows.searchsorted(np.arange(len(deviations) + 1)),
                deviations @ precision.basis,
            )
            _condition(
                links, low_rank, bounds, gaps, rows.clusters[part], _signs(), deviations, scores, probes[part]
            )
            deviations += centres

        workers.map(fill, blocks(len(means), _BLOCK_CELLS // len(self.mean) + 1))
        return means

    def completed(self, rows: Rows, volatilities: Floats, workers: Workers) -> Rows:
        """Rows with the expected covariance. Where extra rows raise the rank, probes share them."""
        (n, p), gaps = rows.values.shape, np.isnan(rows.values)
        if not (incomplete := np.flatnonzero(gaps.any(axis=1))).size:
            return rows
        values, probes = self.expected(rows, volatilities, workers)
        # This many leave an error that is a tenth of a random fill's, in variance.
        count = min(len(incomplete), n if n > p else max(round(5 * n * gaps.mean()), _LEAST_PROBES))
        firsts = incomplete[np.arange(count) * len(incomplete) // count]
        return Rows(
            np.vstack(
                [values, probes[firsts] if count == len(incomplete) else np.add.reduceat(probes, firsts)]
            ),
            np.append(rows.intercept, np.zeros(count)),
            np.append(rows.counts, np.zeros(count)),
            np.append(rows.clusters, rows.clusters[firsts]),
        )


@cache
def _signs() -> NDArray[np.int8]:
    return 2 * np.random.default_rng(0).integers(2, size=_SIGNS, dtype=np.int8) - 1


@kernel
def _condition(
    sparse: tuple[Indices, Indices, Floats],
    low_rank: tuple[Floats, Floats, Floats],
    bounds: Indices,
    gaps: Indices,
    positions: Indices,
    signs: NDArray[np.int8],
    rows: Floats,
    scores: Floats,
    probes: Floats,
) -> None:
    """Gauss–Seidel sweeps give the mean. With a push at each step they are Gibbs's, and settle as quickly."""
    diagonal = low_rank[2]
    for t in range(len(rows)):
        missing, sweeps, change = gaps[bounds[t] : bounds[t + 1]], 0, np.inf
        while change > _TOLERANCE and sweeps < _MOST_SWEEPS:
            sweeps, change = sweeps + 1, 0.0
            for j in missing:
                step = _relax(sparse, low_rank, j, 0.0, rows[t], scores[t])
                change = max(change, abs(step) * np.sqrt(diagonal[j]))
        for k in range(scores.shape[1]):
            scores[t, k] = 0.0
        for remaining in range(sweeps if probes.shape[1] else 0, 0, -1):
            for j in missing:
                sign = signs[((positions[t] * len(diagonal) + j) * _MOST_SWEEPS + remaining) % _SIGNS]
                _relax(sparse, low_rank, j, sign / np.sqrt(diagonal[j]), probes[t], scores[t])


@subroutine
def _relax(
    sparse: tuple[Indices, Indices, Floats],
    low_rank: tuple[Floats, Floats, Floats],
    j: int,
    push: float,
    row: Floats,
    scores: Floats,
) -> float:
    """Move cell j to its mean given the others, plus `push`, and keep scores = U′row. Returns the step."""
    (bounds, columns, entries), (basis, weights, diagonal) = sparse, low_rank
    pull = 0.0
    for e in range(bounds[j], bounds[j + 1]):
        pull += entries[e] * row[columns[e]]
    for k in range(len(weights)):
        pull += basis[j, k] * weights[k] * scores[k]
    step = push - pull / diagonal[j]
    row[j] += step
    for k in range(len(weights)):
        scores[k] += step * basis[j, k]
    return step

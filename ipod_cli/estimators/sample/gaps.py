"""The expected covariance of rows with gaps under a fitted model: the E step of EM.

Given the rest of its row, a row's gaps m have mean −Ω_mm⁻¹Ω_mo x_o and covariance Ω_mm⁻¹. The mean takes
their place. The covariance has no low-rank form, so it goes in as extra rows that count for no observation:
fixed ±1 probes, coloured by Ω_mm⁻¹. They give an isolated gap's variance exactly, and the rest without bias.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.dense import row_blocks
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.kernels import kernel
from ipod_cli.runtime.workers import Workers

_TOLERANCE, _MOST_SWEEPS = 1e-3, 200
_SIGNS = 1_000_003
"""A prime, so that strides through the table of signs don't meet."""
_LEAST_PROBES = 256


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

        workers.map(fill, row_blocks(len(means), len(self.mean), least=1))
        return means

    def completed(self, rows: Rows, volatilities: Floats, workers: Workers) -> Rows:
        """Rows with the expected covariance. Where extra rows raise the rank, probes share them."""
        (n, p), gaps = rows.values.shape, np.isnan(rows.values)
        if not (incomplete := np.flatnonzero(gaps.any(axis=1))).size:
            return rows
        values, probes = self.expected(rows, volatilities, workers)
        # This many leave an error that is a tenth of a random fill's, in variance.
        count = min(len(incomplete), n if n > p else max(round(5 * n * gaps.mean()), _LEAST_PROBES))
        bounds = np.arange(count + 1) * len(incomplete) // count
        sums = csr_array((np.ones(len(incomplete)), incomplete, bounds), (count, n))
        return Rows(
            np.vstack([values, sums @ probes]),
            np.append(rows.intercept, np.zeros(count)),
            np.append(rows.counts, np.zeros(count)),
            np.append(rows.clusters, rows.clusters[incomplete[bounds[:-1]]]),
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
    """Gauss–Seidel sweeps give the mean. With a push at each step they are Gibbs's, and settle as quickly.

    A step moves one cell to its mean given the others, and keeps scores = U′row.
    """
    (starts, columns, entries), (basis, weights, diagonal) = sparse, low_rank
    for t in range(len(rows)):
        most_sweeps = _MOST_SWEEPS
        for pushed in range(2 if probes.shape[1] else 1):
            row = probes[t] if pushed else rows[t]
            for sweep in range(most_sweeps):
                change = 0.0
                for gap in range(bounds[t], bounds[t + 1]):
                    j, gradient = gaps[gap], 0.0
                    for e in range(starts[j], starts[j + 1]):
                        gradient += entries[e] * row[columns[e]]
                    for k in range(len(weights)):
                        gradient += basis[j, k] * weights[k] * scores[t, k]
                    step = -gradient / diagonal[j]
                    change = max(change, -gradient * step)
                    if pushed:
                        place = (positions[t] * len(diagonal) + j) * _MOST_SWEEPS + most_sweeps - sweep
                        step += signs[place % _SIGNS] / np.sqrt(diagonal[j])
                    row[j] += step
                    for k in range(len(weights)):
                        scores[t, k] += step * basis[j, k]
                if not pushed and change <= _TOLERANCE**2:
                    most_sweeps = sweep + 1
                    break
            for k in range(len(weights)):
                scores[t, k] = 0.0

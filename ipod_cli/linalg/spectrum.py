"""The eigenvalues and eigenvectors of a Gram matrix. Of a large one, only those that are asked for."""

import numpy as np
from scipy.sparse.linalg import eigsh

from ipod_cli.arrays import Floats, Singles
from ipod_cli.linalg.dense import nonzero_part, nonzero_values
from ipod_cli.runtime.kernels import kernel
from ipod_cli.runtime.workers import blocks

LARGE = 600
"""From about this size, a full decomposition costs more than the rest of a fit."""
_HUGE = 1500


class Spectrum:
    def __init__(self, gram: Floats) -> None:
        self._gram = gram
        self._values: Floats | None = None
        self._leading: dict[int, tuple[Floats, Floats]] = {}
        self._whole = nonzero_part(*np.linalg.eigh(gram)) if len(gram) <= LARGE else None

    @property
    def values(self) -> Floats:
        """Those that are not zero, largest first."""
        if self._values is None:
            self._values = self._whole[0] if self._whole else nonzero_values(np.linalg.eigvalsh(self._gram))
        return self._values

    def leading(self, count: int) -> tuple[Floats, Floats]:
        """The largest eigenvalues and their vectors. At least one that is not zero is left over."""
        if not count:
            return np.empty(0), np.empty((len(self._gram), 0))
        if self._whole or count > len(self._gram) // 8:
            values, vectors = self._whole or nonzero_part(*np.linalg.eigh(self._gram))
        else:
            values, vectors = self._by_lanczos(count)
        if values[:count].sum() >= (1 - 1e-12) * self._gram.trace():
            count = min(count, len(values)) - 1
        return values[:count], vectors[:, :count]

    def _by_lanczos(self, count: int) -> tuple[Floats, Floats]:
        if count not in self._leading:
            start = np.random.default_rng(0).standard_normal(len(self._gram))
            self._leading[count] = nonzero_part(*eigsh(self._gram, count, which="LA", v0=start, tol=1e-10))
        return self._leading[count]


def rough_components(gram: Floats) -> tuple[Floats, Floats]:
    """All the nonzero eigenvalues and their vectors. Single precision halves a huge matrix's time."""
    return nonzero_part(*(_eigh(gram.astype(np.float32)) if len(gram) > _HUGE else np.linalg.eigh(gram)))


def shrunk_eigenvalues(values: Floats, n: int, p: int) -> tuple[Floats, float]:
    """The true variances along the components of n rows, and in other directions (Ledoit and Wolf 2022).

    With c = p/n, inverse eigenvalues xᵢ, and θ(x) + iη(x) = meanⱼ xⱼ / (xⱼ − x − ihxⱼ), an eigenvalue becomes
    1 / x|1 − c + c(θ + iη)|² for c ≤ 1, and 1 / x|θ + iη|² otherwise.
    """
    # Exact dependencies, such as a duplicate column, lower the rank: the formula is for the space they leave.
    c, inverses = p / len(values) if p >= n else len(values) / (n - 1), 1 / values
    poles = inverses * (1 - 1j * min(c**2, c**-2) ** 0.35 / p**0.35)
    smoothed = np.concatenate(
        [np.mean(inverses / (poles - inverses[part, None]), axis=1) for part in blocks(len(values), 64)]
    )
    shrunk = values / abs(smoothed if c > 1 else 1 - c + c * smoothed) ** 2
    return shrunk, 1 / ((c - 1) * inverses.mean()) if c > 1 else shrunk.min()


@kernel
def _eigh(gram: Singles) -> tuple[Singles, Singles]:
    """numpy's would work in double precision, and scipy's would hold the GIL."""
    return np.linalg.eigh(gram)

"""The eigenvalues and eigenvectors of a Gram matrix. Of a large one, only those that are asked for."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from ipod_cli.arrays import Floats, Singles
from ipod_cli.linalg.dense import nonzero_part, nonzero_values, product
from ipod_cli.runtime.kernels import kernel
from ipod_cli.runtime.workers import Workers, blocks

_LARGE = 600
"""From about this size, a full decomposition costs more than the rest of a fit."""
_MANY, _SPARE, _DEGREE = 50, 6, 8
"""Rough components are found this many at a time, since a search for K will try many counts."""
HUGE = 1500
"""Above this size, all the eigenvalues are found in single precision, which halves the time."""
_LARGEST_EXACT_WORKSPACE = 2894
"""numba reads the workspace's size, 2n² + 6n + 1, in single precision. Beyond this n, LAPACK before 3.10
may round it down, and then ends the process."""


class Spectrum:
    def __init__(self, gram: Floats, workers: Workers) -> None:
        self._gram, self._workers = gram, workers
        self._whole = nonzero_part(*np.linalg.eigh(gram)) if len(gram) <= _LARGE else None
        self._values = self._whole[0] if self._whole else None
        self._rough: tuple[Floats, Floats] | None = None

    @property
    def values(self) -> Floats:
        """Those that are not zero, largest first."""
        if self._values is None:
            gram = self._gram
            self._values = nonzero_values(
                _eigvalsh(gram.astype(np.float32)) if len(gram) > HUGE else np.linalg.eigvalsh(gram)
            )
        return self._values

    def leading(self, count: int, rough: bool) -> tuple[Floats, Floats]:
        """The largest eigenvalues and their vectors. At least one that is not zero is left over.

        `rough` vectors may mix with others of nearly the same eigenvalue, which take longest to tell apart.
        """
        if not count:
            return np.empty(0), np.empty((len(self._gram), 0))
        if self._whole or count > len(self._gram) // 8:
            values, vectors = self._whole or nonzero_part(*np.linalg.eigh(self._gram))
        elif rough and count <= _MANY:
            values, vectors = self._rough = self._rough or _by_block_krylov(self._gram, self._workers)
        else:
            start = np.random.default_rng(0).standard_normal(len(self._gram))
            tolerance = 1e-2 if rough else 1e-10
            values, vectors = nonzero_part(*eigsh(self._gram, count, which="LA", v0=start, tol=tolerance))
        if values[:count].sum() >= (1 - 1e-12) * self._gram.trace() or count > len(values):
            count = min(count, len(values)) - 1
        return values[:count], vectors[:, :count]


def _by_block_krylov(gram: Floats, workers: Workers) -> tuple[Floats, Floats]:
    """ARPACK would read the whole matrix for each of some hundred vectors, and lobpcg use one core."""
    block = np.random.default_rng(0).standard_normal((len(gram), _MANY + _SPARE))
    basis, images = block[:, :0], []
    for _ in range(_DEGREE):
        for _ in range(2):  # Once leaves rounding's share of a block that the basis nearly spans.
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis, block = np.hstack([basis, block]), product(gram, block, workers)
        images.append(block)
    values, rotation = nonzero_part(*np.linalg.eigh(basis.T @ np.hstack(images)))
    return values[:_MANY], basis @ rotation[:, :_MANY]


def all_components(gram: Floats, single: bool, sizes: Floats | None = None) -> tuple[Floats, Floats]:
    """The nonzero eigenvalues and their vectors, once rows and columns are multiplied by `sizes`."""
    scaled = gram.astype(np.float32 if single else float)
    if sizes is not None:
        scaled *= sizes
        scaled *= sizes[:, None]
    if single and len(scaled) > _LARGEST_EXACT_WORKSPACE:
        return nonzero_part(*eigh(scaled, driver="evd", overwrite_a=True, check_finite=False))
    return nonzero_part(*(_eigh(np.asarray(scaled, np.float32)) if single else np.linalg.eigh(scaled)))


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


@kernel
def _eigvalsh(gram: Singles) -> Singles:
    return np.linalg.eigvalsh(gram)

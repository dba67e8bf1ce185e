"""Sparse precision matrices with a known graph.

Apart from `chain`, a family only says which pairs are linked. Each link then weighs ±uniform(0.5, 1), and
the diagonal is |least eigenvalue| + 0.2, after Guo, Levina, Michailidis and Zhu (2011).
"""

from collections.abc import Callable
from math import isqrt

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, diags_array, eye_array, triu
from scipy.spatial import KDTree

from ipod_cli.arrays import Indices
from ipod_cli.evaluation.gaussian import extreme_eigenvalues

type Pairs = tuple[Indices, Indices]
type Family = Callable[[int, Generator], csr_array]


def weighted(links: Callable[[int, Generator], Pairs]) -> Family:
    """Turn a rule that lists each linked pair once into a family of precision matrices."""

    def family(p: int, rng: Generator) -> csr_array:
        pairs = links(p, rng)
        count = len(pairs[0])
        half = csr_array((rng.uniform(0.5, 1, count) * rng.choice([-1, 1], count), pairs), shape=(p, p))
        weights = half + half.T
        least = extreme_eigenvalues(weights)[0] if count else 0
        return csr_array(weights + (abs(least) + 0.2) * eye_array(p))

    return family


def chain(p: int, rng: Generator) -> csr_array:
    """The tridiagonal inverse of exp(−|sᵢ − sⱼ|/2), where the steps of s are uniform on (0.5, 1)."""
    correlation = np.exp(-rng.uniform(0.5, 1, p - 1) / 2)
    link = -correlation / (1 - correlation**2)
    excess = -correlation * link
    diagonal = 1 + np.r_[excess, 0] + np.r_[0, excess]
    return diags_array([link, diagonal, link], offsets=[-1, 0, 1], format="csr")


@weighted
def neighbours(p: int, rng: Generator) -> Pairs:
    """Mutual five nearest neighbours among random points of the unit square."""
    points, count = rng.random((p, 2)), min(5, p - 1)
    nearest = KDTree(points).query(points, count + 1)[1][:, 1:]
    chosen = csr_array((np.ones(p * count), (np.arange(p).repeat(count), nearest.ravel())), shape=(p, p))
    return triu(chosen * chosen.T).nonzero()


@weighted
def scale_free(p: int, rng: Generator) -> Pairs:
    """A Barabási–Albert tree."""
    # A variable stands in `ends` once for each of its links, so a uniform pick is weighted by degree.
    ends = [0, 1]
    for newcomer, pick in enumerate(rng.random(p - 2), start=2):
        ends += ends[int(pick * len(ends))], newcomer
    return np.array(ends[::2]), np.array(ends[1::2])


@weighted
def block(p: int, rng: Generator) -> Pairs:
    """Three complete blocks of eight. Any other variables are independent."""
    rows, columns = np.triu_indices(min(p, 24), 1)
    inside = rows // 8 == columns // 8
    return rows[inside], columns[inside]


@weighted
def banded(p: int, rng: Generator) -> Pairs:
    """Each variable is linked to the next two."""
    index = np.arange(p)
    return np.r_[index[:-1], index[:-2]], np.r_[index[1:], index[2:]]


@weighted
def sparse(p: int, rng: Generator) -> Pairs:
    """Random pairs, with a mean degree of 2."""
    return _random_pairs(p, p, rng)


@weighted
def random(p: int, rng: Generator) -> Pairs:
    """Random pairs, with a mean degree of 5."""
    return _random_pairs(p, 5 * p // 2, rng)


@weighted
def hub(p: int, rng: Generator) -> Pairs:
    """Stars of twenty variables, each around its first."""
    leaves = np.flatnonzero(np.arange(p) % 20)
    return leaves - leaves % 20, leaves


@weighted
def grid(p: int, rng: Generator) -> Pairs:
    """A square lattice, numbered row by row."""
    width = isqrt(p)
    across, down = np.flatnonzero(np.arange(1, p) % width), np.arange(p - width)
    return np.r_[across, down], np.r_[across + 1, down + width]


def independent(p: int, rng: Generator) -> csr_array:
    """No links."""
    return eye_array(p, format="csr")


def _random_pairs(p: int, count: int, rng: Generator) -> Pairs:
    total = p * (p - 1) // 2
    ranks = rng.choice(total, min(count, total), replace=False)
    # Pair (i, j) with j < i has rank i(i − 1)/2 + j.
    rows = ((1 + np.sqrt(1 + 8 * ranks)) // 2).astype(np.intp)
    return rows, ranks - rows * (rows - 1) // 2


GRAPHS: dict[str, Family] = {
    "chain": chain,
    "neighbours": neighbours,
    "scale-free": scale_free,
    "block": block,
    "banded": banded,
    "sparse": sparse,
    "random": random,
    "hub": hub,
    "grid": grid,
    "independent": independent,
}

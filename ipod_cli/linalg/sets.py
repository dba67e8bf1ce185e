"""A small set of variables for each of some columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices, Mask, Singles
from ipod_cli.runtime.kernels import kernel


@dataclass(frozen=True, eq=False)
class Sets:
    """Entries (owner, member), sorted by owner. Each set starts with its owner.

    Values that belong to the entries travel beside a `Sets` as flat arrays in the same order.
    """

    p: int
    keys: Indices
    """owner · p + (member − owner) mod p, increasing."""

    @classmethod
    def of(cls, p: int, columns: Indices, owners: Indices, members: Indices) -> Self:
        """A set for each of `columns`, holding the column and the members paired with it."""
        return cls(p, _distinct(columns * p, _keys(p, owners, members)))

    @cached_property
    def owners(self) -> Indices:
        return self.keys // self.p

    @cached_property
    def members(self) -> Indices:
        return (self.keys + self.owners) % self.p

    @cached_property
    def is_owner(self) -> Mask:
        return self.members == self.owners

    @cached_property
    def bounds(self) -> Indices:
        """Set s holds the entries bounds[s]:bounds[s + 1]."""
        return np.append(np.flatnonzero(self.is_owner), len(self.keys))

    @cached_property
    def columns(self) -> Indices:
        return self.owners[self.bounds[:-1]]

    @cached_property
    def sizes(self) -> Indices:
        return self.bounds[1:] - self.bounds[:-1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __or__(self, other: Sets) -> Sets:
        return Sets(self.p, _distinct(self.keys, other.keys))

    def __getitem__(self, which: slice | Mask) -> Sets:
        """Some of the sets, whole."""
        if isinstance(which, slice):
            return Sets(self.p, self.keys[self.bounds[which.start] : self.bounds[which.stop]])
        return Sets(self.p, self.keys[self.spread(which)])

    def where(self, keep: Mask) -> Sets:
        """The same sets with only some entries. Owners always stay."""
        return Sets(self.p, self.keys[keep | self.is_owner])

    def find(self, owners: Indices, members: Indices) -> Indices:
        """The place of each pair among the entries, or −1."""
        keys = _keys(self.p, owners, members)
        places = self.keys.searchsorted(keys).clip(0, len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def has(self, owners: Indices, members: Indices) -> Mask:
        return self.find(owners, members) >= 0

    def has_pair(self, first: Indices, second: Indices) -> Mask:
        """Whether either of the two is in the other's set."""
        return self.has(first, second) | self.has(second, first)

    def pairs(self) -> tuple[Indices, Indices]:
        """Each pair of an owner and another member once, the lesser variable first."""
        ends = np.sort([self.owners, self.members], axis=0)[:, ~self.is_owner]
        return np.divmod(_distinct(ends[0] * self.p + ends[1]), self.p)

    def spread(self, per_set: np.ndarray) -> np.ndarray:
        """Repeat each set's value for all its entries."""
        return np.repeat(per_set, self.sizes)

    def reduce(self, operation: np.ufunc, per_entry: np.ndarray) -> np.ndarray:
        """Combine the values of each set's entries."""
        return operation.reduceat(per_entry, self.bounds[:-1])

    def combine(self, weights: Floats, matrix: Floats | Singles) -> Floats:
        """A row for each set and each row of weights: the weighted sum of its members' rows of `matrix`."""
        sums = np.zeros((len(weights), len(self), matrix.shape[1]))
        _combine(self.bounds, self.members, weights, np.ascontiguousarray(matrix), sums)
        return sums.reshape(len(weights) * len(self), matrix.shape[1])

    def to_sparse(self, values: Floats) -> csr_array:
        """A matrix with a row for each set."""
        return csr_array((values, self.members, self.bounds), shape=(len(self), self.p), copy=True)

    def batches(self, most_sets: int, most_cells: int) -> list[slice]:
        """Cut the sets into even runs of bounded length, whose submatrices hold up to about `most_cells`."""
        load = np.maximum(self.sizes**2, most_cells // most_sets)
        runs = (load.cumsum() - load) * -(-load.sum() // most_cells) // max(load.sum(), 1)
        cuts = np.unique(runs, return_index=True)[1].tolist()
        return [slice(start, stop) for start, stop in pairwise([*cuts, len(self)])]


def strongest_neighbours(graph: csr_array, count: int) -> Sets:
    """Each variable with at most `count` of its neighbours, those with the most evidence."""
    edges, p = graph.tocoo(), graph.shape[0]
    kept = np.diff(graph.indptr)[edges.row] <= count
    crowded = np.flatnonzero(~kept)
    ranked = crowded[np.lexsort((-edges.data[crowded], edges.row[crowded]))]
    kept[ranked] = crowded - graph.indptr[edges.row[crowded]] < count
    return Sets.of(p, np.arange(p), edges.row[kept], edges.col[kept])


def join(pieces: Sequence[Sets]) -> Sets:
    """Put pieces back together, in the order given."""
    return Sets(pieces[0].p, np.concatenate([piece.keys for piece in pieces]))


@kernel
def _combine(bounds: Indices, members: Indices, weights: Floats, matrix: Floats, sums: Floats) -> None:
    for s in range(len(bounds) - 1):
        for e in range(bounds[s], bounds[s + 1]):
            for vector in range(len(weights)):
                weight, row, total = weights[vector, e], matrix[members[e]], sums[vector, s]
                for i in range(len(row) if weight else 0):
                    total[i] += weight * row[i]


def _keys(p: int, owners: Indices, members: Indices) -> Indices:
    owners = owners.astype(np.int64)
    return owners * p + (members - owners) % p


def _distinct(*parts: Indices) -> Indices:
    # np.unique hashes, which is many times slower than sorting on keys like these.
    keys = np.sort(np.concatenate(parts))
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    return keys[is_new]

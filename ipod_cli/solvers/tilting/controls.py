"""Which variables control each pair."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.runtime.kernels import kernel


@dataclass(frozen=True)
class Controls:
    """For each variable, the others whose correlation with it exceeds π in size, strongest first."""

    bounds: Indices
    members: Indices
    strengths: Floats

    @classmethod
    def of(cls, p: int, owners: Indices, members: Indices, strengths: Floats) -> Self:
        order = np.lexsort((-strengths, owners))
        return cls(owners[order].searchsorted(np.arange(p + 1)), members[order], strengths[order])

    def of_pairs(self, first: Indices, second: Indices, rule: str, most: int) -> tuple[Indices, Indices]:
        """A row for each pair that lists its controls and then the pair itself, and each row's length.

        By the `rule`, controls are correlated with `either` of the pair, with `both`, or with the `second`.
        The strongest `most` are kept.
        """
        most = min(most, len(self.bounds) - 3, (1 + (rule == "either")) * np.diff(self.bounds).max())
        lists, lengths = np.zeros((len(first), most + 2), np.int64), np.empty(len(first), np.int64)
        scratch = np.zeros((2, len(self.bounds))), np.empty(most + 1)
        flags = rule == "either", rule == "both"
        _choose(self.bounds, self.members, self.strengths, first, second, *flags, lists, lengths, *scratch)
        return lists, lengths


@kernel
def _choose(
    bounds: Indices,
    members: Indices,
    strengths: Floats,
    first: Indices,
    second: Indices,
    either: bool,
    both: bool,
    lists: Indices,
    lengths: Indices,
    marks: Floats,
    kept: Floats,
) -> None:
    most = lists.shape[1] - 2
    # Only an intersection can reach further down a sorted list than the cut and the pair's other member.
    reach = len(members) if both else most + 1
    for pair in range(len(first)):
        ends = first[pair], second[pair]
        for side in range(2):
            start = bounds[ends[side]]
            for e in range(start, min(bounds[ends[side] + 1], start + reach)):
                marks[side, members[e]] = strengths[e]
        count = 0
        for side in range(0 if either else 1, 2):
            start = bounds[ends[side]]
            for e in range(start, min(bounds[ends[side] + 1], start + reach)):
                k, strength = members[e], strengths[e]
                if both:
                    strength = min(strength, marks[0, k])
                elif either:  # A variable on both lists is taken from the first.
                    strength = max(strength, marks[1, k]) if side == 0 or marks[0, k] == 0 else 0.0
                if strength > 0 and k != ends[1 - side]:
                    slot = count
                    while slot > 0 and kept[slot - 1] < strength:
                        kept[slot], lists[pair, slot] = kept[slot - 1], lists[pair, slot - 1]
                        slot -= 1
                    kept[slot], lists[pair, slot], count = strength, k, min(count + 1, most)
        lists[pair, count], lists[pair, count + 1], lengths[pair] = ends[0], ends[1], count + 2
        for side in range(2):
            start = bounds[ends[side]]
            for e in range(start, min(bounds[ends[side] + 1], start + reach)):
                marks[side, members[e]] = 0.0

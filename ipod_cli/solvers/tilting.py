"""Pairwise tilting: each 2 × 2 block of Ω from the residuals of two variables on a few controls."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.regression import COLLINEAR, Submatrices
from ipod_cli.options.estimation import Tilting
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

    def of_pairs(self, first: Indices, second: Indices, kind: Tilting, most: int) -> Indices:
        """A row for each pair with its `most` strongest controls, padded with −1.

        Under `separate` these are the controls of the second alone.
        """
        either, both = kind == "single", kind == "double"
        most = min(most, len(self.bounds) - 3, (1 + either) * np.diff(self.bounds).max())
        lists, scratch = (
            np.full((len(first), most + 1), -1),
            (np.zeros((2, len(self.bounds))), np.empty(most + 1)),
        )
        _choose(self.bounds, self.members, self.strengths, first, second, either, both, lists, *scratch)
        return lists[:, :most]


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
    marks: Floats,
    kept: Floats,
) -> None:
    most = lists.shape[1] - 1  # The last slot takes whatever is pushed out.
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
        for side in range(2):
            start = bounds[ends[side]]
            for e in range(start, min(bounds[ends[side] + 1], start + reach)):
                marks[side, members[e]] = 0.0


def tilted_residuals(
    correlation: Floats | Covariance,
    controls: Controls,
    first: Indices,
    second: Indices,
    kind: Tilting,
    most: int,
) -> tuple[Floats, Floats, Indices]:
    """Regress both of each pair on their controls, in a dense correlation matrix or one in root form.

    Returns the residuals' variances, 2 × pairs, their correlations, and the numbers of controls.
    """
    sides = [(second, first), (first, second)] if kind == "separate" else [(first, second)]
    lists = [controls.of_pairs(*ends, kind, most) for ends in sides]
    members = np.column_stack([first, second, *lists])
    rows, slots = np.nonzero(members >= 0)
    bounds = rows.searchsorted(np.arange(len(first) + 1))
    submatrices, ends = Submatrices.of(correlation, bounds, members[rows, slots]), bounds[:-1] + np.c_[0, 1].T
    if kind == "separate":
        is_second = slots >= 2 + lists[0].shape[1]
        one, (left,) = submatrices.regress(ends[:1], (slots >= 2) & ~is_second)
        other, (right,) = submatrices.regress(ends[1:], is_second)
        variances, covariances = np.vstack([one[0], other[0]]), submatrices.bilinear(left, right)
    else:
        blocks, _ = submatrices.regress(ends, slots >= 2, with_coefficients=False)
        variances, covariances = blocks[[0, 1], [0, 1]], blocks[0, 1]
    variances = variances.clip(COLLINEAR)
    correlations = (covariances / np.sqrt(variances.prod(axis=0))).clip(COLLINEAR - 1, 1 - COLLINEAR)
    return variances, correlations, np.max([np.count_nonzero(each >= 0, axis=1) for each in lists], axis=0)

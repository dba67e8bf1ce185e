"""Pairwise tilting: each 2 × 2 block of Ω from the residuals of two variables on a few controls."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.linalg.covariance import Covariance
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


_LANES = 32
"""Pairs are factorised side by side: their systems are too small for SIMD on their own."""
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Residuals:
    """A value for each pair."""

    first_variance: Floats
    second_variance: Floats
    correlation: Floats
    controls: Indices


def tilted_residuals(
    correlation: Floats | Covariance,
    controls: Controls,
    first: Indices,
    second: Indices,
    kind: Tilting,
    most: int,
) -> Residuals:
    """Regress both of each pair on their controls. `correlation` is a dense matrix, or one in root form."""
    rule = {"single": "either", "double": "both", "separate": "second"}[kind]
    sides = [controls.of_pairs(first, second, rule, most)]
    if kind == "separate":
        sides.append(controls.of_pairs(second, first, rule, most))
    counts = np.max([lengths for _, lengths in sides], axis=0) - 2
    source, sides = _source(correlation, sides)
    fitted = [_regress(source, *side) for side in sides]
    first_variance, covariance, second_variance = fitted[0][0].T
    if kind == "separate":
        first_variance = fitted[1][0][:, 2]
        covariance = np.empty(len(first))
        _bilinear(*source, *sides[0], fitted[0][1], *sides[1], fitted[1][1], covariance)
    variances = first_variance.clip(_COLLINEAR), second_variance.clip(_COLLINEAR)
    bound = 1 - _COLLINEAR
    return Residuals(
        *variances, (covariance / np.sqrt(variances[0] * variances[1])).clip(-bound, bound), counts
    )


Source = tuple[Floats, Indices, Indices]
"""Cells, and for each pair an offset and a stride: entry (a, b) is cells[offset + a · stride + b]."""
Side = tuple[Indices, Indices]


def _source(correlation: Floats | Covariance, sides: list[Side]) -> tuple[Source, list[Side]]:
    """Where the entries are, and the lists as indices into that. From a root, each pair gets a submatrix."""
    pairs = len(sides[0][1])
    if not isinstance(correlation, Covariance):
        return (correlation.ravel(), np.zeros(pairs, np.int64), np.full(pairs, len(correlation))), sides
    used = np.hstack([np.arange(lists.shape[1]) < lengths[:, None] for lists, lengths in sides])
    sizes = used.sum(axis=1)
    members = np.hstack([lists for lists, _ in sides])[used]
    cells = correlation.submatrices_of(np.append(0, sizes.cumsum()), members)
    places = np.hsplit(used.cumsum(axis=1) - 1, len(sides))
    local = [(place.copy(), lengths) for place, (_, lengths) in zip(places, sides, strict=True)]
    return (cells, (sizes**2).cumsum() - sizes**2, sizes), local


def _regress(source: Source, lists: Indices, lengths: Indices) -> tuple[Floats, Floats]:
    """Each pair's residual covariance (a₁₁, a₁₂, a₂₂), and the combination that is the second's residual."""
    width = lists.shape[1]
    blocks, combinations = np.empty((len(lists), 3)), np.zeros(lists.shape)
    scratch = np.zeros((width, width, _LANES)), np.empty((2, _LANES))
    _factorise(*source, lists, lengths, blocks, combinations, *scratch)
    return blocks, combinations


@kernel
def _factorise(
    cells: Floats,
    offsets: Indices,
    strides: Indices,
    lists: Indices,
    lengths: Indices,
    blocks: Floats,
    combinations: Floats,
    lower: Floats,
    lanes: Floats,
) -> None:
    # Cholesky on the controls leaves the pair's Schur complement in the last two rows. Short lists are padded
    # at the front with zeros, which like collinear controls get a zero column.
    total, reciprocal = lanes[0], lanes[1]
    for base in range(0, len(lists), _LANES):
        count, size = min(_LANES, len(lists) - base), 0
        for lane in range(count):
            size = max(size, lengths[base + lane])
        for lane in range(count):
            pair = base + lane
            pad = size - lengths[pair]
            for a in range(size):
                for b in range(min(pad, a + 1)):
                    lower[a, b, lane] = 0.0
                for b in range(pad, a + 1):
                    lower[a, b, lane] = cells[
                        offsets[pair] + lists[pair, a - pad] * strides[pair] + lists[pair, b - pad]
                    ]
        for b in range(size):
            for a in range(b, size):
                for lane in range(count):
                    total[lane] = lower[a, b, lane]
                for k in range(min(b, size - 2)):
                    for lane in range(count):
                        total[lane] -= lower[a, k, lane] * lower[b, k, lane]
                if a == b:
                    for lane in range(count):
                        inverse_root = 1 / np.sqrt(total[lane]) if total[lane] > _COLLINEAR else 0.0
                        reciprocal[lane] = inverse_root if b < size - 2 else 1.0
                for lane in range(count):
                    lower[a, b, lane] = total[lane] * reciprocal[lane]
        for lane in range(count):
            pair, last = base + lane, size - 1
            pad = size - lengths[pair]
            blocks[pair, 0], blocks[pair, 1] = lower[last - 1, last - 1, lane], lower[last, last - 1, lane]
            blocks[pair, 2], combinations[pair, last - pad] = lower[last, last, lane], 1.0
            for b in range(size - 3, pad - 1, -1):
                if lower[b, b, lane] > 0:
                    rest = 0.0
                    for a in range(b + 1, size):
                        rest += lower[a, b, lane] * combinations[pair, a - pad]
                    combinations[pair, b - pad] = -rest / lower[b, b, lane]


@kernel
def _bilinear(
    cells: Floats,
    offsets: Indices,
    strides: Indices,
    left_lists: Indices,
    left_lengths: Indices,
    left: Floats,
    right_lists: Indices,
    right_lengths: Indices,
    right: Floats,
    result: Floats,
) -> None:
    """u′Cv for each pair's two combinations."""
    for pair in range(len(result)):
        total = 0.0
        for a in range(left_lengths[pair]):
            row = offsets[pair] + left_lists[pair, a] * strides[pair]
            for b in range(right_lengths[pair]):
                total += left[pair, a] * cells[row + right_lists[pair, b]] * right[pair, b]
        result[pair] = total

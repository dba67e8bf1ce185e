"""A linear map of the variables that keeps a matrix sparse plus low rank."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.linalg.precision import Precision


@dataclass(frozen=True)
class Mixing:
    """M = diag(scale) + left · right′."""

    scale: Floats
    left: Floats
    right: Floats

    def __matmul__(self, columns: Floats) -> Floats:
        return self.scale[:, None] * columns + self.left @ (self.right.T @ columns)

    @property
    def T(self) -> Self:
        return type(self)(self.scale, self.right, self.left)

    def after(self, first: Mixing) -> Self:
        left = np.hstack([self.left, self @ first.left])
        right = np.hstack([first.scale[:, None] * self.right, first.right])
        return type(self)(self.scale * first.scale, left, right)

    def inverse(self) -> Self:
        """By Woodbury's identity."""
        left, right = self.left / self.scale[:, None], self.right / self.scale[:, None]
        capacitance = np.eye(left.shape[1]) + self.right.T @ left
        return type(self)(1 / self.scale, -left @ np.linalg.inv(capacitance), right)

    def pulled_back(self, precision: Precision) -> Precision:
        """M′ΩM: the precision matrix of x, where Ω is that of Mx.

        With M = (I + UV′)D it is D(Ω + GV′ + VG′)D, for G = ΩU + V(U′ΩU)/2. The two terms are a difference
        of squares, which loses no digits once each column of G is as long as its partner in V.
        """
        weighted, right = precision @ self.left, self.right / self.scale[:, None]
        cross = weighted + right @ (self.left.T @ weighted) / 2
        lengths = np.linalg.norm([cross, right], axis=1)
        moves = lengths.all(axis=0)
        cross, right = cross[:, moves] / lengths[0, moves], right[:, moves] / lengths[1, moves]
        weights = lengths[:, moves].prod(axis=0) / 2
        return precision.plus(
            np.hstack([cross + right, cross - right]), np.append(weights, -weights), self.scale
        )

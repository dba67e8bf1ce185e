"""The weight of the model against plain shrinkage, from held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.linalg.precision import Precision

_WEIGHTS = np.linspace(0, 1, 101)
_NEGLIGIBLE = 0.015
"""A smaller share for shrinkage would hardly move the matrix, but give it up to p more terms."""


@dataclass(frozen=True)
class Predictions:
    """What the pseudo-likelihood needs: Ωx, with a column for each held-out row, and Ω's diagonal."""

    products: Floats
    diagonal: Floats

    @classmethod
    def of(cls, precision: Precision, deviations: Floats) -> Self:
        # A fold's quick estimate may be indefinite, and then loses without drowning the standard errors.
        return cls(
            precision @ deviations.T, np.maximum(precision.diagonal(), 1e-3 * precision.sparse.diagonal())
        )

    def losses(self, counts: Floats) -> Floats:
        squares = np.einsum("ij,ij,i->j", self.products, self.products, 1 / self.diagonal)
        return squares - counts * np.log(self.diagonal).sum()


def score_blends(model: Predictions, shrunk: Predictions, n: int) -> Floats:
    """For each weight: the sums of the squared standardised errors and of ln Ωⱼⱼ, and the number of cells."""
    a, b, scores = model.products, shrunk.products, []
    aa, ab, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, a), (a, b), (b, b)))
    for w in _WEIGHTS:
        diagonal = w * model.diagonal + (1 - w) * shrunk.diagonal
        squares = w * w * aa + 2 * w * (1 - w) * ab + (1 - w) ** 2 * bb
        scores.append(((squares / diagonal).sum(), n * np.log(diagonal).sum(), n * len(a)))
    return np.array(scores)


def blend_weight(scores: Floats) -> float:
    """The model's share: a posterior mean, which moves less between windows than the best weight would.

    Each blend is scored at its best size, or shrinkage would win weight merely by being smaller.
    """
    squares, log_diagonals, cells = scores.T
    losses = cells * np.log(squares + 1e-100) - log_diagonals
    weight = float(np.average(_WEIGHTS, weights=np.exp((losses.min() - losses) / 2)))
    return 1.0 if weight > 1 - _NEGLIGIBLE else weight

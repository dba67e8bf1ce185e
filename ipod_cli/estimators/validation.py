"""Cross-validation: the shrinkage estimate's variances, the model's weight beside it, and the calibration.

The weight is scored by Besag's (1975) pseudo-likelihood, Σⱼ (Ωx)ⱼ²/Ωⱼⱼ − ln Ωⱼⱼ, which says how well each
cell is predicted from the rest of its row. It chooses as well as the likelihood, and needs no determinant.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.folds import FOLDS, Split
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.search import Search
from ipod_cli.estimators.values.shrinkage import Components
from ipod_cli.linalg.precision import Precision

_ENOUGH_ROWS, _ENOUGH_CELLS = 100, 200_000
"""Once this much has been held out, more folds would move the weight by only about 0.01."""
_WEIGHTS = np.linspace(0, 1, 101)
_NEGLIGIBLE = 0.015
"""A smaller share for shrinkage would hardly move the matrix, but give it up to p more terms."""


@dataclass(frozen=True)
class Validation:
    weight: float
    """The model's share of the blend."""
    variances: Floats
    """Of the held-out rows, along the training rows' components."""
    level: float
    """The held-out rows' mean x′Ωx/p under the blend."""
    optimism: float
    """Their mean (b′Ωx)²/b′Ωb, for the problem's direction b."""
    positions: Indices
    distances: Floats
    """Of some held-out rows as they were observed: where they stand, and their x′Ωx."""

    @classmethod
    def of(cls, problem: Problem, k: int, select: Selector) -> Self:
        sample, workers = problem.sample, problem.workers
        enough = max(_ENOUGH_ROWS, _ENOUGH_CELLS // sample.p)
        splits = sample.rows.folds()[: ceil(FOLDS * enough / sample.n)]
        folds = workers.map(_Fold.of, splits, problem, k, select)
        count = sum(fold.held_out.divisor for fold in folds)
        variances = np.sum([fold.squares for fold in folds], axis=0) / count

        def cross_fitted(fold: _Fold) -> Floats:
            """Shrinkage would be flattered by variances from the very rows that score it."""
            others = count - fold.held_out.divisor
            return fold.scores((count * variances - fold.squares) / others if others else variances)

        scores = np.sum(workers.map(cross_fitted, folds), axis=0) / (count * sample.p)
        weight = _weight(scores, count * sample.p) if problem.options.blend else 1.0
        level = float(np.interp(weight, _WEIGHTS, scores[-1]))
        optimism = sum(workers.map(_Fold.optimism, folds, problem, weight, variances)) / count
        observed = workers.map(_Fold.observed_distances, folds, problem, weight, variances, enough)
        return cls(weight, variances, level, optimism, *map(np.concatenate, zip(*observed, strict=True)))


def _weight(scores: Floats, cells: int) -> float:
    """A posterior mean, which moves less between windows than the best weight would.

    Each blend is scored at its best size, or shrinkage would win weight merely by being smaller.
    """
    squares, log_diagonals, _ = scores
    losses = cells * (np.log(squares + 1e-100) - log_diagonals)
    weight = float(np.average(_WEIGHTS, weights=np.exp((losses.min() - losses) / 2)))
    return 1.0 if weight > 1 - _NEGLIGIBLE else weight


@dataclass(frozen=True)
class _Fold:
    mean: Floats
    scale: Floats
    """Of the training rows."""
    held_out: Rows
    """Centred and scaled by these."""
    model: Precision
    components: Components | None
    """None without a blend."""
    squares: Floats

    @classmethod
    def of(cls, split: Split, problem: Problem, k: int, select: Selector) -> Self:
        workers, held_out = problem.workers, problem.sample.rows[split[1]]
        training = problem.sample.of_some(split[0], workers)
        held_out = replace(held_out, values=training.deviations(held_out))
        model = Search.converged(training, k, select, workers).definite_model(workers).precision
        components = Components.of(training, model, workers) if problem.options.blend else None
        squares = components.squares(held_out.values, workers) if components else np.zeros(training.p)
        return cls(training.mean, training.scale, held_out, model, components, squares)

    def parts(self, variances: Floats) -> list[Precision]:
        return [self.model, self.components.precision(variances) if self.components else self.model]

    def scores(self, variances: Floats) -> Floats:
        """Three rows with a value for each weight: the sums of (Ωx)ⱼ²/Ωⱼⱼ, of ln Ωⱼⱼ and of x′Ωx."""
        x, parts = self.held_out.values.T, self.parts(variances)
        (a, b), diagonals = (part @ x for part in parts), np.array([part.diagonal() for part in parts])
        aa, ab, bb, ax, bx = (
            np.einsum("ij,ij->i", *pair) for pair in ((a, a), (a, b), (b, b), (a, x), (b, x))
        )

        def score(w: float) -> tuple[float, float, float]:
            squares, diagonal = w * w * aa + 2 * w * (1 - w) * ab + (1 - w) ** 2 * bb, [w, 1 - w] @ diagonals
            log_diagonals = self.held_out.divisor * np.log(diagonal).sum()
            return np.sum(squares / diagonal), log_diagonals, np.sum(w * ax + (1 - w) * bx)

        return np.transpose([*map(score, _WEIGHTS)])

    def optimism(self, problem: Problem, weight: float, variances: Floats) -> float:
        """Summed over the held-out rows."""
        scale = self.scale * problem.sample.scale * np.sqrt(problem.sample.rows.divisor)
        direction = problem.direction(self.model, scale)
        model, shrunk = (part @ direction for part in self.parts(variances))
        weights = weight * model + (1 - weight) * shrunk
        return float(np.sum((self.held_out.values @ weights) ** 2) / (weights @ direction))

    def observed_distances(
        self, problem: Problem, weight: float, variances: Floats, most: int
    ) -> tuple[Indices, Floats]:
        if problem.source is None:
            return np.empty(0, np.int64), np.empty(0)
        positions = np.flatnonzero(np.isin(problem.source.blocks, self.held_out.clusters))
        positions = positions[:: ceil(len(positions) / most)]
        rows = (problem.observed_rows(positions)[0] - problem.sample.mean) / problem.sample.scale
        rows = (rows / np.sqrt(problem.sample.rows.divisor) - self.mean) / self.scale
        model, shrunk = (part.mahalanobis(rows) for part in self.parts(variances))
        return positions, weight * model + (1 - weight) * shrunk

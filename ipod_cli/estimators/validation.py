"""Hold out rows: one set of folds chooses K and the blend's weight, and shows how new rows will fare.

The score is the pseudo-likelihood, Σⱼ (Ωx)ⱼ²/Ωⱼⱼ − ln Ωⱼⱼ: how well each cell is predicted from the rest of
its row. It chooses as well as the likelihood, and needs no determinant.
"""

from collections.abc import Mapping
from functools import partial
from math import ceil
from operator import call

import numpy as np

from ipod_cli.arrays import Mask
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.factors.choice import Profile, Trial, choose_k
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.values.blend import Predictions
from ipod_cli.estimators.values.rehearsal import Rehearsal
from ipod_cli.estimators.values.shrinkage import Shrinkage
from ipod_cli.linalg.precision import Precision

_FOLDS = 3
_PLENTY_ROWS, _PLENTY_VARIABLES, _PLENTY_CELLS = 300, 500, 1_000_000
"""With all of these, one fold and half the rounds settle K and the weight."""
_PLENTY_ROUNDS = 4
_REHEARSED_ROWS = 400


class Validation:
    """Each fold is prepared once, and each of its models fitted once, when they are first needed."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._folds: list[_Fold] = []

    def _prepared(self) -> list["_Fold"]:
        problem = self._problem
        n, p, folds, rounds = problem.sample.n, problem.sample.p, problem.rows.folds(_FOLDS), None
        if n >= _PLENTY_ROWS and p >= _PLENTY_VARIABLES and n * p >= _PLENTY_CELLS:
            folds, rounds = folds[:1], _PLENTY_ROUNDS
        # The whole sample's eigenvalues take one core, and are wanted next.
        jobs = [
            lambda: problem.sample.eigenvalues,
            *(partial(_Fold, problem, each, rounds) for each in folds),
        ]
        return problem.workers.map(call, jobs)[1:]

    def choose_k(self) -> dict[int, float]:
        problem, self._folds = self._problem, self._prepared()

        def run(fold: int, counts: list[int]) -> list[Trial]:
            return problem.workers.map(self._folds[fold].trial, counts)

        return choose_k(problem.sample, problem.most_factors, len(self._folds), run)

    def rehearse(self, beliefs: Mapping[int, float], select: Selector) -> list[Rehearsal]:
        """This lets go of the folds. Another call prepares them again."""
        folds, self._folds = self._folds or self._prepared(), []
        return self._problem.workers.map(_Fold.rehearse, folds, beliefs, select)


class _Fold:
    def __init__(self, problem: Problem, held_out: Mask, rounds: int | None) -> None:
        self._problem, self._held_out, self._rounds = problem, held_out, rounds
        self._sample = problem.sample.of_some(problem.rows[~held_out], problem.workers)
        self._models: dict[tuple[int, int], Model] = {}

    def trial(self, k: int) -> Trial:
        rows, model = self._problem.rows[self._held_out], self._model(k, self._problem.nodewise)
        losses = Predictions.of(model.precision, self._sample.deviations(rows)).losses(rows.counts)
        by_cluster = np.bincount(rows.numbered_clusters(), losses).astype(float)
        return Trial(by_cluster, Profile.of(model.loadings, self._sample))

    def rehearse(self, beliefs: Mapping[int, float], select: Selector) -> Rehearsal:
        problem, sample = self._problem, self._sample
        parts = [Precision.mixed([self._model(k, select).precision for k in beliefs], beliefs.values())]
        if problem.options.blend:
            training = problem.rows[~self._held_out]
            parts.append(Shrinkage.of(sample, training, parts[0], problem.workers).precision)
        # Each row costs a product with all the components, so of very many only some clusters are used.
        held, most = np.flatnonzero(self._held_out), max(_REHEARSED_ROWS, _PLENTY_CELLS // sample.p)
        clusters = np.unique(problem.rows.clusters[held], return_inverse=True)[1]
        held = held[clusters % ceil(len(held) / most) == 0]
        share = 1 - problem.rows.counts[self._held_out].sum() / problem.rows.divisor
        rows = problem.rows[held]
        return Rehearsal.of(
            parts, sample.deviations(rows), problem.budget(parts[0], sample.scale), held, rows.divisor, share
        )

    def _model(self, k: int, select: Selector) -> Model:
        if (key := (k, id(select))) not in self._models:
            workers = self._problem.workers
            search = Search.settled(self._sample, k, select, workers, self._rounds)
            self._models[key] = search.quick_model(workers)
        return self._models[key]

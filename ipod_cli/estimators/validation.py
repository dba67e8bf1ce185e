"""Hold out rows: one set of folds chooses K and the blend's weight, and shows how new rows will fare.

The score is the pseudo-likelihood, Σⱼ (Ωx)ⱼ²/Ωⱼⱼ − ln Ωⱼⱼ: how well each cell is predicted from the rest of
its row. It chooses as well as the likelihood, and needs no determinant.
"""

from collections.abc import Mapping
from functools import partial
from math import ceil
from operator import call

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.selection import Selector
from ipod_cli.estimators.factors.choice import Profile, Trial, choose_k
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.folds import Split
from ipod_cli.estimators.search import Model, Search
from ipod_cli.estimators.values.blend import Predictions
from ipod_cli.estimators.values.rehearsal import Rehearsal
from ipod_cli.estimators.values.shrinkage import Shrinkage
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import blocks

_FOLDS = 3
_PLENTY_ROWS, _PLENTY_VARIABLES, _PLENTY_CELLS = 300, 500, 1_000_000
"""With all of these, one fold and half the rounds settle K and the weight."""
_PLENTY_ROUNDS = 4
_REHEARSED_ROWS = 400
_SCORED_CELLS = 1 << 19


class Validation:
    """Each fold is prepared once, and each of its models fitted once, when they are first needed."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._folds: list[_Fold] = []

    def _prepared(self) -> list["_Fold"]:
        problem = self._problem
        n, p, folds, rounds = problem.sample.n, problem.sample.p, problem.sample.rows.folds(_FOLDS), None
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
    def __init__(self, problem: Problem, split: Split, rounds: int | None) -> None:
        self._problem, self._held_out, self._rounds = problem, split[1], rounds
        self._rows, self._sample = problem.sample.rows, problem.sample.of_some(split[0], problem.workers)
        self._clusters = self._rows.numbered_clusters(self._held_out)
        self._models: dict[tuple[int, int], Model] = {}

    def trial(self, k: int) -> Trial:
        model = self._model(k, self._problem.nodewise)
        precision, parts = model.precision, blocks(len(self._held_out), _SCORED_CELLS // self._sample.p + 1)

        def losses(part: slice) -> Floats:
            rows = self._rows[self._held_out[part]]
            return Predictions.of(precision, self._sample.deviations(rows)).losses(rows.counts)

        by_cluster = np.bincount(self._clusters, np.concatenate(self._problem.workers.map(losses, parts)))
        return Trial(by_cluster.astype(float), Profile.of(model.loadings, self._sample))

    def rehearse(self, beliefs: Mapping[int, float], select: Selector) -> Rehearsal:
        problem, sample, divisor = self._problem, self._sample, self._rows.divisor
        parts = [Precision.mixed([self._model(k, select).precision for k in beliefs], beliefs.values())]
        if problem.options.blend:
            parts.append(Shrinkage.of(sample, parts[0], problem.workers).precision)
        # Each row costs a product with all the components, so of very many only some clusters are used.
        most = max(_REHEARSED_ROWS, _PLENTY_CELLS // sample.p)
        held = self._held_out[self._clusters % ceil(len(self._held_out) / most) == 0]
        rows, share = self._rows[held], sample.rows.counts.sum() / divisor
        budget = problem.budget(parts[0], sample.scale * problem.sample.scale * np.sqrt(divisor))
        return Rehearsal.of(parts, sample.deviations(rows), budget, held, rows.divisor, share)

    def _model(self, k: int, select: Selector) -> Model:
        if (key := (k, id(select))) not in self._models:
            workers = self._problem.workers
            search = Search.settled(self._sample, k, select, workers, self._rounds)
            self._models[key] = search.quick_model(workers)
        return self._models[key]

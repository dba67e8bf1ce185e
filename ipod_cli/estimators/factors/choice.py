"""The number of factors: of the models that predict held-out rows about as well as any, the plainest.

Eigenvalues can't tell a hub or a clique from a factor, and they miss weak factors. So they only propose.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.factors.criteria import proposals, ratio
from ipod_cli.estimators.factors.loadings import rotated_and_shrunk
from ipod_cli.estimators.sample.moments import Sample

_STANDARD_ERRORS = 4.0
"""A lead that settles the matter: no factor must win by more, and a K so far behind is out."""
_RIVALRY = 2.0
"""A K within this many standard errors of the favourite has a share in the matrix."""
_LEAST_LOADING, _LEAST_MOVED = 0.2, 9
"""A factor that moves fewer variables can't be told from a clique, and is left to the edges."""
_DOUBTFUL_STRENGTH = 8.5
"""A factor whose signal-to-noise ratios sum to this must win by one standard error."""
_PERVASIVE_CREDIT = 4.0
"""A factor that moves all variables alike, as a market does, may lose by this many standard errors."""
_CLEAR = 3
"""Factors are beyond doubt at this multiple of the next eigenvalue, and of the least breadth."""


@dataclass(frozen=True)
class Profile:
    """What some factors look like, one value for each."""

    moved: Indices
    """The number of variables with a notable loading."""
    strengths: Floats
    """The sum of the variables' signal-to-noise ratios, beyond chance's."""
    carriers: Floats
    """The number of variables that would give those ratios' sum and spread if they shared them equally."""
    p: int

    @classmethod
    def of(cls, loadings: Floats, sample: Sample) -> Self:
        squares = loadings**2 / sample.covariance.total_variances[:, None]
        ratios = squares / (1 - squares.sum(axis=1, keepdims=True)).clip(0.05)
        return cls(
            (squares > _LEAST_LOADING**2).sum(axis=0),
            (ratios.sum(axis=0) - sample.p / sample.n).clip(1),
            ratios.sum(axis=0) ** 2 / ((ratios**2).sum(axis=0) + 1e-100),
            sample.p,
        )

    @classmethod
    def of_components(cls, k: int, sample: Sample) -> Self:
        return cls.of(rotated_and_shrunk(sample.without_components(k, rough=True), sample.n), sample)

    @property
    def breadth(self) -> int:
        """The narrowest factor's."""
        return int(self.moved.min(initial=np.iinfo(np.int32).max))

    @property
    def price(self) -> float:
        """In standard errors. A few edges can mimic a weak factor or a hub, but not a pervasive factor."""
        # Gaussian loadings have a third as many carriers as variables. A hub moves many, and carries alone.
        spread = np.minimum(3 * self.carriers / self.moved.clip(1), 1).clip(1e-3)
        weakness = (_DOUBTFUL_STRENGTH / (self.strengths * spread**2)) ** 4
        prices = weakness - _PERVASIVE_CREDIT * (self.carriers / self.p) ** 2
        return float(np.minimum(prices, _STANDARD_ERRORS).sum())


@dataclass(frozen=True)
class Trial:
    """One K in one fold."""

    losses: Floats
    """Of each cluster of held-out rows."""
    profile: Profile


def choose_k(
    sample: Sample, most: int, folds: int, run: Callable[[int, list[int]], list[Trial]]
) -> dict[int, float]:
    """The favourite K and then its close rivals, with shares of belief that sum to 1.

    `run` tries some K in one fold. A K that plainly loses is not tried in the next fold. Then the gaps beside
    the favourite are halved, and the newcomers take their turn.
    """
    least = _beyond_doubt(sample, most)
    trials: dict[int, list[Trial]] = {}
    scores: dict[int, float] = {}
    proposed = sorted({max(k, least) for k in (0, min(1, most), *proposals(sample, most))})
    while proposed:
        trials |= {k: [] for k in proposed}
        running = [k for k in proposed if Profile.of_components(k, sample).breadth >= _LEAST_MOVED]
        finalists = list(scores)
        for fold in range(folds):
            for k, trial in zip(running, run(fold, running), strict=True):
                trials[k].append(trial)
            scores = _scores({k: trials[k][: fold + 1] for k in (*finalists, *running)})
            running = [k for k in running if k in scores]
        proposed = _midpoints(trials, next(iter(scores)))
    beliefs = {k: min(scores.values()) + _RIVALRY - score for k, score in scores.items()}
    beliefs = {k: belief for k, belief in beliefs.items() if belief > 0}
    return {k: belief / sum(beliefs.values()) for k, belief in beliefs.items()}


def _beyond_doubt(sample: Sample, most: int) -> int:
    """The factors that no graph could replace. Fits without them would be the slowest of all, and lose."""
    k = ratio(sample.spectrum, most)
    if not k or sample.spectrum[k - 1] < _CLEAR * sample.spectrum[k]:
        return 0
    profile = Profile.of_components(k, sample)
    return k if min(profile.breadth, profile.carriers.min()) >= _CLEAR * _LEAST_MOVED else 0


def _scores(trials: Mapping[int, Sequence[Trial]]) -> dict[int, float]:
    """Excess loss plus price, least first, of each K that is neither narrow nor plainly beaten."""
    broad = [k for k, each in trials.items() if np.mean([t.profile.breadth for t in each]) >= _LEAST_MOVED]
    broad = broad or list(trials)  # A factor at the limit can outrun its rivals, and then turn out narrow.
    losses = {k: np.concatenate([trial.losses for trial in trials[k]]) for k in broad}
    best = min(losses.values(), key=np.sum)
    scores = {
        k: _in_standard_errors(losses[k] - best) + float(np.median([t.profile.price for t in trials[k]]))
        for k in broad
    }
    ranked = sorted(scores, key=scores.__getitem__)
    return {k: scores[k] for k in ranked if scores[k] <= scores[ranked[0]] + _STANDARD_ERRORS}


def _in_standard_errors(differences: Floats) -> float:
    return float(differences.mean() / (differences.std() + 1e-100) * np.sqrt(len(differences) - 1))


def _midpoints(tried: Iterable[int], favourite: int) -> list[int]:
    """Of the gaps beside the favourite. Among large K a step matters less, so wider gaps are let be."""
    gaps = [gap for gap in pairwise(sorted(tried)) if favourite in gap]
    return [(low + high) // 2 for low, high in gaps if high - low > max(1, low // 5)]

"""The number of factors: of the models that predict held-out rows about as well as any, the plainest.

Eigenvalues can't tell a hub or a clique from a factor, and they miss weak factors. So they only propose.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.factors.criteria import proposals
from ipod_cli.estimators.sample.moments import Sample

_STANDARD_ERRORS = 4.0
_RIVALRY = 2.0
"""A K within this many standard errors of the favourite has a share in the matrix."""
_LEAST_LOADING, _LEAST_MOVED = 0.2, 9
"""A factor that moves fewer variables can't be told from a clique, and is left to the edges."""
_DOUBTFUL_STRENGTH = 8.5
"""A factor whose signal-to-noise ratios sum to this must win by one standard error."""
_PERVASIVE_CREDIT = 4.0
"""A factor that moves all variables alike, as a market does, may lose by this many standard errors."""


@dataclass(frozen=True)
class Trial:
    """One K in one fold."""

    losses: Floats
    """Of each cluster of held-out rows."""
    loadings: Floats
    """Rotated, and of the standardised variables."""
    n: int
    """The number of training rows."""

    @property
    def moved(self) -> Floats:
        """How many variables each factor moves."""
        return (abs(self.loadings) > _LEAST_LOADING).sum(axis=0)

    @property
    def price(self) -> float:
        """In standard errors. A few edges can mimic a weak factor or a hub, but not a pervasive factor."""
        squares, p = self.loadings**2, len(self.loadings)
        ratios = squares / (1 - squares.sum(axis=1, keepdims=True)).clip(0.05)  # Of signal to noise.
        strengths = (ratios.sum(axis=0) - p / self.n).clip(1)  # Chance alone gives p/n.
        evenness = ratios.mean(axis=0) ** 2 / ((ratios**2).mean(axis=0) + 1e-100)
        return float(np.sum((_DOUBTFUL_STRENGTH / strengths) ** 4 - _PERVASIVE_CREDIT * evenness**2))


def choose_k(
    sample: Sample, most: int, folds: int, run: Callable[[int, list[int]], list[Trial]]
) -> dict[int, float]:
    """The favourite K and then its close rivals, with shares of belief that sum to 1.

    `run` tries some K in one fold. A K that plainly loses is not tried in the next fold. Then the gaps beside
    the favourite are halved, and the newcomers take their turn.
    """
    trials: dict[int, list[Trial]] = {}
    ranking: dict[int, float] = {}
    newcomers = sorted({0, min(1, most), *proposals(sample, most)})
    while newcomers:
        trials |= {k: [] for k in newcomers}
        finalists = ranking
        for fold in range(folds):
            for k, trial in zip(newcomers, run(fold, newcomers), strict=True):
                trials[k].append(trial)
            ranking = _ranked({k: trials[k][: fold + 1] for k in (*finalists, *newcomers)})
            newcomers = [k for k in newcomers if k in ranking]
        newcomers = _midpoints(trials, next(iter(ranking)))
    least = min(ranking.values())
    beliefs = {k: 1 - (score - least) / _RIVALRY for k, score in ranking.items() if score - least < _RIVALRY}
    return {k: belief / sum(beliefs.values()) for k, belief in beliefs.items()}


def _ranked(trials: Mapping[int, Sequence[Trial]]) -> dict[int, float]:
    """Without those that are narrow, or plainly worse than the best by the same rows' paired differences."""
    broad = [
        k
        for k, each in trials.items()
        if np.mean([t.moved.min(initial=_LEAST_MOVED) for t in each]) >= _LEAST_MOVED
    ]
    broad = broad or list(trials)  # A factor at the limit can outrun its rivals, and then turn out narrow.
    losses = {k: np.concatenate([trial.losses for trial in trials[k]]) for k in broad}
    best = min(losses.values(), key=np.sum)
    excess = {k: _in_standard_errors(losses[k] - best) for k in broad}
    close = [k for k in broad if excess[k] <= _STANDARD_ERRORS]
    scores = {k: excess[k] + float(np.median([trial.price for trial in trials[k]])) for k in close}
    return dict(sorted(scores.items(), key=lambda item: item[1]))


def _in_standard_errors(differences: Floats) -> float:
    return float(differences.mean() / (differences.std() + 1e-100) * np.sqrt(len(differences) - 1))


def _midpoints(tried: Iterable[int], favourite: int) -> list[int]:
    """Of the gaps beside the favourite. Among large K a step matters less, so wider gaps are let be."""
    gaps = [gap for gap in pairwise(sorted(tried)) if favourite in gap]
    return [(low + high) // 2 for low, high in gaps if high - low > max(1, low // 5)]

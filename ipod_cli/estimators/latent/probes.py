"""Probes: draws from the rows' posteriors, whose products estimate the sum of their covariances.

The white noise behind them is the real and imaginary parts of Fourier vectors, and is the same in every run.
An unlinked cell's variance is then exact, and everything would be if all rows had one posterior covariance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ipod_cli.arrays import Floats, Mask, Singles

_TURN = 2**32
"""Phases are integers, which wrap round at this."""
_NOISE_SHARE, _MOST_DRAWS = 0.05, 4
_LEAST_PROBES, _CHEAP_CELLS = 256, 100_000


@dataclass(frozen=True)
class Probes:
    frequencies: NDArray[np.uint32]
    """Pairs of draws × rows: the phase that each further variable adds."""
    jumps: NDArray[np.uint32]
    """Likewise, a random phase that is added whenever the Fourier vectors have run out."""
    period: int
    pooling: int
    """This many rows share their probes, which keeps the rank low where few cells are missing."""

    @classmethod
    def of(cls, is_used: Mask, draws: int, pooling: int = 1) -> Self:
        """Orthogonal over the rows that are used. `draws` is even."""
        rng, pairs = np.random.default_rng(0), draws // 2
        frequencies, period = np.zeros((pairs, len(is_used)), np.uint32), pairs * int(is_used.sum())
        frequencies[:, is_used] = rng.permutation(period).reshape(pairs, -1) * _TURN // period
        return cls(frequencies, rng.integers(_TURN, size=frequencies.shape, dtype=np.uint32), period, pooling)

    @classmethod
    def enough_for(cls, reliabilities: Floats, is_used: Mask) -> Self:
        """With m probes a row, a pair of reliability r has noise of (1 − r)²/m beside information of r²."""
        r = np.quantile(reliabilities, 0.1) + 1e-9
        least = max(_LEAST_PROBES, _CHEAP_CELLS / len(reliabilities)) / len(is_used)
        wanted = min(max(((1 - r) / r) ** 2 / _NOISE_SHARE, least), _MOST_DRAWS)
        draws = 2 * int(np.ceil(wanted / 2))
        return cls.of(is_used, draws, int(draws / wanted))

    @property
    def draws(self) -> int:
        return 2 * len(self.frequencies)

    def noise(self, p: int, rows: slice) -> Singles:
        """Variables × draws × rows. Each row's squares sum to 1 over the draws."""
        variables = np.arange(p, dtype=np.uint32)[:, None, None]
        phases = variables * self.frequencies[:, rows] + (1 + variables // self.period) * self.jumps[:, rows]
        angles = phases.view(np.int32).astype(np.float32) * np.float32(2 * np.pi / _TURN)
        return np.concatenate([np.cos(angles), np.sin(angles)], axis=1) * np.float32(np.sqrt(2 / self.draws))

    def pooled(self, draws: Singles) -> Singles:
        """Added up over the rows that share them, and scaled so that each variable keeps its variance."""
        if self.pooling == 1:
            return draws
        sums = np.add.reduceat(draws, np.arange(0, draws.shape[2], self.pooling), axis=2)
        before, after = (np.einsum("jdt,jdt->j", each, each) for each in (draws, sums))
        return sums * np.sqrt(before / (after + 1e-30))[:, None, None]

    def orthogonal_share(self, p: int) -> float:
        """Of the pairs of p variables."""
        return min(self.period / p, 1) if self.pooling == 1 else 0

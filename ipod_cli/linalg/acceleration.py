"""Anderson's (1965) acceleration of a fixed-point iteration."""

from collections import deque

import numpy as np

from ipod_cli.arrays import Floats

_MEMORY = 6


class Anderson:
    def __init__(self) -> None:
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY + 1)

    def next_point(self, point: Floats, step: Floats, weights: Floats) -> Floats:
        """The combination of the recent points whose step would be shortest, moved by that step."""
        self._history.append((point, step))
        moves, changes = np.diff(self._history, axis=0).transpose(1, 2, 0)
        # Early changes are far longer than late ones, which must not pass for rounding beside them.
        lengths = np.linalg.norm(weighted := changes * weights[:, None], axis=0) + 1e-100
        shares = np.linalg.lstsq(weighted / lengths, step * weights, rcond=1e-2)[0] / lengths
        return point + step - (moves + changes) @ shares

"""q-values for some of a great many tests, by Benjamini and Hochberg's rule with weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats

LEVEL = 0.05
"""Of the intervals, and of every test whose level is not the user's to set."""
BUDGET = 0.8
"""What chance may use of a rate. The rest is for real effects that are found at a neighbour of their pair."""


@dataclass(frozen=True)
class Ranking:
    """A test's share is its part of the error budget. The shares of all true nulls sum to at most 1.

    Tests that were never made keep their shares and count as failed, which errs on the safe side.
    """

    expected: Floats
    """p / share, in increasing order: the number of false discoveries to expect at each test's level."""
    rates: Floats
    """The least false discovery rate of any list that reaches each test, and then 1."""

    @classmethod
    def of(cls, p_values: Floats, shares: Floats) -> Self:
        expected = np.sort(p_values / shares)
        rates = np.append(expected / np.arange(1, len(expected) + 1), 1)
        return cls(expected, np.minimum.accumulate(rates[::-1])[::-1])

    def q_values(self, p_values: Floats, shares: Floats) -> Floats:
        """Of the ranked tests or any others. However large its share, a test's q is never below its p."""
        expected = p_values / shares
        ahead = self.expected.searchsorted(expected)
        return np.maximum(np.minimum(self.rates[ahead], expected / (ahead + 1)), p_values)

"""CLIME, one column at a time: trace the path, solve with HiGHS, certify on the full problem."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """The column LPs' worst primal or dual violation, and worst duality gap, on the full problem."""

    violation: float
    duality_gap: float

    def worst(self, other: Certificate | None) -> Certificate:
        """For the LPs of both."""
        other = other or self
        return Certificate(max(self.violation, other.violation), max(self.duality_gap, other.duality_gap))

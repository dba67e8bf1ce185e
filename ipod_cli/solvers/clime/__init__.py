"""CLIME, one column at a time: trace the path, solve with HiGHS, certify on the full problem."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """The column LPs' worst primal or dual violation, and worst duality gap, on the full problem."""

    violation: float
    duality_gap: float

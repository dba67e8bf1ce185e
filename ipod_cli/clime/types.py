"""What the solver reports, kept apart so that reading a result imports no solver."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """The column LPs' worst primal or dual violation, and worst duality gap, on the full problem."""

    violation: float
    duality_gap: float

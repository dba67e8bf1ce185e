"""The estimators' options. This module is light enough for `--help` to import."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from ipod_cli.errors import InputError

Criterion: TypeAlias = Literal["fit", "ratio", "growth", "ic1", "ic2", "ic3", "onatski", "parallel"]
Tuning: TypeAlias = Literal["nodewise", "bic", "cv"]
Tilting: TypeAlias = Literal["single", "double", "separate"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What both estimators take. `None` leaves a choice to the data."""

    k: int | None = None
    criterion: Criterion | None = None
    """How K is chosen when `k` is None: `fit`, or `ratio` under `plain`."""
    max_k: int | None = None
    plain: bool = False
    """The paper's estimator, without refit or blend."""
    blend: bool = True
    standardize: bool = True
    stability: int = 0
    """The number of subsamples behind each edge's selection frequency."""
    seed: int = 0

    def __post_init__(self) -> None:
        _require_choice("--criterion", self.criterion, Criterion)
        for name in ("k", "max_k", "stability", "seed"):
            if (getattr(self, name) or 0) < 0:
                raise InputError(f"--{name.replace('_', '-')} cannot be negative")


@dataclass(frozen=True, kw_only=True)
class IpodOptions(Options):
    lam: float | None = None
    """One λ for all columns."""
    tune: Tuning | None = None
    """How λ is chosen when `lam` is None: `nodewise`, or `bic` under `plain`."""
    gamma: float | None = None
    """Fixes the nodewise penalty of an edge at ln n + 2γ ln p. By default it adapts to the graph."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_choice("--tune", self.tune, Tuning)
        if self.lam is not None and not 0 < self.lam < 1:
            raise InputError("--lambda must lie between 0 and 1")
        if self.lam is not None and self.tune is not None:
            raise InputError("--lambda fixes λ and --tune chooses it: give one of them")
        if self.plain and self.tune == "nodewise":
            raise InputError("--plain gives all columns one λ: use --tune bic or --tune cv")
        if self.gamma is not None and not 0 <= self.gamma < float("inf"):
            raise InputError("--gamma must be a number from 0 up")
        if self.gamma is not None and (self.plain or self.lam or self.tune in ("bic", "cv")):
            raise InputError("--gamma belongs to nodewise tuning: drop --plain, --lambda and --tune")


@dataclass(frozen=True, kw_only=True)
class TiltOptions(Options):
    type: Tilting = "single"
    threshold: float | Literal["auto", "cv"] = "auto"
    max_controls: int | None = None
    """By default 20, and under n/2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_choice("--type", self.type, Tilting)
        threshold = self.threshold
        if not (threshold in ("auto", "cv") if isinstance(threshold, str) else 0 <= threshold <= 1):
            raise InputError("--threshold must be auto, cv or a correlation from 0 to 1")
        if (self.max_controls or 0) < 0:
            raise InputError("--max-controls cannot be negative")


def _require_choice(option: str, value: str | None, choices: object) -> None:
    if value is not None and value not in get_args(choices):
        raise InputError(f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}")

"""The estimators' options. `None` leaves a choice to the data."""

from dataclasses import dataclass
from typing import Literal, get_args

from ipod_cli.errors import InputError
from ipod_cli.options.declaration import Dynamics, Seeded, option

Criterion = Literal["fit", "ratio", "growth", "ic1", "ic2", "ic3", "onatski", "parallel"]
Tuning = Literal["nodewise", "bic", "cv"]
Tilting = Literal["single", "double", "separate"]

NOT_FOR_DIFF = ("plain", "lam", "tune", "gamma", "covariance")
"""`diff` needs rows, and the default estimator."""


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Seeded):
    """What every analysis of a sample takes."""

    standardize: bool = option(
        True,
        "Work on the covariance matrix, where units matter, and not on the correlations.",
        flags="--no-standardize",
        section="Preparing",
    )


@dataclass(frozen=True, kw_only=True)
class FactorOptions(SampleOptions):
    criterion: Criterion | None = option(
        None,
        f"How K is chosen: {', '.join(get_args(Criterion))}. By default fit, or ratio under --plain.",
        "NAME",
        section="Factors",
    )
    max_k: int | None = option(None, "The largest K to consider.", "N", section="Factors", least=0)


@dataclass(frozen=True, kw_only=True)
class Options(FactorOptions, Dynamics):
    """What both estimators take."""

    k: int | None = option(
        None, "The number of factors, K. By default auto.", "auto|N", section="Factors", least=0, auto=True
    )
    plain: bool = option(False, "The estimator as published: no refit and no blend.")
    blend: bool = option(
        True, "Report the pure model, not its blend with a shrinkage estimate.", flags="--no-blend"
    )
    stability: int = option(
        0,
        "Refit on N subsamples, and add each edge's selection frequency to the edge list.",
        "N",
        least=0,
        most=100_000,
    )
    fdr: float | None = option(
        None, "List the edges that hold this false discovery rate, such as 0.05, and refit on them.", "X"
    )
    pairs: tuple[str, ...] = option(
        (),
        "Test every pair that involves one of these variables, linked or not: names or wildcards.",
        "PATTERNS",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None and (self.criterion is not None or self.max_k is not None):
            raise InputError(
                "--k fixes K, while --criterion and --max-k steer its choice: drop one or the other"
            )
        if self.fdr is not None and not 0 < self.fdr < 1:
            raise InputError("--fdr must lie between 0 and 1, as in --fdr 0.05")
        if self.plain and self.forecast:
            raise InputError("the estimators as published make no forecast: drop --plain or --forecast")
        if self.lags and (self.plain or self.forecast):
            raise InputError("--lags does not go with --plain or --forecast: drop one of them")
        if self.horizon > 1 and (self.plain or self.lags):
            raise InputError(
                "--horizon finds its own lags, by the default estimator: drop --plain and --lags"
            )
        if self.plain and (self.fdr or self.pairs):
            raise InputError("the estimators as published have no tests: drop --plain, or --fdr and --pairs")


@dataclass(frozen=True, kw_only=True)
class IpodOptions(Options):
    lam: float | None = option(None, "One λ for all columns, between 0 and 1.", "X", flags="--lambda")
    tune: Tuning | None = option(
        None,
        "How λ is chosen: nodewise gives each column its own; bic and cv give one to all. "
        "By default nodewise, or bic under --plain.",
        "RULE",
    )
    gamma: float | None = option(
        None,
        "Fix the nodewise penalty of an edge at ln n + 2X ln p. A larger X gives fewer edges.",
        "X",
        least=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam is not None and not 0 < self.lam < 1:
            raise InputError("--lambda must lie between 0 and 1")
        if self.lam is not None and self.tune is not None:
            raise InputError("--lambda fixes λ and --tune chooses it: give one of them")
        if self.plain and self.tune == "nodewise":
            raise InputError("--plain gives all columns one λ: use --tune bic or --tune cv")
        if self.gamma is not None and (self.plain or self.lam or self.tune in ("bic", "cv")):
            raise InputError("--gamma belongs to nodewise tuning: drop --plain, --lambda and --tune")
        if self.fdr and (self.lam or self.gamma is not None or self.tune in ("bic", "cv")):
            raise InputError("--fdr chooses the edges itself: drop --lambda, --tune and --gamma")


@dataclass(frozen=True, kw_only=True)
class TiltOptions(Options):
    type: Tilting = option(
        "single",
        "A pair's controls are the variables correlated with either member (single, the default), with "
        "both (double), or each member has its own (separate).",
        "TYPE",
    )
    threshold: float | Literal["auto", "cv"] = option(
        "auto",
        "The correlation above which a variable is a control. auto takes it from the sample size, and cv "
        "from cross-validation.",
        "auto|cv|X",
    )
    max_controls: int | None = option(
        None, "The most controls of a pair. By default 20, and under n/2.", "N", least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        threshold = self.threshold
        if not (threshold in ("auto", "cv") if isinstance(threshold, str) else 0 <= threshold <= 1):
            raise InputError("--threshold must be auto, cv or a correlation from 0 to 1")

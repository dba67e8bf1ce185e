"""How methods are compared, and how data is simulated for them."""

from dataclasses import dataclass

from ipod_cli.errors import InputError
from ipod_cli.options.declaration import OptionSet, Seeded, option
from ipod_cli.options.estimation import SampleOptions

LEAST_TRAINING_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class RiskOptions(OptionSet):
    level: float = option(0.99, "The level of value at risk and expected shortfall. By default 0.99.", "X")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.5 < self.level < 1:
            raise InputError("--level must lie between 0.5 and 1, as in --level 0.975")


@dataclass(frozen=True, kw_only=True)
class CompareOptions(RiskOptions, SampleOptions):
    methods: tuple[str, ...] = option(
        (), "Separated by commas; default and all stand for several. By default, the quick ones.", "NAMES"
    )
    k: int | None = option(
        None,
        "The number of factors, for every method that has them. By default each chooses.",
        "auto|N",
        least=0,
        auto=True,
    )
    folds: int = option(5, "The number of folds or periods. By default 5.", "N", least=2)
    walk_forward: bool = option(False, "Score the later half of the rows, training only on the past.")
    window: int | None = option(
        None,
        "Walk forward on the latest N rows, and score all that follow the first N.",
        "N",
        least=LEAST_TRAINING_ROWS,
    )
    every: int | None = option(
        None,
        "Walking forward, give every method the new rows every N rows. By default about 25 times in all, "
        "or at each row under --weights.",
        "N",
        least=1,
    )
    unseen: bool = option(False, "Each --estimate was made from other rows, so score it on these too.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "methods", tuple(" ".join(self.methods).replace(",", " ").split()))
        for name in "window", "every":
            if getattr(self, name) is not None and not self.walk_forward:
                raise InputError(f"--{name} belongs to --walk-forward")


@dataclass(frozen=True, kw_only=True)
class SimulateOptions(Seeded):
    """The arguments of `scenarios.draw`, which checks them."""

    n: int = option(500, "The number of rows. By default 500.", "N")
    p: int = option(100, "The number of variables. By default 100.", "N")
    k: int = option(0, "The number of hidden factors. By default 0.", "N")
    loading_scale: float = option(
        1.0, "The standard deviation of the loadings. By default 1; 0.3 makes the factors weak.", "X"
    )
    tail_df: float | None = option(None, "Student-t rows with X degrees of freedom, above 2.", "X")
    autocorrelation: float = option(
        0.0, "The correlation of each row with the one before. By default 0.", "X"
    )

"""How methods are compared. This module is light enough for `--help` to import."""

from dataclasses import dataclass

from ipod_cli.errors import InputError

LEAST_TRAINING_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    methods: tuple[str, ...] = ()
    """Names of methods, `default` or `all`. Also takes a list or one comma-separated string."""
    k: int | None = None
    """The number of factors, for every method that has them. By default each chooses its own."""
    folds: int = 5
    walk_forward: bool = False
    """Hold out the later half of the rows, in `folds` periods, and train only on what precedes each."""
    window: int | None = None
    """Under `walk_forward`, train on this many latest rows, and hold out all that follow the first window."""
    unseen: bool = False
    """The outside estimates were made from other rows, so they may be scored on these."""
    standardize: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        given = self.methods if isinstance(self.methods, str) else ",".join(self.methods or ())
        object.__setattr__(self, "methods", tuple(given.replace(",", " ").split()))
        if (self.k or 0) < 0:
            raise InputError("--k cannot be negative")
        if self.folds < 2:
            raise InputError("--folds must be at least 2")
        if self.window is not None and not self.walk_forward:
            raise InputError("--window belongs to --walk-forward")
        if self.window is not None and self.window < LEAST_TRAINING_ROWS:
            raise InputError(f"--window must be at least {LEAST_TRAINING_ROWS}")

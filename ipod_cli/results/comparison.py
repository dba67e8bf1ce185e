"""Several methods' scores on one data matrix."""

from dataclasses import dataclass, fields
from typing import Any

from ipod_cli.data.table import Prepared
from ipod_cli.evaluation.scores import TRUTH_FIGURES, Score


@dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    scores: tuple[Score, ...]
    """Best first: by `entropy_loss` where the truth is known, else by `held_out_nll`. Failures come last."""
    data: Prepared
    """The input, with its names, its source and the notes on what was dropped or filled."""
    validation: str
    """How rows were held out, in words, such as "5 folds"."""
    has_truth: bool

    @property
    def columns(self) -> list[str]:
        """The fields of `Score` that make up the table."""
        hidden = {"fit", *(() if self.has_truth else TRUTH_FIGURES)}
        return [field.name for field in fields(Score) if field.name not in hidden]

    def records(self) -> list[dict[str, Any]]:
        return [{column: getattr(score, column) for column in self.columns} for score in self.scores]

"""The comparison's verdict, and its plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ipod_cli.evaluation.methods import METHODS
from ipod_cli.evaluation.scoring import Score

_STANDARD_ERRORS = 2
"""The length of an error bar, and the gap within which two methods count as tied."""


@dataclass(frozen=True)
class RankingView:
    best: dict[str, Score]
    """The winner by each figure that some method has."""
    tied: list[str]
    """The other methods whose held-out loss cannot be told from the least."""
    descriptions: dict[str, str]
    panels: dict[str, list[dict[str, Any]]]
    """What comparison.js draws: for each figure, every method's value and error."""


def view_ranking(scores: Sequence[Score]) -> RankingView:
    best, panels = {}, {}
    for figure, choose in (
        ("entropy_loss", min),
        ("f1", max),
        ("held_out_nll", min),
        ("min_variance_risk", min),
    ):
        values = [getattr(score, figure) for score in scores]
        if known := [value for value in values if value is not None]:
            best[figure] = scores[values.index(choose(known))]
            panels[figure] = [_point(score, value) for score, value in zip(scores, values, strict=True)]
    tied = []
    if leader := best.get("held_out_nll"):
        gaps = panels["held_out_nll"] = [_gap(score, leader) for score in scores]
        close = [gap["method"] for gap in gaps if gap["error"] is not None and gap["value"] <= gap["error"]]
        tied = [method for method in close if method != leader.method]
    descriptions = {name: method.description for name, method in METHODS.items()}
    return RankingView(best, tied, descriptions, panels)


def _point(score: Score, value: float | None, error: float | None = None) -> dict[str, Any]:
    return {"method": score.method, "value": value, "error": error}


def _gap(score: Score, leader: Score) -> dict[str, Any]:
    """The held-out loss above the leader's. Its paired error is the one that tells methods apart."""
    if score.held_out_nll is None or leader.held_out_nll is None:
        return _point(score, None)
    error = None if score.difference_se is None else _STANDARD_ERRORS * score.difference_se
    return _point(score, score.held_out_nll - leader.held_out_nll, error)

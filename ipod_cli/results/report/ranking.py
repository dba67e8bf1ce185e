"""The comparison's verdicts, and its plots."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import Any, Literal

from ipod_cli.evaluation.methods import METHODS
from ipod_cli.evaluation.scoring import Score
from ipod_cli.results.report.labels import short_labels
from ipod_cli.results.report.paths import file_names

_STANDARD_ERRORS = 2
"""The length of an error bar, and the gap within which two methods count as tied."""
_RANKED_BY = {"entropy_loss": min, "f1": max, "held_out_nll": min, "min_variance_risk": min}
_PAIRED_ERRORS = {"held_out_nll": "difference_se", "min_variance_risk": "risk_difference_se"}
"""The standard error of a figure's difference from the best, which is the one that tells methods apart."""


@dataclass(frozen=True)
class Point:
    label: str
    value: float | None
    error: float | None = None
    verdict: Literal["best", "tie", ""] = ""


@dataclass(frozen=True)
class Verdict:
    best: Score
    tied: list[str]
    """The other methods that cannot be told from it."""
    is_clear: bool
    """There are others, and each is surely behind."""


@dataclass(frozen=True)
class RankingView:
    scores: list[Score]
    """With outside estimates under their files' names."""
    verdicts: dict[str, Verdict]
    """By each figure that some method has."""
    descriptions: dict[str, str]
    panels: dict[str, list[dict[str, Any]]]
    """What comparison.js draws: for each of those figures, every method's point."""


def view_ranking(given: Sequence[Score]) -> RankingView:
    names = file_names([score.method for score in given])
    scores = [replace(score, method=name) for score, name in zip(given, names, strict=True)]
    labels, verdicts, panels = short_labels(names), {}, {}
    for figure, choose in _RANKED_BY.items():
        if known := [score for score in scores if getattr(score, figure) is not None]:
            best = choose(known, key=attrgetter(figure))
            points = [_point(label, score, best, figure) for label, score in zip(labels, scores, strict=True)]
            tied = [name for name, point in zip(names, points, strict=True) if point.verdict == "tie"]
            behind = [point for point in points if point.error is not None and not point.verdict]
            verdicts[figure] = Verdict(best, tied, is_clear=0 < len(behind) == len(known) - 1)
            panels[figure] = [*map(asdict, points)]
    descriptions = {name: method.description for name, method in METHODS.items()}
    return RankingView(scores, verdicts, descriptions, panels)


def _point(label: str, score: Score, best: Score, figure: str) -> Point:
    if (value := getattr(score, figure)) is None:
        return Point(label, None)
    gap = abs(value - getattr(best, figure))
    paired = getattr(score, _PAIRED_ERRORS[figure]) if figure in _PAIRED_ERRORS else None
    error = None if paired is None else _STANDARD_ERRORS * paired
    # A loss means nothing by itself, and its differences are in its last digits.
    point = Point(label, gap if figure == "held_out_nll" else value, error)
    return replace(point, verdict="best" if score is best else "tie" if gap <= (error or 0) else "")

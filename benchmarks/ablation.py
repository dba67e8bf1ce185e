"""What each device of the default estimator is worth: switch it off, and measure the battery again.

    python -m benchmarks.ablation                      # all of them
    python -m benchmarks.ablation hub-odds --seeds 24

A device is kept if it holds an error rate, or gains 2% and two standard errors on a family or a data set.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np

from benchmarks import battery
from benchmarks.sections import Bench, run_sections
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.edges.penalty import Penalty
from ipod_cli.estimators.factors import choice

_learn, _breadths, _critical_value, _evidence = (
    Penalty.learn,
    choice._breadths,
    Noise.critical_value,
    Noise.evidence,
)


def _penalty_with(change: Callable[[Penalty], dict[str, float]]) -> Callable[..., Penalty]:
    return lambda *arguments: replace(penalty := _learn(*arguments), **change(penalty))


def _without_spikes(method: Callable[..., object]) -> Callable[..., object]:
    return lambda noise, *arguments: method(replace(noise, kurtosis=0 * noise.kurtosis), *arguments)


ABLATIONS: dict[str, dict[str, object]] = {
    "narrow-factors": {"factors.choice._LEAST_SALIENT": 0, "factors.choice._DOMINANT": np.inf},
    "hub-factors": {"factors.choice._breadths": lambda *arguments: _breadths(*arguments).clip([[0], [2]])},
    "rival-k": {"factors.choice._LEAST_WEIGHT": 1},
    "shrunk-loadings": {"search.rotated_and_shrunk": lambda covariance, n: covariance.loadings},
    "continuation": {"search._FIRST_ROWS": 10**12},
    "factor-steps": {"search._FACTOR_STEPS": 1},
    "penalty-margin": {"edges.penalty._MARGIN": 0},
    "prior-pairs": {"edges.penalty._PRIOR_PAIRS": 1},
    "hub-odds": {"edges.penalty.Penalty.learn": _penalty_with(lambda _: {"gamma_shape": 1e12})},
    "near-odds": {
        "edges.penalty.Penalty.learn": _penalty_with(lambda old: {"near_threshold": old.far_threshold})
    },
    "empirical-null": {"search.inflation_factors": lambda *_: None},
    "spikes": {
        "edges.noise.Noise.critical_value": _without_spikes(_critical_value),
        "edges.noise.Noise.evidence": _without_spikes(_evidence),
    },
    "persistence": {"edges.noise.Noise._persistence": lambda *_: 1.0},
    "long-runs": {"sample.source._RUN_GROWTH": 0},
    "buffer-blocks": {"sample.rows._STRONGLY_DEPENDENT": 0},
    "unbiasing": {"values.refit.Refit._unbiasing": lambda _, covariance: np.ones(covariance.p)},
    "shrinkage-units": {"values.shrinkage._MOST_INFLATION": 1},
    "rescaling": {"values.rescaling.Rescaling.of_matrix": lambda _, precision, workers: precision},
    "variance-shrinkage": {"values.rescaling._MOST_SHRINKAGE": 0},
}
"""What to put in place of each name under `ipod_cli.estimators`."""

_baseline = cache(battery.measure)


def _section(name: str) -> Callable[[Bench], None]:
    def section(bench: Bench) -> None:
        before = _baseline(bench)
        with ExitStack() as patches:
            for target, replacement in ABLATIONS[name].items():
                patches.enter_context(patch(f"ipod_cli.estimators.{target}", replacement))
            battery.print_changes(f"Without `{name}`", before, battery.measure(bench))

    section.__name__ = name
    return section


if __name__ == "__main__":
    run_sections(__doc__, [*map(_section, ABLATIONS)])

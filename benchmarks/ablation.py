"""What each constant and special case of the default estimator is worth: switch it off, and measure again.

python -m benchmarks.ablation                 # all of them
python -m benchmarks.ablation warm-up jumps
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy.sparse import eye_array

from benchmarks import cases, datasets
from benchmarks.markdown import print_table
from benchmarks.sections import FAMILIES, Bench
from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.penalty import Penalty
from ipod_cli.estimators.edges.selection import Neighbourhood
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation.losses import entropy_loss, recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.inverse import Inverse
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.workers import Workers

Case = tuple[Floats | Observations, Fit]
"""Data, and its truth."""

_learn, _neighbourhood = Penalty.learn, Neighbourhood.of


def _penalty_with(change: Callable[[Penalty], dict[str, float]]) -> Callable[..., Penalty]:
    return lambda *arguments: replace(penalty := _learn(*arguments), **change(penalty))


ABLATIONS: dict[str, dict[str, object]] = {
    "standard-errors": {"factors.choice._STANDARD_ERRORS": 1e9},
    "narrow": {"factors.choice._LEAST_MOVED": 0},
    "strength": {"factors.choice._DOUBTFUL_STRENGTH": 0},
    "credit": {"factors.choice._PERVASIVE_CREDIT": 0},
    "rivals": {"factors.choice._RIVALRY": 1e-9},
    "shrunk-loadings": {"search.rotated_and_shrunk": lambda covariance, n: covariance.loadings},
    "warm-up": {"search._FIRST_ROWS": 10**12},
    "factor-steps": {"search._FACTOR_STEPS": 1},
    "rescreening": {"search._SCREEN_TOLERANCE": np.inf},
    "penalty-margin": {"edges.penalty._MARGIN": 0},
    "prior-pairs": {"edges.penalty._PRIOR_PAIRS": 1},
    "hub-odds": {"edges.penalty.Penalty.learn": _penalty_with(lambda _: {"evenness": 1e12})},
    "near-odds": {
        "edges.penalty.Penalty.learn": _penalty_with(lambda old: {"near_threshold": old.far_threshold})
    },
    "earlier-graph": {"edges.selection.Neighbourhood.of": lambda *arguments: _neighbourhood(*arguments[:2])},
    "first-support": {"edges.nodewise._FIRST_SUPPORT": 5},
    "spikes": {"sample.weighting._kurtosis": lambda rows: np.full(rows.shape[1], 3.0)},
    "persistence": {"edges.penalty.Noise._persistence": lambda *_: 1.0},
    "filling": {"edges.penalty.Noise._filling": lambda *_: 1.0},
    "volatility-margin": {"sample.weighting._MARGIN": 0},
    "long-runs": {"sample.source._MEMORY": 0},
    "unbiasing": {"values.refit.Refit._unbiasing": lambda _, covariance: np.ones(covariance.p)},
    "doubtful-edges": {"pipeline._DOUBTFUL_SHARE": 0},
    "halfway-units": {"values.shrinkage._MOST_INFLATION": 1},
    "components": {
        "values.calibration.Calibration._leading_components": lambda _, __, loadings, ___: (
            loadings,
            0 * loadings[0],
            0,
        )
    },
    "variance-noise": {"values.calibration._MOST_REMOVED": 0},
    "jumps": {"values.calibration._MOST_JUMPS": 0},
    "variances": {
        "values.calibration.Inverse.of": lambda matrix, right, _: Inverse(matrix.solve(right), None)
    },
}
"""What to put in place of each name under `ipod_cli.estimators`."""


def _drawn(
    graphs: tuple[object, ...], n: int, p: int, k: int = 0, gaps: float = 0, **rows: float
) -> list[Case]:
    simulations = [draw(graph, n, p, k, seed, **rows) for seed, graph in enumerate(graphs, 500)]
    return [(cases.with_gaps(each.values, gaps), each.truth) for each in simulations]


def _noise(data: Floats | Observations, variance: float = 1.0) -> Case:
    p = data.p if isinstance(data, Observations) else data.shape[1]
    precision = Precision.from_matrix(eye_array(p, format="csr") / variance)
    return data, replace(draw("independent", 1, p).truth, precision=precision)


def simulated_families() -> dict[str, list[Case]]:
    rng = np.random.default_rng(500)
    persistent = np.hstack(
        [draw("independent", 400, 30, autocorrelation=0.9).values, rng.normal(size=(400, 70))]
    )
    ((holidays, truth),) = _drawn(("chain",), 400, 60, 1, tail_df=6)
    holidays[::25] = 0
    modules = cases.modules(cases.MIXED_MODULES, 100, 500)
    return {
        "n > p": _drawn(FAMILIES, 300, 100, 3),
        "n < p": _drawn(("neighbours", "hub", "random"), 100, 200, 3),
        "n ≫ p": _drawn(("chain", "grid"), 5000, 40, 3),
        "small networks": _drawn((cases.dense, cases.dense, cases.cliques, "hub", "chain"), 300, 20),
        "hubs": _drawn(("hub", "hub", cases.star), 200, 100),
        "few variables": _drawn(("chain", "grid", "neighbours"), 500, 30, 3),
        "weak factors": [
            *_drawn(("chain", "scale-free"), 500, 100, 3, loading_scale=0.3),
            *_drawn(("chain",), 3000, 30, 1, loading_scale=0.3),
        ],
        "modules": [(modules, cases.modules_truth(cases.MIXED_MODULES, 500))],
        "heavy tails": [*_drawn(("chain", "grid"), 500, 100, 3, tail_df=4), (holidays, truth)],
        "persistent rows": [*_drawn(("grid",), 500, 100, 3, autocorrelation=0.5), _noise(persistent)],
        "spikes": [_noise(1.0 * (rng.random((400, 100)) < 0.04), 0.04 * 0.96)],
        "dependent rows": [
            _noise(cases.DEPENDENT_ROWS[name](rng.standard_normal))
            for name in ("60 × 300, technical replicates", "200 × 300, band-pass filtered")
        ],
        "gaps": _drawn(("chain", "random"), 200, 100, 3, gaps=0.1),
    }


def measure(bench: Bench, families: dict[str, list[Case]]) -> dict[str, dict[str, float]]:
    """Each kind of figure on each family, as a logarithm: a difference is then a relative change."""
    figures: dict[str, dict[str, float]] = {"loss": {}, "edges": {}, "real": {}, "steadiness": {}}
    for name, family in families.items():
        pairs = [(bench.ipod(data), truth) for data, truth in family]
        found = [recovery(fit.residual_precision, truth.residual_precision) for fit, truth in pairs]
        figures["loss"][name] = np.mean([np.log(entropy_loss(f.precision, t.precision)) for f, t in pairs])
        # A few errors more are no news where there were almost none.
        figures["edges"][name] = np.log(
            20 + sum(each.false_positives + each.false_negatives for each in found)
        )
    if datasets.available():
        for name, ((training, held), *_) in datasets.held_out_splits(1):
            if "riboflavin" not in name and "WebKB" not in name:
                loss = bench.ipod(training).precision.gaussian_loss(held - training.mean(axis=0))
                figures["real"][name] = loss / training.shape[1]
        windows = datasets.daily_windows("2020-04-01", 14)
        weights = [bench.ipod(window).precision.min_variance_weights() for window in windows]
        figures["steadiness"]["turnover"] = np.log(abs(np.diff(weights, axis=0)).sum())
        windows[0] = windows[0] + np.log(0.5) * np.eye(datasets.YEAR, 20) * (np.arange(20) < 2)
        for name, window in ("risk", windows[-1]), ("risk with splits", windows[0]):
            risk = np.sqrt(np.linalg.inv(bench.ipod(window).precision).mean())
            figures["steadiness"][name] = abs(np.log(risk / window.mean(axis=1).std()))
        answers = datasets.read("bfi.csv").to_numpy()
        halves = [bench.ipod(answers[start::2], blend=False).residual_precision for start in (0, 1)]
        figures["steadiness"]["bfi halves"] = np.log(abs(halves[0] - halves[1]).sum())
    return figures


def rows(bench: Bench, names: list[str]) -> Iterator[list[str]]:
    families = simulated_families()
    base = measure(bench, families)
    for name in names:
        with ExitStack() as patches:
            for target, replacement in ABLATIONS[name].items():
                patches.enter_context(patch(f"ipod_cli.estimators.{target}", replacement))
            ablated = measure(bench, families)
        cells = []
        for kind, figures in ablated.items():
            changes = {family: np.expm1(figure - base[kind][family]) for family, figure in figures.items()}
            worst = max(changes, key=changes.__getitem__, default=None)
            cells.append(
                f"{np.mean([*changes.values()]):+.1%}; {changes[worst]:+.1%} on {worst}" if worst else ""
            )
        yield [name, *cells]


if __name__ == "__main__":
    with Workers() as workers:
        header = ["Without", "Entropy loss", "Wrong edges", "Held-out loss", "Steadiness"]
        print_table(
            "The change over all families; and on the worst",
            header,
            rows(Bench(workers, None), sys.argv[1:] or list(ABLATIONS)),
        )

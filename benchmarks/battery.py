"""Paired figures for judging a change to the default estimator: one value for each draw of each family.

Every figure is a loss on a logarithmic scale, so a difference between two estimators is a relative change.
The exceptions are the false share and the figures on genes, which are shares.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import eye_array
from scipy.stats import sem

from benchmarks import cases, datasets, steadiness
from benchmarks.markdown import print_table
from benchmarks.sections import FAMILIES, Bench
from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation.losses import entropy_loss, recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.precision import Precision

Case = tuple[Floats | Observations, Fit]
"""Data, and its truth."""
Figures = dict[tuple[str, str], list[float]]
"""By the kind of figure and the family."""

LOSS, EDGES, FALSE_SHARE, HELD_OUT, RISK = (
    "Entropy loss",
    "Wrong edges",
    "False share",
    "Held-out loss",
    "Risk",
)
GENES = "Genes"


def _drawn(
    graphs: tuple[object, ...], n: int, p: int, k: int = 0, gaps: float = 0, **rows: float
) -> Callable:
    def case(seed: int) -> Case:
        simulation = draw(graphs[seed % len(graphs)], n, p, k, seed, **rows)
        return cases.with_gaps(simulation.values, gaps, seed), simulation.truth

    return case


def _noise(data: Floats | Observations, variance: float = 1.0) -> Case:
    p = data.p if isinstance(data, Observations) else data.shape[1]
    precision = Precision.from_matrix(eye_array(p, format="csr") / variance)
    return data, replace(draw("independent", 1, p).truth, precision=precision)


def _partly_persistent(seed: int) -> Case:
    persistent = draw("independent", 400, 30, seed=seed, autocorrelation=0.9).values
    return _noise(np.hstack([persistent, np.random.default_rng(seed).normal(size=(400, 70))]))


def _dependent(seed: int) -> Case:
    name = ("60 × 300, technical replicates", "200 × 300, band-pass filtered")[seed % 2]
    return _noise(cases.DEPENDENT_ROWS[name](np.random.default_rng(seed).standard_normal))


SIMULATED: dict[str, Callable[[int], Case]] = {
    "n > p": _drawn(FAMILIES, 300, 100, 3),
    "no factor": _drawn(FAMILIES, 300, 100),
    "clustered": _drawn(("banded", "neighbours"), 300, 100),
    "n < p": _drawn(("neighbours", "hub", "random"), 100, 200, 3),
    "n ≫ p": _drawn(("chain", "grid"), 5000, 40, 3),
    "n ⋙ p": _drawn(("chain", "grid"), 100_000, 30, 3),
    "small networks": _drawn((cases.dense, cases.cliques, "hub", "chain"), 300, 20),
    "cliques": _drawn((cases.cliques,), 300, 20),
    "hubs": _drawn(("hub", "hub", cases.star), 200, 100),
    "few variables": _drawn(("chain", "grid", "neighbours"), 500, 30, 3),
    "weak factors": _drawn(("chain", "scale-free"), 500, 100, 3, loading_scale=0.3),
    "modules": lambda seed: (
        cases.modules(cases.MIXED_MODULES, 100, seed),
        cases.modules_truth(cases.MIXED_MODULES, seed),
    ),
    "heavy tails": _drawn(("chain", "grid"), 500, 100, 3, tail_df=4),
    "persistent rows": _drawn(("chain", "grid"), 500, 100, 3, autocorrelation=0.5),
    "some persistent variables": _partly_persistent,
    "spikes": lambda seed: _noise(1.0 * (np.random.default_rng(seed).random((400, 100)) < 0.04), 0.04 * 0.96),
    "dependent rows": _dependent,
    "gaps": _drawn(("chain", "random"), 200, 100, 3, gaps=0.1),
}


def _simulated(bench: Bench, draws: int) -> Iterator[tuple[str, str, float]]:
    for family, case in SIMULATED.items():
        for data, truth in map(case, range(500, 500 + draws)):
            fit = bench.ipod(data)
            found, sure = (
                recovery(fit.residual_precision, truth.residual_precision),
                fit.tests.q_value <= 0.05,
            )
            is_false = truth.residual_precision.toarray()[fit.tests.source, fit.tests.target] == 0
            yield LOSS, family, np.log(entropy_loss(fit.precision, truth.precision))
            # A few errors more are no news where there were almost none.
            yield EDGES, family, np.log(20 + found.false_positives + found.false_negatives)
            yield FALSE_SHARE, family, np.sum(sure & is_false) / max(sure.sum(), 1)


def _held_out(bench: Bench, draws: int) -> Iterator[tuple[str, str, float]]:
    for name, splits in datasets.held_out_splits(draws):
        for training, held in splits:
            loss = bench.ipod(training).precision.gaussian_loss(held - training.mean(axis=0))
            yield HELD_OUT, name, loss / training.shape[1] - 2 * np.log(training.std(axis=0)).mean()


def _risk(bench: Bench) -> Iterator[tuple[str, str, float]]:
    """On a year of 20 stocks, from each of 30 Aprils."""
    for year in range(1992, 2022):
        windows = datasets.daily_windows(f"{year}-04-01", 1 + datasets.YEAR)
        precisions = [bench.ipod(window).precision for window in windows[:8]]
        weights = [each.min_variance_weights() for each in precisions]
        yield RISK, "turnover", np.log(abs(np.diff(weights, axis=0)).sum())
        yield RISK, "minimum variance", np.log(np.var(windows[-1] @ weights[0]))
        covariance = np.linalg.inv(precisions[0])
        yield RISK, "equal weights", abs(np.log(covariance.mean() / windows[0].mean(axis=1).var())) / 2
        split = windows[0] + np.log(0.5) * np.eye(datasets.YEAR, 20) * (np.arange(20) < 2)
        spoilt = np.linalg.inv(bench.ipod(split).precision)
        yield (
            RISK,
            "others beside a split",
            abs(np.log(spoilt[2:, 2:].mean() / covariance[2:, 2:].mean())) / 2,
        )


def _genes(bench: Bench, draws: int) -> Iterator[tuple[str, str, float]]:
    """Each draw lacks another twentieth of the rows."""
    for name in "riboflavin", "breast_tumours":
        whole = bench.ipod(values := steadiness.gene_table(name), blend=False)
        for seed in range(draws):
            part = bench.ipod(steadiness.without_a_twentieth(values, seed), blend=False)
            yield GENES, f"sure edges lost, {name}", 1 - steadiness.still_listed(whole, part)
    for seed in range(max(draws // 3, 2)):
        fit = bench.ipod(steadiness.without_a_twentieth(steadiness.b_subtilis(), seed))
        yield (
            GENES,
            "unknown links in B. subtilis",
            1 - steadiness.known_links_found(fit.precision.to_dense()) / 250,
        )


def measure(bench: Bench) -> Figures:
    draws, figures = bench.seeds or 12, defaultdict(list)
    parts = [_simulated(bench, draws)]
    if datasets.available():
        parts += [_held_out(bench, max(draws // 3, 2)), _risk(bench), _genes(bench, draws)]
    for part in parts:
        for kind, family, value in part:
            figures[kind, family].append(float(value))
    return dict(figures)


def print_changes(title: str, before: Figures, after: Figures) -> None:
    """Those of at least 2% and two standard errors, and the mean change in entropy loss."""
    changes = {key: np.subtract(after[key], values) for key, values in before.items()}
    changes[LOSS, "all families"] = np.mean(
        [each for (kind, _), each in changes.items() if kind == LOSS], axis=0
    )
    rows = [
        (*key, f"{each.mean():+.3f}", f"{sem(each):.3f}")
        for key, each in changes.items()
        if abs(each.mean()) >= max(0.02, 2 * sem(each)) or key[1] == "all families"
    ]
    print_table(title, ["Figure", "Family", "Change", "Standard error"], rows)

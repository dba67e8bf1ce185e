import tracemalloc

import numpy as np
import pytest

from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.ipod import fit_ipod
from ipod_cli.estimators.sample.gaps import fill_gaps
from ipod_cli.evaluation.losses import entropy_loss, recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.runtime.workers import Workers

SEEDS = range(5)


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """As in a real run. Small products crawl when BLAS threads wait on a busy machine."""
    with Workers():
        yield


def scattered(shape, rng, share=0.1):
    return rng.random(shape) < share


def late_starts(shape, rng):
    n, p = shape
    return (np.arange(n) < n // 3)[:, None] & (rng.permutation(p) < p // 3)


def with_gaps(values, share=0.1):
    return np.where(scattered(values.shape, np.random.default_rng(0), share), np.nan, values)


def mean_f1_and_entropy_loss(pattern):
    scores = []
    for seed in SEEDS:
        simulation = draw("chain", 500, 100, k=3, seed=seed)
        gaps, truth = pattern(simulation.values.shape, np.random.default_rng(seed)), simulation.truth
        filled = fill_gaps(np.where(gaps, np.nan, simulation.values), seed)
        fit = fit_ipod(Observations(filled, ~gaps if gaps.any() else None), IpodOptions(), Workers())
        found = recovery(fit.residual_precision, truth.residual_precision)
        scores.append((found.f1, entropy_loss(fit.precision, truth.precision)))
    return np.mean(scores, axis=0)


def test_a_tenth_of_the_cells_missing_keeps_the_graph_and_costs_less_than_twice_the_loss():
    f1, loss = mean_f1_and_entropy_loss(scattered)
    assert f1 >= 0.9
    assert loss <= 2 * mean_f1_and_entropy_loss(lambda shape, _: np.zeros(shape, bool))[1]


def test_a_third_of_the_variables_starting_late_keeps_the_graph():
    assert mean_f1_and_entropy_loss(late_starts)[0] >= 0.85


@pytest.mark.parametrize(("n", "p"), [(50_000, 4), (500, 40), (100, 100), (80, 120)])
def test_filled_rows_are_about_as_likely_as_real_ones(n, p):
    simulation = draw("chain", n, p, k=2)
    distances = simulation.truth.precision.mahalanobis(fill_gaps(with_gaps(simulation.values)))
    assert distances.mean() / p == pytest.approx(1, abs=0.02 if n > 1000 else 0.3)


def test_observed_cells_stay_and_the_draws_depend_only_on_the_seed():
    values = with_gaps(draw("chain", 200, 20, k=1).values)
    filled, units = fill_gaps(values), np.geomspace(1e-8, 1e8, 20)
    np.testing.assert_array_equal(filled[~np.isnan(values)], values[~np.isnan(values)])
    with Workers(3) as workers:
        np.testing.assert_allclose(fill_gaps(values, 0, workers), filled, atol=1e-9)
    np.testing.assert_allclose(fill_gaps(values * units) / units, filled, atol=1e-6)
    assert not np.allclose(fill_gaps(values, 1), filled)


def test_a_duplicate_column_fills_its_twin():
    complete = draw("chain", 300, 10, k=1).values
    values = np.column_stack([with_gaps(complete), complete[:, 0]])
    assert np.abs(fill_gaps(values)[:, 0] - complete[:, 0]).max() < 0.1 * complete[:, 0].std()


def test_wide_data_needs_no_square_array():
    values = with_gaps(draw("chain", 20, 10_000, k=1).values)
    tracemalloc.start()
    filled = fill_gaps(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(filled).all()
    assert peak < 20 * values.nbytes

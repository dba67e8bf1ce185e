"""Gaps, against the dense conditional distribution and known truth."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks.cases import with_gaps
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.ipod import fit_ipod
from ipod_cli.estimators.latent.posterior import Innovations, Posterior, Prior
from ipod_cli.estimators.latent.probes import Probes
from ipod_cli.estimators.latent.propagation import with_gaps_filled
from ipod_cli.evaluation.losses import edge_pattern, entropy_loss, recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.runtime.workers import Workers


def ipod(values, jobs=1, **options):
    with Workers(jobs) as workers:
        return fit_ipod(Observations(values), IpodOptions(**options), workers)


def starting_late(values):
    """A third of the variables, side by side in the graph, start a third of the way in."""
    n, p = values.shape
    return np.where((np.arange(n) < n // 3)[:, None] & (np.arange(p) < p // 3), np.nan, values)


@given(st.integers(0, 10**6), st.sampled_from(["chain", "random", "hub"]), st.integers(0, 2))
def test_means_and_probes_are_the_conditional_distributions(seed, graph, k):
    truth, gaps = draw(graph, 1, 12, k, seed).truth, np.random.default_rng(seed).permutation(12) < 5
    row, dense = np.where(gaps, np.nan, np.linspace(-1, 1, 12)), truth.precision.to_dense()
    covariance = np.linalg.inv(dense[np.ix_(gaps, gaps)])
    (means,) = with_gaps_filled(row[None], np.zeros(12), truth.precision)
    assert_allclose(means[gaps], -covariance @ dense[np.ix_(gaps, ~gaps)] @ row[~gaps], atol=0.02)
    prior, is_free = Prior.of(truth.precision), np.tile(gaps[:, None], 20)
    posterior = Posterior(prior, Innovations.independent(20), is_free, np.zeros((12, 20), np.float32))
    noise = Probes.of(np.ones(20, bool), 2).noise(12, slice(None))
    probes = prior.spreads[:, None] * posterior.draws(noise).reshape(12, -1)
    assert_allclose(probes[gaps] @ probes[gaps].T / 20, covariance, atol=0.05 * covariance.max())
    assert (means[~gaps] == row[~gaps]).all() and not probes[~gaps].any()


@pytest.mark.parametrize("autocorrelation", [0, 0.2, 0.6])
def test_the_loss_grows_smoothly_with_the_gaps(autocorrelation):
    simulation = draw("chain", 300, 60, seed=40, autocorrelation=autocorrelation)
    fits = [ipod(with_gaps(simulation.values, share)) for share in (0, 0.3, 0.45)]
    whole, some, many = (entropy_loss(fit.precision, simulation.truth.precision) for fit in fits)
    assert some < 2.5 * whole and many < 3 * some
    assert recovery(fits[1].residual_precision, simulation.truth.residual_precision).f1 > 0.93


def test_a_series_that_is_seen_on_alternate_rows_keeps_its_edges():
    values = draw("chain", 400, 20, seed=40, autocorrelation=0.5).values
    values[::2, 7] = np.nan
    assert ipod(values).residual_precision[[7, 7], [6, 8]].all()


@pytest.mark.parametrize("graph", ["chain", "grid"])
def test_a_tenth_of_wide_data_missing_costs_at_most_half_again(graph):
    simulation = draw(graph, 200, 300, 3, seed=40)
    whole, gappy = ipod(simulation.values), ipod(with_gaps(simulation.values, 0.1))
    assert gappy.k == 3 and gappy.details["gaps_converged"]
    truth = simulation.truth.precision
    assert entropy_loss(gappy.precision, truth) <= 1.5 * entropy_loss(whole.precision, truth)


@pytest.mark.parametrize("n", [600, 20_000])
@pytest.mark.parametrize("rows", [{}, {"autocorrelation": 0.6, "tail_df": 5}])
def test_links_among_late_starters_keep_their_size(n, rows):
    simulation = draw("chain", n, 60, 2, seed=40, **rows)
    fit, truth = ipod(starting_late(simulation.values)), simulation.truth.residual_precision
    assert fit.k == 2 and recovery(fit.residual_precision, truth).f1 > 0.93

    def late_links(precision):
        return (precision.diagonal(1) / np.sqrt(precision.diagonal()[1:] * precision.diagonal()[:-1]))[
            :19
        ].mean()

    assert late_links(fit.residual_precision) == pytest.approx(late_links(truth), abs=0.02)


def test_the_seed_the_column_order_and_the_units_do_not_matter():
    rng, values = np.random.default_rng(0), with_gaps(draw("neighbours", 150, 40, 1).values, 0.05)
    order, units = rng.permutation(40), 10.0 ** rng.uniform(-6, 6, 40) * rng.choice([-1, 1], 40)
    first, other = ipod(values), ipod(values[:, order] * units, jobs=3, seed=9)
    assert_allclose(other.precision.scaled(units), first.precision.block(order, order), atol=1e-6)
    assert (ipod(values, jobs=3, seed=9).precision.to_dense() == first.precision.to_dense()).all()


def test_the_mean_allows_for_what_the_missing_cells_would_have_been():
    values = draw("chain", 20_000, 10, seed=1).values
    values[values[:, 4] > 0.5, 5] = np.nan
    assert np.nanmean(values[:, 5]) < -0.25 and abs(ipod(values).mean[5]) < 0.04


def test_wide_data_needs_no_square_array():
    values = with_gaps(draw("chain", 30, 5000, k=1).values, 0.05)
    tracemalloc.start()
    fit = ipod(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.k == 1 and peak < 5000**2 * 4


@pytest.mark.parametrize(("n", "p", "late"), [(300, 120, 150), (300, 120, 240), (400, 420, 180)])
def test_variables_that_start_late_together_are_not_linked_for_that(n, p, late):
    values = np.random.default_rng(0).normal(size=(n, p))
    values[:late, : p // 2] = np.nan
    assert edge_pattern(ipod(values, k=0, blend=False).residual_precision).nnz < p / 20


def test_a_rows_factor_scores_are_their_means_given_its_observed_cells():
    values = with_gaps(draw("chain", 400, 30, 2).values * np.geomspace(0.1, 10, 30) + 5, 0.1)
    fit = ipod(values, k=2)
    covariance = fit.loadings @ fit.loadings.T + np.linalg.inv(fit.residual_precision.toarray())
    for row, scores in zip(values[:20], fit.scores, strict=False):
        seen = ~np.isnan(row)
        expected = fit.loadings[seen].T @ np.linalg.solve(
            covariance[np.ix_(seen, seen)], (row - fit.mean)[seen]
        )
        assert_allclose(scores, expected, atol=0.03)

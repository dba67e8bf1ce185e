"""Tilting against least squares for each pair, and against known graphs."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.reference import tilted_block
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.tilt import fit_tilt
from ipod_cli.evaluation.losses import recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.options.estimation import TiltOptions
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.tilting import Controls, tilted_residuals

TYPES = ["single", "double", "separate"]


def tilt(values, **options):
    return fit_tilt(Observations(values), TiltOptions(**options), Workers())


@given(
    st.sampled_from(TYPES), st.integers(0, 10**6), st.floats(0, 0.6), st.integers(0, 12), st.integers(2, 12)
)
def test_plain_equals_least_squares_for_each_pair(kind, seed, threshold, most, p):
    values = draw("chain", 60, p, k=1, seed=seed).values * np.geomspace(0.01, 100, p)
    centred, expected = values - values.mean(axis=0), np.zeros((p, p))
    for i, j in combinations(range(p), 2):
        block = tilted_block(centred, np.corrcoef(values.T), i, j, kind, threshold, most)
        expected[np.ix_([i, j], [i, j])] += block / np.where(np.eye(2), p - 1, 1)
    fit = tilt(values, plain=True, k=0, type=kind, threshold=threshold, max_controls=most)
    np.testing.assert_allclose(fit.precision.to_dense(), expected, rtol=1e-7)


@pytest.mark.parametrize("kind", TYPES)
def test_with_every_variable_a_control_it_is_the_sample_inverse(kind):
    values = draw("neighbours", 90, 30, k=1).values
    fit = tilt(values, plain=True, k=0, type=kind, threshold=0, max_controls=30)
    np.testing.assert_allclose(fit.precision.to_dense(), np.linalg.inv(np.cov(values.T, ddof=0)), rtol=1e-7)


@pytest.mark.parametrize("kind", TYPES)
def test_the_root_form_gives_the_same_residuals_as_the_dense_matrix(kind):
    correlation = Covariance.from_root(draw("banded", 50, 25).values.T).correlation()
    dense = correlation.to_dense()
    owners, members = np.nonzero((abs(dense) > 0.2) & ~np.eye(25, dtype=bool))
    task = Controls.of(25, owners, members, abs(dense[owners, members])), *np.triu_indices(25, 1), kind, 5
    np.testing.assert_allclose(*(tilted_residuals(form, *task)[1] for form in (dense, correlation)))


@pytest.mark.parametrize(("k", "least"), [(0, 0.93), (3, 0.9)])
@pytest.mark.parametrize("graph", ["chain", "neighbours"])
def test_the_default_finds_the_graph(graph, k, least):
    scores = []
    for seed in range(3):
        simulation = draw(graph, 500, 100, k=k, seed=seed)
        fit = tilt(simulation.values)
        assert fit.k == k and fit.precision.is_positive_definite()
        scores.append(recovery(fit.residual_precision, simulation.truth.residual_precision).f1)
    assert np.mean(scores) >= least


@pytest.mark.parametrize("plain", [False, True])
def test_a_cross_validated_threshold_controls_for_the_neighbours(plain):
    simulation = draw("chain", 400, 30)
    fit = tilt(simulation.values, k=0, threshold="cv", plain=plain)
    truth = simulation.truth.precision.to_dense()
    assert 0 < fit.details["threshold"] < np.exp(-0.5)  # The weakest neighbours' correlation.
    assert np.linalg.norm(fit.precision.to_dense() - truth) < 0.3 * np.linalg.norm(truth)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_duplicates_stay_finite_and_linked(kind, plain):
    values = draw("chain", 100, 12).values
    values[:, 5] = values[:, 4]
    fit = tilt(values, k=0, type=kind, plain=plain)
    assert np.isfinite(fit.precision.to_dense()).all() and fit.residual_precision[4, 5] < 0

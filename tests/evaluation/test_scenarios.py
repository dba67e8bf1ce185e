import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.stats import kurtosis

from ipod_cli.errors import InputError
from ipod_cli.evaluation.gaussian import SparseGaussian
from ipod_cli.evaluation.graphs import GRAPHS
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.runtime.workers import Workers


def degrees(graph, p):
    return (draw(graph, 1, p).truth.residual_precision != 0).sum(axis=0) - 1


@given(st.sampled_from(list(GRAPHS)), st.integers(2, 60), st.integers(0, 1), st.integers(0, 99))
def test_the_truth_is_a_factor_model_with_unit_residual_variances(graph, p, k, seed):
    truth = draw(graph, 3, p, k, seed).truth
    residual = truth.residual_precision.toarray()
    assert np.array_equal(residual, residual.T)
    assert np.linalg.eigvalsh(residual)[0] > 0
    covariance = np.linalg.inv(residual)
    np.testing.assert_allclose(covariance.diagonal(), 1, atol=1e-8)
    covariance += truth.loadings @ truth.loadings.T
    np.testing.assert_allclose(truth.precision @ covariance, np.eye(p), atol=1e-8)
    np.testing.assert_allclose(truth.scale**2, covariance.diagonal(), atol=1e-8)


@pytest.mark.parametrize("p", [40, 700])
@pytest.mark.parametrize("graph", GRAPHS)
def test_the_polynomial_is_the_inverse_square_root(graph, p):
    precision = GRAPHS[graph](p, np.random.default_rng(0))
    rows = SparseGaussian(precision, Workers()).sample(3, np.random.default_rng(1))
    values, vectors = np.linalg.eigh(precision.toarray())
    noise = np.random.default_rng(1).standard_normal((3, p))
    np.testing.assert_allclose(rows, noise @ (vectors / np.sqrt(values)) @ vectors.T, atol=1e-8)


@pytest.mark.parametrize("rows", [{}, {"tail_df": 8}, {"autocorrelation": 0.5}, {"loading_scale": 0.3}])
def test_rows_have_the_true_covariance(rows):
    simulation = draw("neighbours", 60_000, 10, k=2, **rows)
    product = simulation.truth.precision @ np.cov(simulation.values.T)
    np.testing.assert_allclose(np.linalg.eigvals(product).real, 1, atol=0.06)


def test_tails_and_memory_are_as_asked():
    heavy = draw("independent", 100_000, 2, tail_df=10).values
    np.testing.assert_allclose(kurtosis(heavy), 6 / (10 - 4), atol=0.25)
    series = draw("chain", 20_000, 3, k=1, autocorrelation=0.6).values[:, 0]
    assert np.corrcoef(series[1:], series[:-1])[0, 1] == pytest.approx(0.6, abs=0.02)


def test_the_chain_has_exponential_covariances():
    covariance = np.linalg.inv(draw("chain", 1, 30).truth.residual_precision.toarray())
    positions = -2 * np.log(covariance[0])
    assert np.all((np.diff(positions) > 0.5) & (np.diff(positions) < 1))
    np.testing.assert_allclose(covariance, np.exp(-abs(positions[:, None] - positions) / 2), atol=1e-8)


def test_each_family_has_its_shape():
    assert degrees("neighbours", 100).max() == 5
    assert degrees("block", 50).tolist() == [7] * 24 + [0] * 26
    assert degrees("banded", 6).tolist() == [2, 3, 4, 4, 3, 2]
    assert degrees("grid", 9).tolist() == [2, 3, 2, 3, 4, 3, 2, 3, 2]
    assert degrees("hub", 40).tolist() == ([19] + [1] * 19) * 2
    assert degrees("sparse", 100).mean() == 2
    assert degrees("random", 100).mean() == 5
    assert not degrees("independent", 10).any()
    tree = degrees("scale-free", 400)
    assert tree.sum() == 2 * 399
    assert tree.max() > 15
    assert connected_components(draw("scale-free", 1, 400).truth.residual_precision)[0] == 1


def test_a_large_truth_is_the_distribution_sampled():
    n, p = 40, 5_000
    simulation = draw("random", n, p, k=2)
    distances = simulation.truth.precision.mahalanobis(simulation.values)
    assert distances.mean() == pytest.approx(p, abs=4 * np.sqrt(2 * p / n))


def test_the_seed_fixes_the_model_for_any_size_and_any_jobs():
    with Workers(1) as workers:
        short = draw("random", 2_000, 300, k=2, seed=3, workers=workers)
    with Workers(2) as workers:
        assert np.array_equal(short.values, draw("random", 2_000, 300, k=2, seed=3, workers=workers).values)
    assert np.allclose(short.truth.precision, draw("random", 5, 300, k=2, seed=3).truth.precision)
    assert not np.allclose(short.truth.precision, draw("random", 5, 300, k=2, seed=4).truth.precision)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"graph": "ring"}, "one of chain"),
        ({"n": 0}, "--n"),
        ({"p": 1}, "--p"),
        ({"k": 10}, "--k"),
        ({"tail_df": 2}, "--tail-df"),
        ({"autocorrelation": 1}, "--autocorrelation"),
        ({"loading_scale": np.nan}, "--loading-scale"),
    ],
)
def test_impossible_scenarios_name_their_option(change, message):
    with pytest.raises(InputError, match=message):
        draw(**{"graph": "chain", "n": 10, "p": 10} | change)

"""Sparse and blocked linear algebra against numpy's dense answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, eye_array

from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.estimators.values import shrinkage
from ipod_cli.evaluation.graphs import GRAPHS
from ipod_cli.evaluation.losses import entropy_loss
from ipod_cli.evaluation.rivals.spectral import nonlinear_shrinkage
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg import precision as precision_module
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.dense import principal_root
from ipod_cli.linalg.elimination import Elimination
from ipod_cli.linalg.inverse import Inverse
from ipod_cli.linalg.lanczos import estimate_log_det
from ipod_cli.linalg.likelihood import maximum_likelihood
from ipod_cli.linalg.precision import Precision
from ipod_cli.linalg.regression import Submatrices
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.linalg.sets import Sets
from ipod_cli.linalg.stepwise import stepwise
from ipod_cli.runtime.workers import Workers

seeds = st.integers(0, 10**6)


def sparse_precision(graph, p, seed=0):
    return GRAPHS[graph](p, np.random.default_rng(seed)).sorted_indices()


@given(st.sampled_from(sorted(GRAPHS)), st.integers(2, 400), seeds)
def test_elimination_gives_the_determinant_and_the_inverse_on_the_pattern(graph, p, seed):
    matrix = sparse_precision(graph, p, seed)
    factor = Elimination.plan(matrix, p).factorise(matrix.data)
    dense = matrix.toarray()
    assert factor.log_det == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-8)
    np.testing.assert_allclose(factor.into_inverse(), np.linalg.inv(dense)[matrix.tocoo().coords], atol=1e-10)


@pytest.mark.parametrize("graph", ["chain", "random", "hub"])
@pytest.mark.parametrize("margin", [-1e-3, 1e-3])
def test_both_determinants_know_which_side_of_definite_a_matrix_lies(graph, margin):
    matrix = sparse_precision(graph, 600)
    matrix = csr_array(matrix + (margin - np.linalg.eigvalsh(matrix.toarray())[0]) * eye_array(600))
    assert (Elimination.plan(matrix, 600).factorise(matrix.data) is not None) == (margin > 0)
    assert (estimate_log_det(matrix) is not None) == (margin > 0)


def test_the_estimated_determinant_is_within_its_stated_error():
    matrix = sparse_precision("random", 900)
    assert estimate_log_det(matrix) == pytest.approx(np.linalg.slogdet(matrix.toarray())[1], abs=30)


def test_a_core_that_is_too_large_is_refused():
    assert Elimination.plan(sparse_precision("random", 2000), 200) is None


@given(st.sampled_from(["chain", "grid", "random", "hub", "block"]), st.integers(3, 200), seeds)
def test_the_likelihood_recovers_a_matrix_from_its_own_inverse(graph, p, seed):
    truth = sparse_precision(graph, p, seed)
    rows, columns = truth.tocoo().coords
    target, start = np.linalg.inv(truth.toarray())[rows, columns], truth.copy()
    start.data = 1.0 * (rows == columns)
    found, converged = maximum_likelihood(target, start, Elimination.plan(truth, p), 1e-14, 300)
    np.testing.assert_allclose(found.data, truth.data, rtol=1e-4)
    assert converged and not maximum_likelihood(target, start, Elimination.plan(truth, p), 1e-14, 1)[1]


@given(seeds, st.floats(0, 0.2))
def test_stepwise_regression_ends_where_no_single_move_pays(seed, penalty):
    rng = np.random.default_rng(seed)
    root = (np.eye(7) + 0.4 * rng.normal(size=(7, 7))) @ rng.normal(size=(7, 40))
    matrix, sets = root @ root.T, Sets(7, np.arange(7))
    gains = stepwise(sets, matrix.ravel(), np.full(7, penalty))

    def column(members):
        return np.linalg.inv(matrix[np.ix_([0, *members], [0, *members])])[0]

    def score(members):
        return penalty * len(members) - np.log(column(sorted(members))[0])

    kept = np.flatnonzero(gains).tolist()
    np.testing.assert_allclose(gains[kept], [score(set(kept) - {a}) - score(kept) + penalty for a in kept])
    assert all(score(set(kept) ^ {other}) >= score(kept) - 1e-9 for other in range(1, 7))
    assert score(kept) <= min(score([]), score(range(1, 7))) + 1e-9


@given(seeds, st.integers(1, 2), st.booleans())
def test_batched_regressions_are_least_squares(seed, count, dense):
    rng = np.random.default_rng(seed)
    rows, sizes = rng.normal(size=(40, 12)), rng.integers(count, 12, 70)
    rows[:, 11] = rows[:, 10]
    lists, bounds = [rng.permutation(12)[:size] for size in sizes], np.append(0, sizes.cumsum())
    is_regressor, covariance = rng.random(bounds[-1]) < 0.7, Covariance.from_root(rows.T)
    submatrices = Submatrices.of(
        covariance.to_dense() if dense else covariance, bounds, np.concatenate(lists)
    )
    covariances, coefficients = submatrices.regress(bounds[:-1] + np.arange(count)[:, None], is_regressor)
    for s, members in enumerate(lists):
        entries, y = slice(bounds[s], bounds[s + 1]), rows[:, members[:count]]
        x = rows[:, members[count:][is_regressor[entries][count:]]]
        residuals = y - x @ np.linalg.lstsq(x, y)[0]
        np.testing.assert_allclose(rows[:, members] @ coefficients[:, entries].T, residuals, atol=1e-8)
        np.testing.assert_allclose(covariances[..., s], residuals.T @ residuals, atol=1e-8)


@pytest.mark.parametrize("shape", [(30, 3000), (3000, 30)])
def test_the_principal_root_is_the_singular_value_decomposition(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    with Workers(2) as workers:
        eigenvalues, root = principal_root(rows, workers)
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(eigenvalues, singular**2)
    np.testing.assert_allclose(abs(root), abs(axes.T * singular), atol=1e-8)


@given(seeds, st.floats(-3, 1), st.integers(0, 4), st.booleans())
def test_a_precision_agrees_with_its_dense_form(seed, shift, rank, sparse_route):
    rng = np.random.default_rng(seed)
    sparse = csr_array(sparse_precision("sparse", 50, seed) + shift / 10 * eye_array(50))
    precision = Precision(sparse, rng.normal(size=(50, rank)), rng.normal(size=rank) / 30)
    dense = sparse.toarray() + precision.basis * precision.weights @ precision.basis.T
    vectors = rng.normal(size=(50, 3))
    np.testing.assert_allclose(precision @ vectors, dense @ vectors, atol=1e-12)
    np.testing.assert_allclose(vectors.T @ precision, vectors.T @ dense, atol=1e-12)
    np.testing.assert_allclose(precision.block([3, 1], slice(2, 9)), dense[[3, 1], 2:9], atol=1e-12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precision_module, "_ALWAYS_DENSE", 0 if sparse_route else 50)
        assert precision.is_positive_definite() == (np.linalg.eigvalsh(dense)[0] > 0)
    if precision.is_positive_definite():
        assert precision.log_det() == pytest.approx(np.linalg.slogdet(dense)[1])


def test_woodbury_inverts_the_factor_model():
    residual, loadings = sparse_precision("chain", 20), np.random.default_rng(0).normal(size=(20, 3))
    covariance = loadings @ loadings.T + np.linalg.inv(residual.toarray())
    np.testing.assert_allclose(
        Precision.from_factors(residual, loadings) @ covariance, np.eye(20), atol=1e-10
    )


@pytest.mark.parametrize("rank", [3, 40])
def test_the_inverse_has_the_dense_ones_diagonal_and_products(rank):
    rng = np.random.default_rng(rank)
    precision = draw("grid", 1, 64).truth.precision.with_factors(rng.normal(size=(64, rank)))
    right, dense = rng.normal(size=(64, 2)), np.linalg.inv(precision.to_dense())
    inverse = Inverse.of(precision, right, Workers())
    np.testing.assert_allclose(inverse.diagonal, dense.diagonal())
    np.testing.assert_allclose(inverse.solved, dense @ right)


@pytest.mark.parametrize("shape", [(700, 650), (650, 1100), (1600, 1550)])
def test_a_large_sample_has_the_singular_values_and_vectors_of_its_rows(shape):
    values = draw("chain", *shape, k=2).values
    values[:, 1] = values[:, 0]
    standard = (values - values.mean(axis=0)) / values.std(axis=0) / np.sqrt(shape[0])
    _, sizes, axes = np.linalg.svd(standard, full_matrices=False)
    sample = Sample.of(Rows.of(values), None, Workers())
    np.testing.assert_allclose(sample.eigenvalues[:500], sizes[:500] ** 2, rtol=1e-3)
    rest = standard.T @ standard - axes[:4].T * sizes[:4] ** 2 @ axes[:4]
    np.testing.assert_allclose(sample.without_components(4).to_dense(), rest, atol=1e-8)


def cross_validated_shrinkage(values):
    """In the units of the standardised values."""
    sample, identity, squares = (
        Sample.of(Rows.of(values), None, Workers()),
        Precision.identity(values.shape[1]),
        0,
    )
    for training, held in sample.rows.folds():
        fold = sample.of_some(training, Workers())
        components = shrinkage.Components.of(fold, identity, Workers())
        squares += components.squares(fold.deviations(sample.rows[held]), Workers())
    variances = squares / len(values)
    return sample, shrinkage.Components.of(sample, identity, Workers(), variances).precision(variances)


@pytest.mark.parametrize(("n", "p"), [(150, 220), (400, 170), (200, 200)])
def test_cross_validated_shrinkage_is_as_good_as_ledoit_and_wolfs_formula(n, p):
    drawn = draw("random", n, p, 3)
    sample, ours = cross_validated_shrinkage(drawn.values)
    theirs = nonlinear_shrinkage((drawn.values - sample.mean) / sample.scale).precision
    losses = [entropy_loss(each.scaled(1 / sample.scale), drawn.truth.precision) for each in (ours, theirs)]
    assert losses[0] < 1.05 * losses[1]


@pytest.mark.parametrize("duplicates", [False, True])
def test_single_precision_keeps_the_markets_variance(duplicates, monkeypatch):
    monkeypatch.setattr(shrinkage, "HUGE", 100)
    rng = np.random.default_rng(0)
    values = 5 * rng.standard_normal((2500, 1)) + rng.standard_normal((2500, 650))
    if duplicates:
        values[:, 1], values[:, 3] = values[:, 0], values[:, 2] + 0.12 * rng.standard_normal(2500)
    (sample, shrunk), market = cross_validated_shrinkage(values), np.full(650, 650**-0.5)
    assert market @ np.linalg.solve(shrunk.to_dense(), market) == pytest.approx(
        sample.eigenvalues[0], rel=0.01
    )


@pytest.mark.parametrize("held", [False, True])
def test_partners_are_the_strongest_correlations_in_whichever_panel(held):
    root = draw("neighbours", 400, 1300).values.T
    covariance = Covariance.from_root(root).correlation()
    partners = strongest_partners(covariance.with_products(Workers()) if held else covariance, 7, Workers())
    sizes = abs(covariance.to_dense())
    found = np.sort(sizes[partners.owners, partners.members].reshape(1300, 8))
    np.testing.assert_allclose(found, np.sort(sizes)[:, -8:], atol=1e-5)


def test_large_sets_bring_on_the_whole_matrix_once_for_all_that_share_a_root():
    root = np.random.default_rng(0).standard_normal((400, 80))
    covariance, directions = Covariance.from_root(root), np.eye(80, 2)
    few, many = (strongest_partners(covariance, count, Workers()) for count in (3, 30))
    assert covariance.for_reading(few, Workers()).products is None
    residual = covariance.without_factors(directions, root @ directions)
    held = residual.for_reading(many, Workers())
    assert held.products is covariance.for_reading(many, Workers()).products is not None
    np.testing.assert_allclose(held.submatrices(many), residual.submatrices(many), atol=1e-10)


@pytest.mark.parametrize("distinct", [100, 900])
def test_rough_components_hold_a_weak_factor_whatever_the_rank(distinct):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((distinct, 700)) + np.outer(rng.standard_normal(distinct), [0.3, 0] * 350)
    sample = Sample.of(Rows.of(np.resize(values, (900, 700))), None, Workers())
    rough, exact = (sample.without_components(5, rough).loadings for rough in (True, False))
    np.testing.assert_allclose(abs(rough[:, 0]), abs(exact[:, 0]), atol=1e-4)
    np.testing.assert_allclose((rough**2).sum(axis=0), sample.eigenvalues[:5], rtol=0.02)


@pytest.mark.parametrize("shape", [(40, 60), (60, 20)])
@pytest.mark.parametrize("standardised", [False, True])
def test_a_folds_sample_is_that_of_its_own_rows(shape, standardised):
    values = np.random.default_rng(0).normal(3, 1, shape) * np.geomspace(0.01, 100, shape[1])
    whole = Sample.of(Rows.of(values), None if standardised else np.ones(shape[1]), Workers())
    fold, training = whole.of_some(np.arange(30), Workers()), values[:30]
    scale = training.std(axis=0) if standardised else 1
    np.testing.assert_allclose(fold.covariance.to_dense(), np.cov((training / scale).T, ddof=0))
    np.testing.assert_allclose(
        fold.deviations(whole.rows[30:]), (values[30:] - training.mean(axis=0)) / scale
    )

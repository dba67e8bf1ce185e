"""CLIME's columns against the full LP, solved by scipy."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from benchmarks.reference import full_lp
from ipod_cli.errors import VariableError
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.screening import strongest_partners
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime import columns as columns_module
from ipod_cli.solvers.clime.certificate import errors_within, with_suspects
from ipod_cli.solvers.clime.columns import solve_columns, trace_columns
from ipod_cli.solvers.clime.path import trace_paths

KINDS = ["random", "tied", "duplicates", "singular", "wide", "discrete", "unscaled"]


def problem(kind, seed, p=24):
    """A covariance in root form, and the same matrix written out."""
    rng = np.random.default_rng(seed)
    n = p // 2 if kind == "wide" else 3 * p
    root = (np.eye(p) + 0.6 * rng.normal(size=(p, p)) * (rng.random((p, p)) < 0.1)) @ rng.normal(size=(p, n))
    if kind == "tied":
        root = np.linalg.cholesky(np.kron(np.eye(p // 6), np.full((6, 6), 0.5)) + 0.5 * np.eye(p))
    if kind == "duplicates":
        root[1], root[2], root[5] = root[0], -root[0], root[4]
    if kind == "discrete":
        root = rng.choice([-1.0, 1.0], size=(p, 16))
    k = 2 if kind == "singular" else 0
    directions = np.linalg.svd(root, full_matrices=False)[2][:k].T
    dense = root @ root.T - (root @ directions) @ (root @ directions).T
    covariance = Covariance.from_root(root).without_factors(directions, root @ directions)
    if kind == "unscaled":
        return covariance, dense
    return covariance.correlation(), dense / np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))


def floors(dense):
    p = len(dense)
    matrix = np.block([[dense, -np.ones((p, 1))], [-dense, -np.ones((p, 1))]])
    cost = np.eye(p + 1)[p]
    return np.array([linprog(cost, matrix, np.append(e, -e), bounds=(None, None)).fun for e in np.eye(p)])


def assert_optimal(columns, dense, lambdas):
    primal, dual = (columns.sets.to_sparse(x).toarray() for x in (columns.primal, columns.dual))
    assert (abs(primal @ dense - np.eye(len(dense))).max(axis=1) <= lambdas + 1e-7).all()
    assert abs(dual @ dense).max() <= 1 + 1e-7
    expected = [full_lp(dense, j, lam) for j, lam in enumerate(lambdas)]
    np.testing.assert_allclose(abs(primal).sum(axis=1), expected, rtol=1e-6)
    np.testing.assert_allclose(dual.diagonal() - lambdas * abs(dual).sum(axis=1), expected, rtol=1e-6)


@given(st.sampled_from(KINDS), st.integers(0, 10**6), st.floats(0.01, 0.5), st.integers(0, 8))
def test_columns_equal_the_full_lp(kind, seed, margin, partners):
    covariance, dense = problem(kind, seed)
    lambdas = np.minimum(floors(dense) + margin, 0.99)
    working = strongest_partners(covariance, partners, Workers())
    columns = solve_columns(covariance, working, lambdas, Workers())
    assert_optimal(columns, dense, lambdas)
    assert max(columns.certificate.violation, columns.certificate.duality_gap) <= 1e-7


@pytest.mark.parametrize("kind", KINDS)
def test_paths_alone_equal_the_full_lp(kind):
    covariance, dense = problem(kind, 1)
    lambdas = floors(dense) + 0.03
    working = strongest_partners(covariance, 3, Workers())
    assert_optimal(trace_columns(covariance, working, lambdas, Workers()), dense, lambdas)


def test_highs_alone_solves_columns_whose_paths_break(monkeypatch):
    def stalled(sets, submatrices, lambdas, most_support, start):
        return trace_paths(sets, submatrices, lambdas, 0 * most_support)

    monkeypatch.setattr(columns_module, "trace_paths", stalled)
    covariance, dense = problem("random", 2)
    lambdas = np.full(len(dense), 0.05)
    working = strongest_partners(covariance, 3, Workers())
    assert_optimal(solve_columns(covariance, working, lambdas, Workers()), dense, lambdas)


@pytest.mark.parametrize("kind", ["duplicates", "singular", "wide"])
def test_an_infeasible_lambda_names_the_least_that_its_column_admits(kind):
    covariance, dense = problem(kind, 3)
    least = floors(dense)
    lambdas = np.full(len(dense), 0.8 * least.max())
    working = strongest_partners(covariance, 3, Workers())
    with pytest.raises(VariableError) as caught:
        solve_columns(covariance, working, lambdas, Workers())
    admitted = float(re.search(r"admits is (\S+)", str(caught.value))[1])
    assert admitted == pytest.approx(least[caught.value.index], abs=1.1e-4)
    assert trace_columns(covariance, working, lambdas, Workers()) is None


def test_the_certificate_catches_wrong_solutions():
    covariance, dense = problem("random", 4)
    lambdas = np.full(len(dense), 0.05)
    small = strongest_partners(covariance, 1, Workers())
    cells = covariance.submatrices(small)
    paths = trace_paths(small, cells, lambdas, small.sizes)
    assert errors_within(small, cells, paths.primal, paths.dual, lambdas).max() < 1e-12
    assert errors_within(small, cells, 1.01 * paths.primal, paths.dual, lambdas)[:, 1].min() > 1e-3
    assert errors_within(small, cells, paths.primal, 1.01 * paths.dual, lambdas)[:, 0].min() > 1e-3

    grown = with_suspects(covariance, small, paths.primal, paths.dual, lambdas)
    excess = abs(small.to_sparse(paths.primal) @ dense - np.eye(len(dense))).max(axis=1) - lambdas
    assert (excess > 1e-7).any()
    assert (grown.sizes > small.sizes)[excess > 1e-7].all()


def test_symmetrisation_keeps_the_smaller_entry():
    covariance, dense = problem("random", 5)
    working = strongest_partners(covariance, 5, Workers())
    columns = solve_columns(covariance, working, np.full(len(dense), 0.1), Workers())
    raw = columns.sets.to_sparse(columns.primal).toarray()
    np.testing.assert_array_equal(columns.symmetric().toarray(), np.where(abs(raw) <= abs(raw.T), raw, raw.T))


def test_screening_finds_the_strongest_partners_across_tiles():
    root = np.random.default_rng(6).normal(size=(1300, 30))
    found = strongest_partners(Covariance.from_root(root).correlation(), 4, Workers())
    unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    strength = abs(unit @ unit.T)
    weakest_found = found.reduce(np.minimum, strength[found.owners, found.members])
    assert (found.sizes == 5).all()
    np.testing.assert_allclose(weakest_found, np.sort(strength, axis=1)[:, -5], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_paths_that_go_on_from_a_larger_lambda_solve_the_full_lp(kind):
    covariance, dense = problem(kind, 3)
    working, earlier = strongest_partners(covariance, 3, Workers()), None
    least = floors(dense).max()
    for margin in 0.6, 0.3, 0.05:
        lambdas = np.full(len(dense), least + margin * (1 - least))
        earlier = trace_columns(covariance, earlier.sets if earlier else working, lambdas, Workers(), earlier)
        assert_optimal(earlier, dense, lambdas)


@pytest.mark.parametrize("way", ["each task", "all at once", "held"])
def test_every_way_of_screening_certifies_the_full_problem(way, monkeypatch):
    monkeypatch.setattr(columns_module, "_MANY_COLUMNS", 0 if way == "all at once" else 10**6)
    root = draw("random", 150, 600, 1).values.T / np.sqrt(150)
    covariance = Covariance.from_root(root, products=root @ root.T if way == "held" else None)
    direction = np.linalg.svd(root)[2][:1].T
    covariance = covariance.without_factors(direction, root @ direction).correlation()
    columns = solve_columns(
        covariance, strongest_partners(covariance, 2, Workers()), np.full(600, 0.3), Workers()
    )
    primal, dual = (columns.sets.to_sparse(each).toarray() for each in (columns.primal, columns.dual))
    assert abs(primal @ covariance.to_dense() - np.eye(600)).max() < 0.3 + 1e-7
    assert abs(dual @ covariance.to_dense()).max() < 1 + 1e-7
    assert columns.sets.sizes.max() > 3

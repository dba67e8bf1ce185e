"""Least squares with absorbed groups, and the independent contrasts of its residuals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ipod_cli.linalg.design import Design


def drawn(n, levels, q, seed=0):
    """A design, and the same as a dense matrix."""
    rng = np.random.default_rng(seed)
    groups, columns = rng.permutation(np.arange(n) % levels), rng.normal(size=(n, q))
    return Design.of(groups, columns), np.c_[np.eye(levels)[groups], columns]


def residuals(dense, values):
    """Of each column on its observed cells."""
    result = values.copy()
    for column in result.T:
        seen = ~np.isnan(column)
        column[seen] -= dense[seen] @ np.linalg.lstsq(dense[seen], column[seen])[0]
    return result


@given(st.integers(24, 40), st.integers(1, 16), st.integers(0, 5), st.integers(0, 99))
def test_contrasts_are_a_rotation_of_the_errors(n, levels, q, seed):
    design, dense = drawn(n, levels, q, seed)
    projection = residuals(dense, np.eye(n))
    rotation = design.contrasts(projection + 7)
    assert design.rank == levels + q
    assert_allclose(rotation @ rotation.T, np.eye(n - design.rank), atol=1e-10)
    assert_allclose(rotation.T @ rotation, projection, atol=1e-10)


def test_columns_that_the_rest_determine_add_no_rank():
    groups, x = np.arange(30) // 3, np.random.default_rng(0).normal(size=30)
    assert Design.of(groups, np.c_[groups / 7]).rank == 10
    assert Design.of(groups, np.c_[groups / 7, x, x + groups % 2]).rank == 11


def test_each_contrast_is_mostly_its_own_row():
    design, dense = drawn(300, 4, 3)
    rotation = design.contrasts(residuals(dense, np.eye(300)))
    assert (np.diff(design.kept) > 0).all()
    assert rotation[np.arange(293), design.kept].min() > 0.95


def test_a_row_with_a_covariate_of_its_own_is_a_pivot():
    assert Design.of(np.zeros(20, int), np.eye(20)[:, [11]]).kept.tolist() == [*range(1, 11), *range(12, 20)]


def test_a_pair_gives_its_difference_or_with_a_gap_nothing():
    design = Design.of(np.array([0, 0, 1, 1, 2, 2, 3]), np.empty((7, 0)))
    contrasts = design.contrasts(np.c_[[1, 4, np.nan, 2, 5, np.nan, 9]])
    assert_allclose(contrasts[:, 0], [3 / np.sqrt(2), np.nan, np.nan])


@given(st.integers(1, 12), st.integers(0, 99))
def test_under_groups_alone_a_column_with_gaps_has_exact_contrasts(levels, seed):
    design, dense = drawn(30, levels, 0, seed)
    gaps = np.random.default_rng(seed).random(30) < 0.3
    rotation = design.contrasts(np.where(gaps[:, None], np.nan, np.eye(30)))
    assert np.isnan(rotation[gaps[design.kept]]).all()
    rotation = rotation[~np.isnan(rotation[:, 0])]
    assert_allclose(rotation @ rotation.T, np.eye((~gaps).sum() - dense[~gaps].any(axis=0).sum()), atol=1e-10)


@pytest.mark.parametrize(("levels", "q"), [(1, 2), (1, 15), (15, 4), (30, 3)])
def test_with_gaps_each_cell_keeps_about_the_errors_variance(levels, q):
    (design, dense), rng = drawn(60, levels, q), np.random.default_rng(1)
    errors = np.where(rng.random((60, 1)) < 0.15, np.nan, rng.normal(size=(60, 3000)))
    variances = (design.contrasts(residuals(dense, errors)) ** 2).mean(axis=1)
    assert np.nanmean(variances) == pytest.approx(1, abs=0.03)
    assert np.nanmin(variances) > 0.65 and np.nanmax(variances) < 1.3


@given(st.integers(1, 10), st.integers(1, 4), st.integers(0, 99))
def test_coordinates_are_least_squares_on_the_observed_cells(levels, q, seed):
    (design, dense), rng = drawn(40, levels, q, seed), np.random.default_rng(seed + 100)
    values = np.where(rng.random((40, 4)) < [0, 0.1, 0.3, 0.5], np.nan, rng.normal(size=(40, 4)))
    found = design.within(values - design.basis @ design.coordinates(values))
    assert_array_equal(np.isnan(found), np.isnan(values))
    assert_allclose(found, residuals(dense, values), atol=1e-9)

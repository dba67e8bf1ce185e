import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.evaluation.held_out import make_splits, mean_per_cell, score_rows
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.runtime.workers import Workers


def splits_of(data, **options):
    return make_splits(data, CompareOptions(**options), Workers())


@given(st.integers(3, 12), st.sampled_from([0, 0.4]), st.integers(0, 99))
def test_a_row_is_scored_under_the_marginal_of_its_observed_cells(p, gaps, seed):
    simulation, rng = draw("random", 6, p, k=2, seed=seed), np.random.default_rng(seed)
    observed, scale = rng.random((6, p)) >= gaps, rng.uniform(0.5, 2, p)
    observed[:, 0] = True
    scores = score_rows(simulation.truth.precision, simulation.values, scale, observed)
    covariance = np.linalg.inv(simulation.truth.precision.to_dense())
    for i, seen in enumerate(observed):
        row, marginal, units = simulation.values[i, seen], covariance[np.ix_(seen, seen)], scale[seen]
        density = multivariate_normal(cov=marginal / np.outer(units, units)).logpdf(row / units)
        assert (scores.loss[i] + scores.cells[i] * np.log(2 * np.pi)) / 2 == pytest.approx(-density)
        weights = np.linalg.solve(marginal, np.ones(seen.sum()))
        assert scores.portfolio[i] == pytest.approx(row @ weights / weights.sum())


@pytest.mark.parametrize("a", [0, 0.5])
def test_the_standard_error_allows_for_serial_correlation(a):
    series = draw("independent", 2_500, 200, autocorrelation=a).values.T
    errors = [mean_per_cell(totals, np.ones(2_500))[1] for totals in series]
    assert np.mean(errors) == pytest.approx(np.sqrt((1 + a) / (1 - a) / 2_500), rel=0.05)


@given(st.integers(30, 300), st.integers(2, 10))
def test_folds_hold_each_row_out_once(n, folds):
    splits = splits_of(Observations(draw("chain", n, 3).values), folds=folds)
    assert sorted(np.concatenate([split.held_rows for split in splits])) == list(range(n))
    for split in splits:
        assert sorted([*split.training_rows, *split.held_rows]) == list(range(n))


@given(st.integers(30, 300), st.integers(2, 10), st.sampled_from([None, 12]))
def test_walking_forward_trains_only_on_the_past(n, folds, window):
    data = Observations(draw("chain", n, 3).values)
    splits = splits_of(data, folds=folds, walk_forward=True, window=window)
    assert np.concatenate([split.held_rows for split in splits]).tolist() == list(range(window or n // 2, n))
    for split in splits:
        start = split.held_rows[0]
        assert split.training_rows.tolist() == list(range(start - window if window else 0, start))


def test_training_rows_know_nothing_of_held_out_rows_or_of_earlier_fills():
    values = draw("chain", 100, 6).values
    observed = np.random.default_rng(0).random(values.shape) > 0.2
    data = Observations(values, observed)
    split = splits_of(data)[0]
    changed = np.where(observed, values, 1e3)
    changed[split.held_rows] += 50
    other = Observations(changed, observed)
    assert np.array_equal(split.training(data).values, splits_of(other)[0].training(other).values)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="11 rows are too few for 5 folds"):
        splits_of(Observations(draw("chain", 11, 3).values))

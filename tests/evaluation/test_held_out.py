import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import ipod_cli
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.errors import InputError
from ipod_cli.estimators.sample.folds import deal_folds
from ipod_cli.evaluation.held_out import make_fold, make_splits, mean_per_cell, score_rows
from ipod_cli.evaluation.methods import DEFAULT, METHODS, Method
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.options.data import TRANSFORMS, InputOptions
from ipod_cli.runtime.workers import Workers


def prepared(data, **reading):
    return prepare(read_table(data), InputOptions(**reading))


def splits_of(n, **options):
    return make_splits(prepared(draw("chain", n, 3).values), CompareOptions(**options))


def folds_of(data, options, **reading):
    whole = prepared(data, **reading)
    return [
        make_fold(split, whole, InputOptions(**reading), Workers()) for split in make_splits(whole, options)
    ]


def counts(seed, n=80):
    """Columns of like variance, so that other rows give another top ten. Some have gaps."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.poisson(rng.lognormal(4, 1, (n, 24))) + 1.0).add_prefix("x")
    table.iloc[:, 12:] = table.iloc[:, 12:].mask(rng.random((n, 12)) < 0.03)
    return table.assign(batch=rng.choice(["a", "b", f"only in {seed}"], n))


@given(st.integers(3, 12), st.sampled_from([0, 0.4]), st.integers(0, 99))
def test_a_row_is_scored_under_the_marginal_of_its_observed_cells(p, gaps, seed):
    simulation, rng = draw("random", 6, p, k=2, seed=seed), np.random.default_rng(seed)
    observed, scale = rng.random((6, p)) >= gaps, rng.uniform(0.5, 2, p)
    observed[:, 0] = True
    scores = score_rows(simulation.truth.precision, np.where(observed, simulation.values, np.nan), scale)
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
    splits = splits_of(n, folds=folds)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(n))
    for training, held in splits:
        assert sorted([*training, *held]) == list(range(n))


@given(st.integers(30, 300), st.integers(2, 10), st.sampled_from([None, 12]))
def test_walking_forward_trains_only_on_the_past(n, folds, window):
    splits = splits_of(n, folds=folds, walk_forward=True, window=window)
    assert np.concatenate([held for _, held in splits]).tolist() == list(range(window or n // 2, n))
    for training, held in splits:
        assert training.tolist() == list(range(held[0] - window if window else 0, held[0]))


@pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")
@pytest.mark.parametrize(
    "reading", [{}, {"top": 10}, {"covariates": "x0,batch"}, {"top": 10, "covariates": "x0,batch"}]
)
@pytest.mark.parametrize("transform", [*TRANSFORMS, "winsorize,log-return,rank"])
def test_later_rows_change_nothing_that_is_learnt_from_earlier_ones(transform, reading, monkeypatch):
    def matrices_fitted(data):
        seen = []

        def spy(observations, *rest):
            seen.append(observations.values)
            return METHODS["diagonal"].fit(observations, *rest)

        monkeypatch.setitem(METHODS, "spy", Method(spy, "", DEFAULT))
        ipod_cli.compare(
            data, methods="spy", walk_forward=True, folds=2, every=80, transform=transform, jobs=1, **reading
        )
        return sorted(seen, key=len)

    data = counts(0)
    # The second period starts at row 60, or at 61 after a difference.
    changed = pd.concat([data[:61], counts(1)[61:]])
    (*folds, whole), (*other_folds, other_whole) = matrices_fitted(data), matrices_fitted(changed)
    assert len(folds) == 2 and not np.array_equal(whole, other_whole)
    for training, other in zip(folds, other_folds, strict=True):
        np.testing.assert_array_equal(training, other)


def test_a_fold_knows_nothing_of_the_rows_held_out_between_its_own():
    reading = {"transform": "rank", "top": 10, "covariates": "x0,batch"}
    data, changed = counts(0), counts(1)
    fold = folds_of(data, CompareOptions(), **reading)[0]
    changed.iloc[fold.training.rows.positions] = data.iloc[fold.training.rows.positions]
    other = folds_of(changed, CompareOptions(), **reading)[0]
    np.testing.assert_array_equal(fold.training.values, other.training.values)
    assert not np.array_equal(fold.held, other.held)


def test_differences_are_between_true_neighbours_within_the_last_rows():
    steps = draw("chain", 100, 4).values
    for i, fold in enumerate(folds_of(steps.cumsum(axis=0), CompareOptions(), transform="diff", last=60)):
        held = deal_folds(60, 5) == i
        np.testing.assert_allclose(fold.training.values, steps[40:][~held])
        np.testing.assert_allclose(fold.held, steps[40:][held] - steps[40:][~held].mean(axis=0))


@pytest.mark.parametrize("reading", [{"missing": "drop-rows", "top": 10}, {"min_prevalence": 70}])
def test_every_fold_has_all_the_rows_of_the_whole(reading):
    n = len(prepared(counts(0), **reading).values)
    assert {
        len(fold.training.values) + len(fold.held)
        for fold in folds_of(counts(0), CompareOptions(), **reading)
    } == {n}


@pytest.mark.parametrize("shuffled", [False, True])
def test_paired_rows_are_scored_and_fitted_on_the_scale_of_their_errors(shuffled):
    rng, subjects = np.random.default_rng(0), np.arange(400) // 2
    data = pd.DataFrame(rng.normal(size=(400, 20)) + 10 * rng.normal(size=(200, 20))[subjects])
    data = data.assign(subject=subjects).iloc[rng.permutation(400) if shuffled else slice(None)]
    folds = folds_of(data.reset_index(drop=True), CompareOptions(), covariates="subject")
    assert np.vstack([fold.held for fold in folds]).var() == pytest.approx(1, abs=0.06)
    assert np.mean(folds[0].scale) == pytest.approx(1, abs=0.06)
    fit = METHODS["diagonal"].fit(folds[0].training.observations, CompareOptions(), Workers())
    assert np.mean(1 / fit.precision.diagonal()) == pytest.approx(1, abs=0.06)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="11 rows are too few for 5 folds"):
        splits_of(11)

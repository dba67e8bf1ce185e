"""The kinds of cells: their moments against quadrature, their choice, and the options that override it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm, poisson, truncnorm

import ipod_cli
from benchmarks import cells
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.estimators.latent.kinds import Censored, Counts, Ordinal
from ipod_cli.options.data import InputOptions

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")
NORMAL = np.random.default_rng(0).standard_normal((400, 12))


def chosen(values, **options):
    reading = InputOptions(keep_values="*", row_labels=False, **options)
    return prepare(read_table(pd.DataFrame(values), reading), reading, kinds={}).preparation.kinds


@given(st.floats(-12, 12), st.sampled_from([0.05, 1, 4, np.inf]), st.sampled_from([-1, 1]), st.floats(0.1, 4))
def test_an_interval_gives_the_truncated_normal(end, width, side, variance):
    lower, upper = sorted([end, end + side * width])
    spread = np.sqrt(variance)
    exact = truncnorm((lower - 1) / spread, (upper - 1) / spread, 1, spread)
    mean, left = Ordinal.moments(*np.array([[lower], [upper], [1], [variance]]))
    assert_allclose([mean[0], left[0]], [exact.mean(), exact.var()], rtol=1e-3, atol=1e-6)


@given(st.sampled_from([0, 1, 3, 20, 5000]), st.floats(-6, 6), st.floats(0.05, 3))
def test_a_count_gives_the_poisson_lognormal_posterior(count, prior_mean, variance):
    grid = np.linspace(-20, 12, 64_001)
    logs = norm.logpdf(grid, prior_mean, np.sqrt(variance)) + poisson.logpmf(count, np.exp(grid))
    exact_mean = np.average(grid, weights=(weights := np.exp(logs - logs.max())))
    exact_variance = np.average((grid - exact_mean) ** 2, weights=weights)
    mean, left = Counts.moments(*np.array([[count], [count + 1], [prior_mean], [variance]]))
    assert abs(mean[0] - exact_mean) < 0.02 * np.sqrt(exact_variance)
    assert left[0] == pytest.approx(exact_variance, rel=0.04)


def test_each_kind_finds_its_variables_own_law():
    rng = np.random.default_rng(0)
    z = 2 + 1.5 * rng.standard_normal((20_000, 1))
    assert_allclose(Censored.learn(np.where(z > 2.5, z, 0)).parameters[:2, 0], [2, 1.5], atol=0.06)
    assert_allclose(
        Counts.learn(rng.poisson(np.exp(z - 4)).astype(float)).parameters[:2, 0], [-2, 1.5], atol=0.15
    )


@pytest.mark.parametrize(
    ("recording", "transform", "kind"),
    [
        ("binary", (), "ordinal"),
        ("five levels", "rank", "ordinal"),
        ("four levels with a floor", "log1p", "ordinal"),
        ("censored", (), "censored"),
        ("single cells", (), "counts"),
        ("taxa", "log1p", "counts"),
        ("rounded proportions", "clr", "counts"),
        ("proportions", "clr", "continuous"),
    ],
)
def test_the_kind_follows_from_the_values(recording, transform, kind):
    assert set(chosen(cells.recorded(recording, NORMAL, 0), transform=transform)) == {kind}


def test_whole_numbers_and_ticks_are_not_taken_for_counts_or_answers():
    assert set(chosen(np.round(100 + 15 * NORMAL))) == {"continuous"}
    assert set(chosen(np.round(NORMAL).cumsum(axis=0), transform="diff")) == {"continuous"}


def test_kinds_mix_and_a_name_outranks_a_wildcard():
    table = np.column_stack(
        [NORMAL[:, 0], NORMAL[:, 1] > 0, NORMAL[:, 2].clip(0), np.exp(NORMAL[:, 3] + 2).round()]
    )
    assert chosen(table) == ["continuous", "ordinal", "censored", "continuous"]
    assert chosen(table, continuous="*", counts="3") == ["continuous"] * 3 + ["counts"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": "V1"}, "which is no count"),
        ({"ordinal": "V1", "censored": "V1"}, "more than one kind was given for V1"),
        ({"ordinal": "W1"}, "--ordinal 'W1' matches no column"),
        ({"ordinal": "V1", "plain": True}, "take values as they are"),
        ({"counts": "V1", "transform": "rank"}, "may only be log1p or clr"),
    ],
)
def test_kinds_that_cannot_be_are_refused(options, message):
    with pytest.raises(ipod_cli.InputError, match=message):
        ipod_cli.ipod(NORMAL, **options)


def test_the_published_estimators_and_scikit_learn_take_values_as_they_are():
    answers = cells.recorded("binary", NORMAL, 0)
    assert set(ipod_cli.ipod(answers, plain=True).kinds) == {"continuous"}
    assert set(ipod_cli.IpodCovariance().fit(answers).result_.kinds) == {"continuous"}

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_lyapunov

import ipod_cli
from benchmarks.markets import garch_market
from ipod_cli.estimators.forecast.ewma import EwmaMixture
from ipod_cli.estimators.lags.horizon import _covariances, _responses


@given(st.integers(0, 10**6), st.integers(1, 60))
def test_the_covariance_of_a_sum_is_that_of_the_autocovariances(seed, horizon):
    rng = np.random.default_rng(seed)
    step, root = rng.normal(size=(2, 3, 3))
    step *= 0.7 / np.linalg.norm(step, 2)
    one = solve_discrete_lyapunov(step, root @ root.T)
    lagged = sum((horizon - lag) * np.linalg.matrix_power(step, lag) @ one for lag in range(horizon))
    found = _covariances(_responses(step, root, 1000), horizon)
    np.testing.assert_allclose(found[0], one, atol=0.01)
    np.testing.assert_allclose(found[1], lagged + lagged.T - horizon * one, atol=0.06 * horizon * one.max())


@pytest.mark.parametrize("forecast", [False, True])
@pytest.mark.parametrize("p", [4, 60])
def test_a_market_that_follows_a_day_late_is_a_hedge_over_a_month(p, forecast):
    rng = np.random.default_rng(0)
    news, is_late = rng.standard_normal(3001), np.arange(p) % 2 == 1
    late = 0.3 * news[1:] + 0.7 * news[:-1]
    rows = np.where(is_late, late[:, None], news[1:, None]) + 0.7 * rng.standard_normal((3000, p))
    books = np.column_stack([np.ones(p), np.where(is_late, 1, -1)])
    found = ipod_cli.ipod(rows, horizon=21, forecast=forecast).risk(books)["volatility"]
    # Only the first and the last day's news reach one side alone.
    common = np.array([20 * 4 + 1.3**2 + 0.7**2, 2 * 0.7**2]) * (p / 2) ** 2
    np.testing.assert_allclose(found, np.sqrt(common + 21 * 0.49 * p), rtol=0.15)


def test_a_lagged_link_that_no_component_holds_counts_too():
    rows = np.random.default_rng(0).standard_normal((1500, 120))
    rows[1:, 7] += 0.6 * rows[:-1, 90]
    assert ipod_cli.ipod(rows, horizon=20).covariance().iloc[7, 90] == pytest.approx(19 * 0.6, rel=0.25)


def test_without_lags_the_matrix_grows_with_the_horizon_and_the_edges_stay(tmp_path):
    data = ipod_cli.simulate("chain", n=4000, p=8, k=1, seed=0).data * 10.0 ** np.arange(8)
    ipod_cli.ipod(data, horizon=10, covariates="x1").save(tmp_path)
    one, ten = ipod_cli.ipod(data, covariates="x1"), ipod_cli.load(tmp_path)
    ratios = np.linalg.eigvals(np.linalg.solve(one.covariance(), ten.covariance())).real
    np.testing.assert_allclose(ratios, 10, rtol=0.35)
    columns = ["source", "target", "partial_correlation"]
    pd.testing.assert_frame_equal(ten.edges[columns], one.edges[columns])


def test_variances_revert_as_the_garch_process_does():
    market = garch_market(3000, 30, 1, 0, news=0.1, persistence=0.95)
    truth, squares = market.variances[:, 1:], market.shocks[:, 1:] ** 2
    mixture, relative = EwmaMixture.learn(squares), truth / truth.mean(axis=0)
    days = np.arange(1000, 3000, 50)
    found = np.array([mixture.levels(squares[:day], None, 60)[-1] for day in days])
    slope = np.polyfit(relative[days].ravel(), found.ravel(), 1)[0]
    assert slope == pytest.approx(np.mean(0.95 ** np.arange(60)), abs=0.12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plain": True}, "drop --plain and --lags"),
        ({"lags": 1}, "drop --plain and --lags"),
        ({"covariance": 50}, "--horizon needs rows"),
        ({"last": 30}, "needs 60 rows"),
    ],
)
def test_what_has_no_horizon_is_refused(options, message):
    with pytest.raises(ipod_cli.InputError, match=message):
        ipod_cli.ipod(garch_market(100, 4, 1, 0).returns, horizon=5, **options)

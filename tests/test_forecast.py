import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import ipod_cli
from benchmarks.markets import garch_market
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.forecast.ewma import EwmaMixture
from ipod_cli.estimators.forecast.forecaster import Forecaster
from ipod_cli.estimators.ipod import fit_ipod
from ipod_cli.linalg.mixing import Mixing
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.estimation import IpodOptions
from ipod_cli.runtime.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def entropy_loss(precision, covariance):
    values = np.linalg.eigvals(precision.to_dense() @ covariance).real
    return np.sum(values - np.log(values) - 1)


def learnt(values):
    return Forecaster.learn(
        Observations(values), lambda rows: fit_ipod(rows, IpodOptions(), Workers()), Workers()
    )


@pytest.fixture(scope="module")
def market():
    return garch_market(1300, 30, 2, seed=1)


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(1, 3))
def test_mixings_agree_with_dense_matrices(seed, p, rank):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-4, 4, p)
    first, second = (
        Mixing(scale, 0.1 * rng.normal(size=(p, rank)), scale[:, None] * rng.normal(size=(p, rank)) / 4)
        for scale in (1 / units, rng.uniform(1, 2, p))
    )
    precision = Precision(csr_array(np.eye(p)), rng.normal(size=(p, 2)), np.array([1.0, 2.0]))
    dense = second @ (first @ np.eye(p))
    mixing = second.after(first)
    np.testing.assert_allclose(mixing.inverse() @ dense * units / units[:, None], np.eye(p), atol=1e-9)
    pulled, expected = mixing.pulled_back(precision).to_dense(), dense.T @ precision.to_dense() @ dense
    np.testing.assert_allclose(pulled * np.outer(units, units), expected * np.outer(units, units), atol=1e-9)


@pytest.mark.parametrize(("news", "persistence"), [(0.2, 0.8), (0.03, 0.99)])
def test_speeds_are_learnt(news, persistence):
    market = garch_market(1500, 30, 1, 0, news, persistence)
    truth, squares = market.variances[:, 1:], market.shocks[:, 1:] ** 2
    levels = EwmaMixture.learn(squares).levels(squares)[:-1]
    assert np.corrcoef(np.log(levels).ravel(), np.log(truth / truth.mean(axis=0)).ravel())[0, 1] > 0.85


def test_the_forecast_is_far_nearer_to_each_days_covariance_than_the_windows_average(market):
    forecaster, static = learnt(market.returns[:1000]), ipod_cli.ipod(market.returns[:1000]).precision
    losses = [
        [
            entropy_loss(each, market.covariance(day))
            for each in (forecaster.after(Observations(market.returns[:day]), Workers()).precision, static)
        ]
        for day in range(1000, 1300, 15)
    ]
    moving, still = np.mean(losses, axis=0)
    assert moving < 0.6 * still


@pytest.mark.parametrize("seed", range(4))
def test_rows_without_dynamics_lose_nothing(seed):
    simulated = ipod_cli.simulate("random", n=200, p=25, k=2, seed=seed)
    truth = simulated.truth.covariance().to_numpy()
    moving, still = (ipod_cli.ipod(simulated.data, forecast=forecast) for forecast in (True, False))
    assert entropy_loss(moving.precision, truth) < 1.03 * entropy_loss(still.precision, truth)
    assert moving.edges.iloc[:, :2].equals(still.edges.iloc[:, :2])


@pytest.mark.parametrize("estimate", [ipod_cli.ipod, ipod_cli.tilt])
def test_later_rows_change_nothing_before_until(market, estimate):
    dates = pd.bdate_range("2020-01-01", periods=500)
    prices = pd.DataFrame(100 * np.exp(market.returns[:500].cumsum(axis=0) / 100), dates).rename(columns=str)
    options = {"forecast": True, "transform": "return,winsorize", "last": 300, "top": 20}
    then = estimate(prices[:400], **options)
    prices.iloc[400:, 1:] *= np.random.default_rng(0).lognormal(size=(100, 29))
    prices.iloc[420:, 0] = np.nan
    rerun = estimate(prices, until=dates[399], **options)
    assert rerun.summary["last_row"] == then.summary["last_row"]
    np.testing.assert_array_equal(rerun.to_dense(), then.to_dense())


def test_units_and_order_do_not_matter(market):
    returns = pd.DataFrame(market.returns[:500]).rename(columns=str)
    units = pd.Series(10.0 ** np.linspace(-3, 3, 30), returns.columns)
    plain, changed = (
        ipod_cli.ipod(each, forecast=True).to_frame() for each in (returns, (returns * units).iloc[:, ::-1])
    )
    restored = changed.loc[plain.index, plain.columns] * np.outer(units, units)
    assert np.linalg.norm(restored - plain) < 1e-4 * np.linalg.norm(plain)


def test_stopped_columns_go_and_young_ones_have_their_beta(market):
    returns = pd.DataFrame(market.returns[:750].copy()).rename(columns=str)
    returns.iloc[700:, 0] = returns.iloc[:-20, 1] = np.nan
    returns.iloc[:-80, 2:8] = np.nan
    result = ipod_cli.ipod(returns, forecast=True)
    assert result.names == list(returns.columns[2:])
    found, true = result.covariance().to_numpy(), market.covariance(750)[2:, 2:]
    betas = [each[:6, 6:].mean() / each[6:, 6:].mean() for each in (found, true)]
    assert betas[0] == pytest.approx(betas[1], rel=0.2)
    assert np.isfinite(result.factors.to_numpy()).all()


def test_a_covariates_own_volatility_is_forecast():
    rng = np.random.default_rng(0)
    index = rng.standard_normal(600) * np.repeat([1, 3, 1, 1, 1, 3], 100)
    data = (
        pd.DataFrame(index[:, None] + rng.standard_normal((600, 10))).rename(columns=str).assign(index=index)
    )
    risks = [
        ipod_cli.ipod(data, covariates="index", forecast=True, until=until).risk(np.full(10, 0.1)).iloc[0, 0]
        for until in (500, 600)
    ]
    np.testing.assert_allclose(risks, np.sqrt([1.1, 9.1]), rtol=0.3)


def test_what_cannot_be_forecast_is_refused(market):
    with pytest.raises(ipod_cli.InputError, match="drop --plain or --forecast"):
        ipod_cli.ipod(market.returns, forecast=True, plain=True)
    with pytest.raises(ipod_cli.InputError, match="--forecast needs rows"):
        ipod_cli.ipod(np.eye(3), forecast=True, covariance=50)


@pytest.mark.parametrize(("n", "p"), [(6, 2), (8, 40), (12, 3), (400, 2)])
def test_the_smallest_inputs_give_a_definite_forecast(n, p):
    result = ipod_cli.ipod(garch_market(n, p, 1, 0).returns, forecast=True)
    assert np.linalg.eigvalsh(result.to_dense()).min() > 0 and result.min_variance_risk > 0

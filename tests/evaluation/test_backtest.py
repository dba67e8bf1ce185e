import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, power_divergence

import ipod_cli
from benchmarks.markets import garch_market
from ipod_cli.data.table.labelled import RowIndex
from ipod_cli.evaluation import backtest
from ipod_cli.evaluation.methods import DEFAULT, METHODS, Method
from ipod_cli.evaluation.rivals.dynamic import dcc_nl
from ipod_cli.results.backtest import Backtest

FORECASTS = ["ipod-forecast", "dcc-nl", "ewma"]


@pytest.fixture(scope="module")
def returns():
    return garch_market(1200, 12, 2, seed=0).returns


def test_forecasts_beat_the_windows_average_and_trade_more(returns):
    options = {"walk_forward": True, "window": 600, "folds": 2, "every": 20}
    table = ipod_cli.compare(returns, methods=[*FORECASTS, "ipod"], **options).table
    assert table.index[0] == "ipod-forecast"
    assert table.at["dcc-nl", "held_out_nll"] < table.at["ipod", "held_out_nll"]
    assert (table.loc[FORECASTS, "turnover"] > table.at["ipod", "turnover"]).all()
    assert 0.85 < table.at["ipod-forecast", "bias"] < 1.15


def test_bias_turnover_and_errors_are_those_of_a_backtest_by_hand():
    values = np.random.default_rng(0).standard_normal((4000, 3)) * [1, 2, 3]
    table = ipod_cli.compare(
        values, methods="diagonal,sample", walk_forward=True, window=1000, folds=3, every=100
    ).table
    weights, realised, predicted = [], [], []
    for start in range(1000, 4000, 100):
        past, first = values[start - 1000 : start], start // 1000 * 1000
        weights.append(1 / past.var(axis=0) / np.sum(1 / past.var(axis=0)))
        realised.append(
            (values[start : start + 100] - values[first - 1000 : first].mean(axis=0)) @ weights[-1]
        )
        predicted.append([np.sum(1 / past.var(axis=0)) ** -0.5])
    row = table.loc["diagonal"]
    assert row["bias"] == pytest.approx(np.sqrt(np.mean((np.array(realised) / predicted) ** 2)))
    assert row["turnover"] == pytest.approx(abs(np.diff(weights, axis=0)).sum() / 29)
    assert row["min_variance_risk_se"] == pytest.approx(row["min_variance_risk"] / np.sqrt(6000), rel=0.25)
    assert (
        table["risk_difference_se"].min()
        == 0
        < table["risk_difference_se"].max()
        < row["min_variance_risk_se"] / 5
    )


def test_no_forecast_sees_the_rows_that_it_is_scored_on(returns, monkeypatch):
    def matrices(values):
        seen, score_rows = [], backtest.score_rows
        with monkeypatch.context() as patch:
            patch.setattr(
                backtest,
                "score_rows",
                lambda omega, *rest: seen.append(omega.to_dense()) or score_rows(omega, *rest),
            )
            ipod_cli.compare(
                values, methods=FORECASTS, walk_forward=True, window=300, folds=2, every=25, jobs=1
            )
        return np.reshape(seen, (2, 2, len(FORECASTS), 12, 12))

    values = pd.DataFrame(returns[:400])
    before = matrices(values)
    values[325:] *= 3
    after = matrices(values)
    np.testing.assert_array_equal(after[0], before[0])
    values[324:325] *= 3
    assert not np.isclose(matrices(values)[0, 1], before[0, 1]).all(axis=(1, 2)).any()


def test_dcc_finds_the_dynamics_that_made_the_rows():
    rng, target = np.random.default_rng(0), 0.6 * np.eye(8) + 0.4
    state, rows = target, []
    for _ in range(4000):
        correlation = state / np.sqrt(np.outer(state.diagonal(), state.diagonal()))
        rows.append(np.linalg.cholesky(correlation) @ rng.standard_normal(8))
        state = 0.03 * target + 0.04 * np.outer(rows[-1], rows[-1]) + 0.93 * state
    estimate = dcc_nl(np.array(rows))(np.array(rows))
    assert estimate.tuning == {"news": 0.04, "persistence": 0.97}
    correlation = state / np.sqrt(np.outer(state.diagonal(), state.diagonal()))
    np.testing.assert_allclose(np.linalg.inv(estimate.precision.to_dense()), correlation, atol=0.1)


def test_forecasts_need_the_rows_in_order(returns):
    with pytest.raises(ipod_cli.InputError, match="give --walk-forward"):
        ipod_cli.compare(returns, methods="dcc-nl")


def test_every_method_gets_the_same_latest_rows_at_each_renewal(returns, monkeypatch):
    seen = {"static": [], "following": []}

    def spy(name):
        return lambda data, *rest: seen[name].append(data.values) or METHODS["diagonal"].fit(data, *rest)

    def follow(_, *rest):
        return lambda latest: spy("following")(latest, *rest)

    monkeypatch.setitem(METHODS, "static", Method(spy("static"), "", DEFAULT))
    monkeypatch.setitem(METHODS, "following", Method.forecasting(follow, "", DEFAULT))
    options = {"walk_forward": True, "window": 100, "folds": 2, "every": 10, "jobs": 1}
    ipod_cli.compare(returns[:160], methods=list(seen), **options)
    for windows in seen.values():
        np.testing.assert_allclose(windows[:-1], [returns[end - 100 : end] for end in range(100, 160, 10)])


@pytest.fixture(scope="module")
def prices(returns):
    dates = pd.bdate_range("2020-01-01", periods=len(returns), name="date")
    return pd.DataFrame(100 * np.cumprod(1 + returns / 100, axis=0), dates).add_prefix("s")


def test_a_backtest_has_each_nights_forecast_and_the_unclipped_outcome(prices):
    prices = prices[:460].copy()
    prices.iloc[430:, 0] /= 2
    prices.iloc[440:442, 1] = np.nan
    books = pd.DataFrame({"pair": {"s0": 1, "s1": -1}, "all": dict.fromkeys(prices, 0.1)}).fillna(0)
    options = {"transform": "return,winsorize", "walk_forward": True, "window": 399, "folds": 2}
    found = ipod_cli.compare(prices, weights=books, level=0.95, **options).forecasts
    assert set(found["method"]) == {"ipod-forecast"}
    outcomes = found.pivot(index="date", columns="portfolio", values="outcome")[books.columns]
    np.testing.assert_allclose(outcomes, (prices.ffill().pct_change() @ books)[400:], atol=1e-12)
    assert found["breach"].eq(-found["outcome"] > found["value_at_risk"]).all()
    night = ipod_cli.ipod(prices[:400], transform="return,winsorize", forecast=True).risk(books, level=0.95)
    first = found.groupby("portfolio", sort=False).first()
    figures = ["volatility", "value_at_risk", "expected_shortfall"]
    np.testing.assert_allclose(first[figures], night[figures], rtol=1e-6)


def test_a_backtest_follows_a_covariates_volatility():
    rng = np.random.default_rng(0)
    index = rng.standard_normal(800) * np.repeat([1, 3, 1, 3, 1, 1, 3, 3], 100)
    data = pd.DataFrame(index[:, None] + rng.standard_normal((800, 5))).add_prefix("s").assign(index=index)
    options = {"covariates": "index", "walk_forward": True, "window": 560, "folds": 2, "every": 10}
    risks = ipod_cli.compare(data, weights=np.full(5, 0.2), **options).forecasts["volatility"]
    np.testing.assert_allclose(risks[[30, 110]], np.sqrt([1.2, 9.2]), rtol=0.35)


def test_a_holding_that_a_period_lacks_has_no_forecast_there(prices):
    prices = prices[:500].copy()
    prices.iloc[:230, 0] = prices.iloc[260:, 1] = np.nan
    options = {"transform": "return", "walk_forward": True, "window": 99, "folds": 2, "every": 20}
    books = pd.DataFrame({"young": {"s0": 1}, "old": {"s2": 1}})
    rows = ipod_cli.compare(prices, weights=books, methods="ewma", **options).breaches["rows"]
    assert rows.to_dict() == {("ewma", "young"): 200, ("ewma", "old"): 400}


def test_the_tests_of_the_breaches_are_the_likelihood_ratios():
    breaches = np.isin(np.arange(500), [3, 4, 5, 90, 91, 200, 333, 334, 470])
    figures = np.column_stack([np.full((500, 3), [1, 2, 2.5]), np.where(breaches, -3, 0.5)])
    rows = RowIndex(positions=np.arange(500), in_input=500)
    found = Backtest(rows, ["book"], 0.99, {"m": figures[:, None]}).breaches_sheet().to_frame().iloc[0]
    coverage = power_divergence([491, 9], [495, 5], lambda_="log-likelihood")
    pairs = chi2_contingency(pd.crosstab(breaches[:-1], breaches[1:]), False, "log-likelihood")
    assert (found["breaches"], found["shortfall_ratio"]) == (9, pytest.approx(1.2))
    assert found["coverage_p_value"] == pytest.approx(coverage.pvalue)
    assert found["independence_p_value"] == pytest.approx(pairs.pvalue)


def test_weights_need_a_walk_and_a_level_needs_weights(returns):
    with pytest.raises(ipod_cli.InputError, match="give --walk-forward"):
        ipod_cli.compare(returns, weights=np.ones(12))
    with pytest.raises(ipod_cli.InputError, match="--level belongs to --weights"):
        ipod_cli.compare(returns, level=0.95)

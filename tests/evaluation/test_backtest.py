import numpy as np
import pandas as pd
import pytest

import ipod_cli
from benchmarks.markets import garch_market
from ipod_cli.evaluation import backtest
from ipod_cli.evaluation.rivals.dynamic import dcc_nl

FORECASTS = ["ipod-forecast", "dcc-nl", "ewma"]


@pytest.fixture(scope="module")
def returns():
    return garch_market(1200, 12, 2, seed=0).returns


def test_forecasts_beat_the_windows_average_and_trade_more(returns):
    options = {"walk_forward": True, "window": 600, "folds": 2, "every": 5}
    table = ipod_cli.compare(returns, methods=[*FORECASTS, "ipod"], **options).table
    assert table.index[0] == "ipod-forecast"
    assert table.at["dcc-nl", "held_out_nll"] < table.at["ipod", "held_out_nll"]
    assert (table.loc[FORECASTS, "turnover"] > 5 * table.at["ipod", "turnover"]).all()
    assert 0.85 < table.at["ipod-forecast", "bias"] < 1.15


def test_bias_turnover_and_errors_are_those_of_a_backtest_by_hand():
    values = np.random.default_rng(0).standard_normal((4000, 3)) * [1, 2, 3]
    table = ipod_cli.compare(
        values, methods="diagonal,sample", walk_forward=True, window=1000, folds=3, every=100
    ).table
    weights, realised, predicted = [], [], []
    for start in 1000, 2000, 3000:
        past = values[start - 1000 : start]
        weights.append(1 / past.var(axis=0) / np.sum(1 / past.var(axis=0)))
        realised.append((values[start : start + 1000] - past.mean(axis=0)) @ weights[-1])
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
        return np.reshape(seen, (2, len(FORECASTS), 2, 12, 12))

    values = pd.DataFrame(returns[:400])
    before = matrices(values)
    values[325:] *= 3
    after = matrices(values)
    np.testing.assert_array_equal(after[0], before[0])
    values[324:325] *= 3
    assert not np.isclose(matrices(values)[0, :, 1], before[0, :, 1]).all(axis=(1, 2)).any()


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

"""Closed markets, stale prices and the window."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ipod_cli

NIGHTLY = {"transform": "return,winsorize", "last": 300, "forecast": True}


def walk(n=400, correlation=0.5, seed=0, days="B"):
    rng = np.random.default_rng(seed)
    shocks = rng.multivariate_normal(np.zeros(6), correlation + (1 - correlation) * np.eye(6), n)
    dates = pd.date_range("2021-01-04", periods=n, freq=days, name="date")
    return pd.DataFrame(100 * np.exp(shocks.cumsum(axis=0) / 100), dates, list("abcdef"))


def warnings_of(result):
    return {note.kind for note in result.notes if note.warning}


@pytest.mark.parametrize("correlation", [0, 0.6, 0.97])
def test_a_return_that_spans_a_weekend_has_the_law_of_one_day(correlation, prepared):
    prices = walk(14_000, correlation, days="D")
    prices.loc[prices.index.dayofweek > 4, ["a", "b", "c"]] = np.nan
    result = prepared(prices, transform="log-return")
    mondays = 100 * result.values[pd.DatetimeIndex(result.rows.dates).dayofweek == 0]
    whitened = np.linalg.solve(np.linalg.cholesky(correlation + (1 - correlation) * np.eye(6)), mondays.T)
    np.testing.assert_allclose(np.cov(whitened), np.eye(6), atol=0.13)
    assert not warnings_of(result)


def test_a_move_while_a_market_was_closed_is_not_thrown_away(prepared):
    prices = walk(correlation=0)
    prices.iloc[300:, 0] *= np.exp(0.3)
    prices.iloc[297:300, 0] = np.nan
    assert prepared(prices, transform="log-return").values[299, 0] == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"last": 100}, {"covariates": "f"}, {"lags": 1}])
@pytest.mark.parametrize("weekends", [lambda prices: prices, pd.DataFrame.ffill])
def test_weekend_rows_change_nothing(weekends, options, prepared):
    prices = walk()
    clean, padded = (
        prepared(each, transform="return", **options) for each in (prices, weekends(prices.asfreq("D")))
    )
    np.testing.assert_array_equal(padded.values, clean.values)
    assert not warnings_of(padded)
    assert padded.rows.panel is None or padded.rows.panel.follows[1:].all()


def test_a_span_stays_within_its_subject(prepared):
    prices = walk(60).reset_index(drop=True).assign(id=np.repeat(["x", "y"], 30))
    prices.iloc[30, 0] = prices.iloc[40, 1] = np.nan
    values = prepared(prices, transform="diff", subject="id").values
    assert np.argwhere(np.isnan(values)).tolist() == [[29, 0], [38, 1]]


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize(
    ("days", "is_kept", "warned"),
    [(1, True, set()), (10, True, set()), (14, False, {"stopped_columns"}), (40, False, set())],
)
def test_a_name_stops_only_after_a_holiday_and_warns_only_at_first(days, is_kept, warned, is_dated, prepared):
    prices = walk()
    prices.iloc[-days:, 0] = np.nan
    result = prepared(prices if is_dated else prices.reset_index(drop=True), **NIGHTLY)
    assert ("a" in result.names, warnings_of(result)) == (is_kept, warned)


def test_two_missing_months_are_no_holiday(prepared):
    prices = walk(days="ME")
    prices.iloc[-2:, 0] = np.nan
    assert prepared(prices, transform="return").stopped == ("a",)


@given(st.integers(5, 105), st.sampled_from([np.nan, 0, -999, 1e9]))
def test_nothing_before_the_window_matters(end, value):
    prices, spoilt = walk(), walk()
    prices.iloc[end:, 0] = spoilt.iloc[end:, 0] = np.nan
    spoilt.iloc[end // 2 : min(end, 98), 1] = value
    clean, found = (
        ipod_cli.estimate_k(each, transform="return", last=300, strict=True) for each in (prices, spoilt)
    )
    np.testing.assert_array_equal(found.eigenvalues, clean.eigenvalues)


def test_a_stale_last_row_is_named_and_does_not_calm_the_forecast():
    prices = walk()
    before = ipod_cli.ipod(prices[:-1], **NIGHTLY)
    prices.iloc[-1] = prices.iloc[-2]
    with pytest.warns(ipod_cli.DataWarning, match=f"1 stale row.*{prices.index[-1]:%Y-%m-%d}"):
        np.testing.assert_array_equal(ipod_cli.ipod(prices, **NIGHTLY).to_dense(), before.to_dense())


def test_rates_that_mostly_rest_are_not_stale(prepared):
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(600, 6)) * (rng.random((600, 1)) < 0.2)
    assert len(prepared(pd.DataFrame(steps.cumsum(axis=0)).add_prefix("r"), transform="diff").values) == 599


def test_a_price_frozen_for_nine_days_is_a_gap_and_is_named(prepared, notes):
    prices = walk().round(2)
    prices.iloc[-9:, 0] = prices.iloc[-10, 0]
    result = prepared(prices, **NIGHTLY)
    assert np.isnan(result.values[-9:, 0]).all()
    assert (warnings_of(result), notes(result)["flat_runs"].items) == ({"flat_runs"}, ("a (9)",))


def test_winsorize_keeps_a_run_of_large_moves_and_clips_a_bad_price(prepared):
    returns = walk().pct_change()[1:]
    returns.iloc[300:320, 0] = np.resize([0.2, -0.2], 20)
    returns.iloc[[100, 101], 1] = -0.99, 99
    values = prepared(returns, transform="winsorize").values
    np.testing.assert_array_equal(values[303:320, 0], returns.iloc[303:320, 0])
    assert abs(values[100:102, 1]).max() < 0.15


def test_rows_of_zeros_are_stale_among_returns_but_not_among_amounts(prepared):
    returns = walk().pct_change()[1:]
    returns.iloc[::21] = 0
    assert [len(prepared(each, forecast=True).values) for each in (returns, abs(returns))] == [380, 399]

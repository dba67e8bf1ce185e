import numpy as np
import pandas as pd
import pytest

import ipod_cli

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")

N, P = 600, 200


@pytest.fixture(scope="module")
def market():
    """Returns with heavy tails of their own, a market and two sectors; and the two factors' loadings."""
    rng = np.random.default_rng(0)
    loadings = np.column_stack([rng.uniform(0.7, 1.3, P), np.resize([0.5, -0.5], P)]) / 100
    return rng.standard_normal((N + 1500, 2)) @ loadings.T + rng.standard_t(5, (N + 1500, P)) / 100, loadings


def priced(returns):
    dates = pd.bdate_range("2015-01-01", periods=len(returns), name="date")
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates).add_prefix("s")


@pytest.fixture(scope="module")
def night(market, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    ipod_cli.ipod(priced(market[0][:N]), transform="return,winsorize", forecast=True).save(folder)
    return ipod_cli.load(folder)


def test_ordinary_days_are_flagged_at_the_stated_rate(market, night):
    p_values = night.score(priced(market[0]), last=1500)["p_value"]
    assert (p_values < 0.01).mean() < 0.02 and 0.03 < (p_values < 0.05).mean() < 0.075


@pytest.mark.parametrize(("factor", "cause"), [(0, "market"), (1, "factor")])
def test_a_factors_move_is_named(factor, cause, market, night):
    returns, loadings = market[0][: N + 1].copy(), market[1]
    returns[-1] -= loadings @ np.linalg.lstsq(loadings, returns[-1])[0] + 4.5 * loadings[:, factor]
    found = night.score(priced(returns), last=1).iloc[0]
    assert (found["cause"], found["p_value"] < 0.01) == (cause, True)
    assert found["market_z"] == pytest.approx(-4.5 * (factor == 0), abs=0.7)


def test_an_absurd_price_is_named_before_it_is_clipped(market, night):
    prices = priced(market[0][: N + 1])
    prices.iloc[-1, 17] /= 100
    found = night.score(prices[-2:]).iloc[0]
    assert (found["cause"], found["most_unusual"]) == ("cell", "s17")
    assert found["p_value"] < 1e-3 and found["z"] < -50


@pytest.mark.parametrize("given", [2, 50])
@pytest.mark.parametrize("columns", [slice(None), slice(150)])
def test_a_stale_row_is_named(columns, given, market, night):
    prices = priced(market[0][: N + 1])
    prices.iloc[-1, columns] = prices.iloc[-2, columns]
    found = night.score(prices[-given:], last=1)
    assert found[["p_value", "cause"]].to_dict("index") == {
        f"{prices.index[-1]:%F}": {"p_value": 0, "cause": "stale"}
    }


def test_a_closed_day_has_no_score_and_the_next_has_one(market, night):
    prices = priced(market[0][: N + 3])
    prices.iloc[-2] = np.nan
    assert night.score(prices, last=3)["p_value"].isna().tolist() == [False, True, False]


def test_rows_of_the_fit_are_marked(market, night):
    assert night.score(priced(market[0][: N + 2]), last=4)["in_fit"].tolist() == [1, 1, 0, 0]
    rows = market[0][:, :10]
    assert ipod_cli.ipod(rows[:100]).score(rows[98:102])["in_fit"].tolist() == [1, 1, 0, 0]

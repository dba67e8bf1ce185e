"""Padded and frozen prices are gaps, and cash is constant."""

import numpy as np
import pandas as pd
import pytest

from ipod_cli.data.preparation.learning import learn
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


@pytest.fixture
def prices(noise):
    return (100 * np.exp(noise.cumsum() / 100)).round(2)


@pytest.fixture
def changes(prepared, read):
    """What the fit sees, with NaN at the gaps."""
    return lambda data, **options: prepared(data, **options).preparation.apply(read(data)).values


@pytest.mark.parametrize("transform", ["log-return", "log,diff", "diff", "log-return,winsorize"])
@pytest.mark.parametrize("rows", [np.r_[:60], np.r_[80:95], np.r_[40:70, 75:110], np.r_[170:200]])
def test_padding_gives_what_the_gaps_would(rows, transform, prices, changes):
    prices.iloc[rows, 0] = np.nan
    padded, expected = prices.ffill().bfill(), changes(prices, transform=transform)
    np.testing.assert_array_equal(changes(padded, transform=transform), expected)
    assert not np.isnan(changes(padded, transform=transform, keep_flat=True)).any()


def test_a_frozen_price_has_stopped(prices, prepared, notes):
    prices.iloc[170:, 1] = prices.iloc[169, 1]
    result = prepared(prices, transform="log-return")
    assert (result.stopped, notes(result)["flat_runs"].items) == (("b",), ("b (30)",))
    with pytest.raises(InputError, match="--keep-flat"):
        prepared(prices, transform="log-return", missing="error")


def test_padding_before_the_last_rows_needs_no_warning(prices, prepared):
    prices.iloc[:50, 1] = prices.iloc[50, 1]
    assert not any(note.warning for note in prepared(prices, transform="log-return", last=100).notes)


def test_the_returns_of_padded_prices_are_gaps_too(noise, changes):
    noise.iloc[:50, 0] = np.nan
    np.testing.assert_array_equal(changes(noise.fillna(0)), noise)


def test_series_that_are_truly_flat_stay(prices, noise, changes):
    rng = np.random.default_rng(0)
    calm = prices.assign(
        rate=2 + 0.25 * rng.choice([-1, 1], 20).cumsum().repeat(10).clip(-7),
        illiquid=prices["a"].where(rng.random(200) < 0.2).ffill().bfill(),
    )
    for transform in ("log-return", "diff"):
        assert not np.isnan(changes(calm, transform=transform)).any()
    quiet = np.arange(200) >= 40
    assert not np.isnan(
        changes(noise.assign(rain=quiet * noise["a"] ** 2, vote=quiet * np.sign(noise["b"])))
    ).any()


def test_later_rows_do_not_decide_what_was_flat(prices, read):
    frozen = prices.copy()
    prices.iloc[95:100, 0] = frozen.iloc[95:130, 0] = prices.iloc[94, 0]
    first, second = (
        learn(read(data), None, InputOptions(transform="log-return"), Workers(), np.arange(100))
        for data in (prices, frozen)
    )
    np.testing.assert_array_equal(first.values, second.values)


@pytest.mark.parametrize(
    "spell",
    [
        lambda cash: cash,
        lambda cash: cash.round(2),
        lambda cash: cash.round(6),
        lambda cash: cash.astype(np.float32),
        lambda cash: cash.map("{:.6g}".format).astype(float),
        lambda cash: cash.mask(cash.index % 9 == 0),
    ],
)
def test_cash_is_constant_however_it_was_rounded(spell, prices, prepared, notes):
    cash = spell(99 * pd.Series(np.full(200, 1.000137)).cumprod())
    result = prepared(prices.assign(cash=cash), transform="log-return")
    assert (result.names, notes(result)["constant_columns"].items) == (list("abcdef"), ("cash",))


def test_the_returns_of_cash_are_constant_too(noise, prepared):
    cash = np.diff(np.log(100 * 1.00001 ** np.arange(201)))
    assert prepared(noise.assign(cash=cash, tiny=1e-20 * noise["a"] ** 3)).names == [*"abcdef", "tiny"]


def test_small_true_moves_are_not_rounding(prices, noise, prepared):
    bills = 100 * np.exp((1e-4 + 1e-6 * noise["a"] ** 2).cumsum()).round(8)
    ticks = 50 + np.sign(noise["b"] + 1).cumsum()
    result = prepared(prices.assign(bills=bills, ticks=ticks), transform="log-return")
    assert result.names[6:] == ["bills", "ticks"]

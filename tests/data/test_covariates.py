import tracemalloc

import numpy as np
import pandas as pd
import pytest

from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.table.reshaping import split_groups
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions

DAYS = pd.bdate_range("2023-01-02", periods=200).rename("date")
BATCH = pd.Series(list("xyzz") * 50, name="batch")


def residuals(values, *covariates):
    design = np.column_stack([np.ones(len(values)), *covariates])
    return np.array(values - design @ np.linalg.lstsq(design, values)[0] + values.mean())


def test_numeric_and_text_columns_are_regressed_out(noise, prepared):
    result = prepared(noise.assign(batch=BATCH).to_csv(index=False), covariates="f,batch")
    expected = residuals(noise[list("abcde")], noise["f"], BATCH == "x", BATCH == "y")
    np.testing.assert_allclose(result.observations.values, expected)
    assert (result.names, result.observations.design.rank) == (list("abcde"), 4)
    assert not any(note.warning for note in result.notes)


def test_an_index_price_becomes_a_return_with_the_rest(noise, prepared):
    result = prepared(np.exp(noise.cumsum() / 100), covariates="f", transform="log-return")
    np.testing.assert_allclose(
        result.observations.values, residuals(noise[1:][list("abcde")] / 100, noise["f"][1:])
    )


def test_a_file_is_joined_on_dates_in_any_format(noise, prepared, write, notes):
    market = noise[["f"]].set_axis(DAYS.strftime("%Y%m%d"))[2:]
    data = noise[list("abcde")]
    result = prepared(data.set_axis(DAYS)[::-1].to_csv(), covariates=write(market.to_csv(), "market.csv"))
    np.testing.assert_allclose(result.observations.values, residuals(data[2:], market))
    assert len(notes(result)["rows_without_covariates"].items) == 2


def test_a_file_is_joined_on_names(noise, prepared, write):
    samples = [f"s{row}" for row in range(200)]
    file = write(BATCH.set_axis(samples).sort_values().to_csv(), "batches.csv")
    result = prepared(noise.set_axis(samples), covariates=file)
    np.testing.assert_allclose(result.observations.values, residuals(noise, BATCH == "x", BATCH == "y"))


def test_a_file_without_labels_follows_the_input_s_own_order(noise, prepared, write, notes):
    file = write(BATCH[::-1].to_csv(index=False), "batches.csv")
    result = prepared(noise.set_axis(DAYS)[::-1].to_csv(), covariates=file, last=100)
    np.testing.assert_allclose(
        result.observations.values, residuals(noise[100:], BATCH[100:] == "x", BATCH[100:] == "y")
    )
    assert "by position" in notes(result)["covariates_by_position"].message


def test_each_group_finds_its_rows_of_a_file(noise, read, write):
    options = InputOptions(covariates=write(noise[["f"]].to_csv(index=False), "f.csv"))
    group = split_groups(read(noise[list("abc")].assign(batch=BATCH)), "batch")["y"]
    expected = residuals(noise[list("abc")][1::4], noise["f"][1::4])
    np.testing.assert_allclose(prepare(group, options).observations.values, expected)


def test_a_column_that_the_covariates_determine_is_left_out(noise, prepared, notes):
    assert notes(prepared(noise.assign(g=2 * noise["f"]), covariates="f"))["explained_columns"].items == (
        "g",
    )


def test_covariates_that_cannot_be_used_are_refused(noise, prepared, write):
    with pytest.raises(InputError, match="150 rows against 200"):
        prepared(noise, covariates=write(BATCH[:150].to_csv(index=False), "short.csv"))
    with pytest.raises(InputError, match=r"'absent\.csv' matches no column"):
        prepared(noise, covariates="absent.csv")
    with pytest.raises(InputError, match="200 levels"):
        prepared(noise.assign(name=[f"s{row}" for row in range(200)]), covariates="name")


def test_each_column_is_regressed_on_its_own_cells(noise, prepared):
    site = pd.Series(list("uv")).repeat(100).to_numpy()
    data = noise[list("abc")].add(9 * noise["f"] + 20 * (BATCH == "x"), axis=0)
    data = data.mask(np.random.default_rng(0).random(data.shape) < [0, 0.2, 0.1])
    data.loc[BATCH == "y", "c"] = np.nan
    given = data.assign(f=noise["f"], batch=BATCH, site=site)
    result = prepared(given, covariates="f,site,batch")
    design = np.c_[noise["f"], BATCH == "x", BATCH == "y", site == "u"]
    for values, (_, column) in zip(result.values.T, data.items(), strict=True):
        seen = column.notna()
        np.testing.assert_allclose(values[seen], residuals(column[seen], design[seen]))


def test_pairs_are_allowed_with_a_few_rows_unpaired(noise, prepared):
    subjects = np.r_[np.arange(194) // 2, 100 + np.arange(6)]
    result = prepared(noise.assign(subject=[f"s{code}" for code in subjects]), covariates="subject")
    np.testing.assert_allclose(
        result.values, noise - noise.groupby(subjects).transform("mean") + noise.mean()
    )
    assert result.observations.design.rank == 103


def test_many_levels_make_no_dense_design(prepared):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 4))).assign(level=[f"g{i % 2000}" for i in range(20_000)])
    prepared(data[:4000], covariates="level")
    tracemalloc.start()
    try:
        result = prepared(data, covariates="level")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.observations.design.rank == 2000
    assert peak < 20_000 * 2000 / 4  # Even a mask of that shape would take four times as much.


@pytest.mark.parametrize(
    "codes",
    [
        np.arange(200) % 6 + 1,
        np.arange(200) ** 2 % 7 * 100,
        np.arange(200) // 2 + 101,
        np.r_[1:71, 1:71, 1:61],
    ],
)
@pytest.mark.parametrize("transform", ["none", "diff"])
def test_numbered_batches_and_subjects_are_categories(codes, transform, noise, prepared, notes):
    options = {"covariates": "batch", "transform": transform}
    result = prepared(noise.assign(batch=codes), **options)
    named = prepared(noise.assign(batch=[f"b{code}" for code in codes]), **options)
    np.testing.assert_allclose(result.values, named.values)
    assert notes(result)["categorical_covariates"].items == ("batch",)


def test_an_age_gets_a_slope_and_either_reading_can_be_asked_for(noise, prepared, notes):
    data = noise.assign(age=np.sort(np.random.default_rng(0).integers(18, 70, 200)), dose=np.arange(200) % 4)
    assert notes(prepared(data, covariates="age,dose"))["numeric_covariates"].items == ("age",)
    slopes = prepared(data, covariates="age,dose", numeric="dose")
    np.testing.assert_allclose(slopes.values, residuals(noise, data["age"], data["dose"]))
    levels = prepared(data, covariates="age", categorical="age")
    assert levels.observations.design.rank == data["age"].nunique()
    with pytest.raises(InputError, match="--numeric batch names a covariate that is text"):
        prepared(noise.assign(batch=BATCH), covariates="batch", numeric="batch")


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("order", [1, -1])
def test_unlabelled_returns_meet_their_own_day_in_either_order(first, order, noise, prepared, write):
    prices = np.exp(noise[list("abc")].cumsum() / 100).set_axis(DAYS)[::order]
    file = write(noise[["f"]][first:][::order].to_csv(index=False), "market.csv")
    result = prepared(prices.to_csv(), covariates=file, transform="log-return")
    np.testing.assert_allclose(result.values, residuals(noise[list("abc")][1:] / 100, noise["f"][1:]))


def test_a_join_that_may_be_wrong_stops(noise, prepared, write):
    prices, market = np.exp(noise.cumsum() / 100)[::-1], noise[["f"]].set_axis(DAYS)[::-1]
    with pytest.raises(InputError, match="not in time order"):
        prepared(
            prices.to_csv(index=False), covariates=write(market.to_csv(), "f.csv"), transform="log-return"
        )
    file = write(BATCH.set_axis([f"S{row}" for row in range(200)]).to_csv(), "batches.csv")
    with pytest.raises(InputError, match=r"shares no row labels with the data \(S0 against s0\)"):
        prepared(noise.set_axis([f"s{row}" for row in range(200)]), covariates=file)


@pytest.mark.parametrize("transform", [(), "log-return"])
def test_prices_as_covariates_stop(transform, noise, prepared, write):
    prices = 100 * np.exp(noise.cumsum() / 100)
    side = noise[["d", "e"]].assign(level=prices["f"])
    options = {"covariates": write(side.to_csv(index=False), "market.csv"), "transform": transform}
    data = (prices if transform else noise)[list("abc")]
    with pytest.raises(InputError, match=r"price levels.*--numeric level"):
        prepared(data, **options)
    assert prepared(data, numeric="level", **options).observations.design.rank == 4


def test_a_trend_or_a_smooth_signal_is_no_price(noise, prepared):
    drift = 1e4 + noise["f"].rolling(10, min_periods=1).mean().cumsum()
    data = noise.assign(time=np.arange(200) + 1, drift=drift)
    assert prepared(data, covariates="time,drift").observations.design.rank == 3

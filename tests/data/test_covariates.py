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
    assert (result.names, result.observations.covariates) == (list("abcde"), 3)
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
    assert result.observations.covariates == 1999
    assert peak < 20_000 * 2000 / 4  # Even a mask of that shape would take four times as much.

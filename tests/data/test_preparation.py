"""Selection, gaps and the warnings about values."""

import numpy as np
import pandas as pd
import pytest

from ipod_cli.data.preparation.learning import prepare
from ipod_cli.errors import InputError
from ipod_cli.options.data import InputOptions
from ipod_cli.runtime.workers import Workers


def test_ordinary_data_passes_unchanged_and_without_a_note(noise, prepared):
    result = prepared(noise * [1e-8, 1, 1e8, 1, 1, 1] + [0, 1e9, 0, 0, 0, 0])
    assert result.notes == ()
    np.testing.assert_array_equal(result.observations.values[:, 3:], noise[["d", "e", "f"]])


def test_columns_and_exclude_take_names_and_patterns(noise, prepared):
    noise.columns = ["A Close", "B Close", "C Close", "x[1]", "x,y", "z"]
    assert prepared(noise, columns="*Close,z", exclude="B*").names == ["A Close", "C Close", "z"]
    assert prepared(noise, columns=["x[1]", "x,y"]).names == ["x[1]", "x,y"]
    with pytest.raises(InputError, match="--exclude 'A close' matches no column: did you mean 'A Close'"):
        prepared(noise, exclude="A close")


def test_unusable_columns_are_left_out_and_named(noise, prepared, notes):
    noise = noise.assign(
        word="w", flat=3.0, empty=np.nan, rare=np.arange(200) < 9, late=noise["a"][101:] ** 2
    )
    result = prepared(noise.rename_axis("id"))
    assert result.names == list("abcdef")
    assert {kind: note.items for kind, note in notes(result).items() if note.warning} == {
        "text_columns": ("word",),
        "constant_columns": ("flat",),
        "empty_columns": ("empty",),
        "rare_columns": ("rare",),
        "mostly_empty_columns": ("late",),
    }


@pytest.mark.parametrize(
    ("rows", "asked", "least"), [(200, None, 10), (20, None, 4), (200, 0.1, 20), (200, 30, 30)]
)
def test_prevalence(rows, asked, least, noise, prepared):
    counts = noise[:rows].assign(
        enough=7.0 * (np.arange(rows) < least), short=7.0 * (np.arange(rows) < least - 1)
    )
    assert prepared(counts, min_prevalence=asked).names[6:] == ["enough"]


def test_last_counts_rows_after_the_transforms(noise, prepared, notes):
    levels = noise.cumsum().assign(halted=noise["a"].where(noise.index < 100, 1.0))
    result = prepared(levels, transform="diff", last=50, keep_flat=True)
    np.testing.assert_allclose(result.observations.values, noise[-50:])
    assert result.row_labels[0].as_py() == 151
    assert notes(result)["constant_columns"].items == ("halted",)


def test_top_ranks_variances_before_unit_norms(prepared):
    counts = np.random.default_rng(0).poisson([50, 2, 100, 3, 200], (300, 5))
    assert prepared(counts, top=2).names == ["V3", "V5"]
    assert prepared(counts, top=2, transform="log-entropy").names == ["V2", "V4"]


def test_gaps_are_named_and_left_to_the_estimator(noise, prepared, notes):
    noise.iloc[[3, 50], 1] = noise.iloc[7] = np.nan
    result = prepared(noise)
    np.testing.assert_array_equal(result.observations.values, noise.drop(7))
    assert (notes(result)["filled_gaps"].items, notes(result)["empty_rows"].items) == (("b (2)",), ("row 8",))


def test_the_alternatives_to_filling(noise, prepared):
    noise.iloc[3, 1] = np.nan
    assert prepared(noise, missing="drop-rows").observations.values.shape == (199, 6)
    assert prepared(noise, missing="drop-columns").names == list("acdef")
    with pytest.raises(InputError, match="row 4, column b is empty"):
        prepared(noise, missing="error")


def test_only_a_column_that_stops_early_gets_that_warning(noise, prepared, notes):
    noise = noise.mask(np.random.default_rng(0).random(noise.shape) < 0.1)
    noise.iloc[:60, 0], noise.iloc[179, 2], noise.iloc[180:, 2] = np.nan, 0, np.nan
    assert notes(prepared(noise))["stopped_columns"].items == ("c at row 180",)
    assert prepared(noise).stopped == ("c",)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_an_infinite_value_is_named(value, noise, prepared):
    noise.iloc[9, 2] = value
    with pytest.raises(InputError, match=r"input.csv: row 10, column c is .*too large"):
        prepared(noise.to_csv(index=False))


def test_too_little_data_says_why(noise, prepared):
    with pytest.raises(InputError, match="no numeric column"):
        prepared("name,kind\nx,y\nz,w\n")
    with pytest.raises(InputError, match="4 rows found"):
        prepared(noise[:4])
    with pytest.raises(InputError, match=r"1 usable variable found.*constant value: b"):
        prepared(noise[["a"]].assign(b=1))


@pytest.mark.parametrize("rows", [60, 200])
def test_price_levels_stop(rows, noise, prepared):
    prices = 50 * np.exp(0.01 * noise[:rows].cumsum())
    with pytest.raises(InputError, match="--transform log-return"):
        prepared(prices)
    np.testing.assert_array_equal(prepared(prices, transform="none").observations.values, prices)
    with pytest.raises(InputError, match="--transform log,none"):
        prepared(prices, transform="log")
    np.testing.assert_allclose(prepared(prices, transform="log,none").values, np.log(prices))


def test_smooth_signals_do_not_stop(noise, prepared):
    assert prepared(np.array(noise.ewm(alpha=0.2).mean()[20:] + 100)).notes == ()


def test_skewed_positive_values_warn_until_transformed(noise, prepared, notes):
    assert "clr or rank" in notes(prepared(np.exp(noise)))["skewed"].message
    assert prepared(np.exp(noise), transform="log").notes == ()


def test_huge_values_are_named_until_their_pull_is_removed(noise, prepared, notes):
    noise.iloc[20, 1], noise.iloc[30, 4] = 30, -60
    worst = notes(prepared(noise))["huge_values"].items
    assert [item.split(" (")[0] for item in worst] == ["e in row 31", "b in row 21"]
    for transform in ("winsorize", "rank"):
        assert not any(note.warning for note in prepared(noise, transform=transform).notes)


@pytest.mark.parametrize(("n", "p"), [(6, 10), (8, 50), (12, 1000)])
def test_few_clean_rows_have_no_huge_values_but_a_wrong_one_shows(n, p, prepared, notes):
    samples = np.random.default_rng(0).normal(size=(20, n, p))
    assert sum("huge_values" in notes(prepared(values)) for values in samples) <= 1
    samples[0, 3, 1] = 1234.5
    assert notes(prepared(samples[0]))["huge_values"].items[0].startswith("V2 in row 4")


def test_the_limits_of_scale(noise, prepared):
    assert prepared(noise * [1e69, 1e-69, 1, 1, 1, 1]).names == list("abcdef")
    for scale, problem in (1e71, "too large"), (1e-71, "too small"):
        with pytest.raises(InputError, match=problem):
            prepared(noise * [scale, 1, 1, 1, 1, 1])


def test_duplicates_and_sums_are_named_and_kept(noise, prepared, notes):
    result = prepared(noise.assign(twin=5 - 2 * noise["b"], total=(noise["a"] + noise["c"]).round(5)))
    assert len(result.names) == 8
    assert notes(result)["duplicate_columns"].items == ("b = twin",)
    assert notes(result)["dependent_columns"].items == ("(a, c, total)",)


def test_duplicates_are_found_among_many_more_variables_than_rows(prepared, notes):
    values = np.random.default_rng(0).normal(size=(40, 20_000))
    values[:, 19_000] = values[:, 5]
    assert notes(prepared(values))["duplicate_columns"].items == ("V6 = V19001",)


def test_threads_and_memory_order_change_nothing(read):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((5000, 120)) < 0.001, np.nan, rng.standard_t(3, (5000, 120)))
    options = InputOptions(transform="winsorize")
    alone = prepare(read(values), options)
    with Workers(3) as workers:
        together = prepare(read(np.asfortranarray(values)), options, workers)
    np.testing.assert_allclose(together.observations.values, alone.observations.values, atol=1e-9)
    assert together.notes == alone.notes


@pytest.mark.parametrize(
    "options",
    [{"transform": "sqrt"}, {"missing": "mean"}, {"long": "a,b"}, {"table": 0}, {"top": 1},
     {"delimiter": "ab"}, {"encoding": "klingon"}, {"min_prevalence": -1},
     {"covariance": 50, "transform": "log"}],
)  # fmt: skip
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"--{list(options)[-1].replace('_', '-')}"):
        InputOptions(**options)


class TestCovarianceInput:
    @pytest.mark.parametrize(
        "spell",
        [
            lambda c: c.to_csv(),
            lambda c: c.to_csv(index=False),
            lambda c: c.where(np.tri(6, dtype=bool)).to_csv(),
            lambda c: c,
        ],
    )
    def test_it_stops_until_given_a_sample_size(self, spell, noise, prepared):
        with pytest.raises(InputError, match="--covariance N"):
            prepared(spell(noise.cov()))
        result = prepared(spell(noise.cov()), covariance=200)
        np.testing.assert_allclose(result.observations.values, noise.cov())
        assert (result.observations.n, result.names, result.row_labels) == (200, list("abcdef"), None)

    def test_square_data_is_data(self, noise, prepared):
        assert prepared(noise[:6] + 1e9).observations.n == 6

    def test_selection_cuts_rows_and_columns(self, noise, prepared):
        covariance = (noise * [1, 5, 0, 4, 9, 1]).cov()
        result = prepared(covariance[::-1], covariance=200, exclude="e", top=2)
        np.testing.assert_allclose(result.observations.values, covariance.loc[["b", "d"], ["b", "d"]])

    def test_rounding_is_repaired_and_nonsense_refused(self, noise, prepared, notes):
        result = prepared(noise[:3].corr().round(2), covariance=3)
        assert np.linalg.eigvalsh(result.observations.values)[0] > -1e-12
        assert "indefinite_input" in notes(result)
        with pytest.raises(InputError, match=r"not a covariance matrix.*pairwise-complete.*raw data"):
            prepared(pd.DataFrame([[1, 2], [2, 1]]), covariance=50)
        with pytest.raises(InputError, match="square"):
            prepared(noise, covariance=50)

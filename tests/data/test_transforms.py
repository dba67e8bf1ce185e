import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ipod_cli.data.preparation.transforms import learn_transforms
from ipod_cli.errors import InputError
from ipod_cli.runtime.workers import Workers

COUNTS = np.random.default_rng(0).poisson(30, (40, 25)).astype(float)


@pytest.fixture
def transformed(read):
    return lambda values, *names: learn_transforms(read(values), names, None, Workers())[0].values


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["none"], COUNTS),
        (["log"], np.log(COUNTS)),
        (["log1p", "diff"], np.diff(np.log1p(COUNTS), axis=0)),
        (["log-return"], np.log(COUNTS[1:] / COUNTS[:-1])),
        (["log-entropy"], np.log1p(COUNTS) / np.linalg.norm(np.log1p(COUNTS), axis=0)),
        (["clr"], np.log((COUNTS + 0.5) / stats.gmean(COUNTS + 0.5, axis=1, keepdims=True))),
    ],
)
def test_formulas(names, expected, transformed):
    np.testing.assert_allclose(transformed(COUNTS, *names), expected, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["log", "log1p", "diff", "log-return", "winsorize", "rank", "log-entropy", "clr"]
)
def test_a_gap_stays_one_and_makes_no_other(name, transformed):
    values = COUNTS.copy()
    values[10, 3] = np.nan
    gaps = np.argwhere(np.isnan(transformed(values, name))).tolist()
    assert gaps == ([[9, 3]] if name in ("diff", "log-return") else [[10, 3]])


def test_winsorize_clips_at_six_robust_deviations(noise, transformed):
    noise.iloc[0] = 1000, 0, 0, 0, 0, 0
    expected = np.array(noise)
    expected[0, 0] = noise["a"].median() + 6 * stats.median_abs_deviation(noise["a"], scale="normal")
    np.testing.assert_allclose(transformed(noise, "winsorize"), expected, rtol=1e-5)


def test_winsorize_leaves_a_mostly_zero_column_its_values(transformed):
    sparse = COUNTS * (np.arange(40) < 12)[:, None]
    np.testing.assert_array_equal(transformed(sparse, "winsorize"), sparse)


def test_rank_gives_normal_scores_with_the_winsorized_spread(transformed):
    values = COUNTS * np.geomspace(1e-3, 1e3, 25)
    values[0] *= 100
    scores = transformed(values, "rank")
    np.testing.assert_allclose(scores.std(axis=0), transformed(values, "winsorize").std(axis=0))
    expected = stats.norm.ppf(stats.rankdata(values, axis=0) / 41)
    np.testing.assert_allclose(stats.zscore(scores), stats.zscore(expected), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "value", "hint"), [("log", 0, "log1p"), ("log-return", 0, "--na-value"), ("clr", -1, "counts")]
)
def test_a_value_out_of_range_is_named(name, value, hint, transformed):
    values = COUNTS.copy()
    values[4, 1] = value
    with pytest.raises(InputError, match=f"row 5, column V2 is {value}.*{hint}"):
        transformed(values, name)


def test_clr_warns_when_there_are_few_parts(prepared, notes):
    assert "few_parts" in notes(prepared(COUNTS[:, :10], transform="clr"))
    assert prepared(COUNTS, transform="clr").notes == ()


@pytest.mark.parametrize("total", [1, 100, 1e6])
def test_proportions_with_zeros_give_the_clr_of_their_counts(total, transformed):
    counts = COUNTS.copy()
    counts[:, :2] = 0, 1
    proportions = total * counts / counts.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(transformed(proportions, "clr"), transformed(counts, "clr"), atol=1e-12)


def test_proportions_without_zeros_need_no_pseudocount(transformed):
    expected = np.log(COUNTS / stats.gmean(COUNTS, axis=1, keepdims=True))
    np.testing.assert_allclose(transformed(COUNTS / COUNTS.sum(axis=1)[:, None], "clr"), expected, atol=1e-12)


def test_estimated_counts_keep_their_pseudocount(transformed):
    counts = COUNTS.copy()
    counts[:, :2] = 0, 1e-6
    np.testing.assert_allclose(transformed(counts, "clr"), transformed(counts.round(), "clr"), atol=1e-5)


@pytest.mark.parametrize("name", ["winsorize", "rank"])
@pytest.mark.parametrize("p", [2, 6])
def test_a_crash_keeps_its_volatility(name, p, noise, transformed):
    noise.iloc[100:105] += np.c_[[-12, 10, -14, 9, -11]]
    returns = np.array(noise)[:, :p]
    np.testing.assert_allclose(transformed(returns, name).std(axis=0), returns.std(axis=0))


def test_a_row_in_the_wrong_units_is_no_crash(noise, transformed):
    noise.iloc[100] += 300
    assert transformed(noise, "winsorize").max() < 8


@pytest.mark.parametrize(
    ("transform", "kind"), [("log-return", "huge_values"), ("log-return,winsorize", "splits")]
)
def test_a_split_is_called_one(transform, kind, noise, prepared, notes):
    prices = 100 * np.exp(noise.cumsum() / 100)
    prices.iloc[50:, :3] *= [1 / 2, 10, 0.4]
    items = notes(prepared(prices, transform=transform))[kind].items
    assert {item[0]: item.split("like a ")[1].rstrip(")") for item in items if "split" in item} == {
        "a": "2-for-1 split",
        "b": "1-for-10 split",
    }


def test_the_spring_of_2020_keeps_its_volatility(real_data, prepared):
    prices = pd.read_csv(real_data / "us_prices_1990_2022.csv.gz", index_col=0)[:"2020-04-30"]
    raw, tamed = (
        prepared(prices, transform=transform, last=252).values.mean(axis=1).std()
        for transform in ("log-return", "log-return,winsorize")
    )
    assert tamed == pytest.approx(raw, rel=0.01)

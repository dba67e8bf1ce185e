import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import ipod_cli
from ipod_cli import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


@pytest.fixture(scope="module")
def data():
    return ipod_cli.simulate("chain", n=320, p=12, k=1, seed=2).data


@pytest.fixture(scope="module")
def fitted(data):
    return ipod_cli.ipod(data[:300])


def test_scores_are_those_of_the_normal_marginals(data, fitted):
    new = data[300:].mask(np.random.default_rng(0).random((20, 12)) < 0.2)
    scores, covariance = fitted.score(new.iloc[:, ::-1].assign(other=1.0)), fitted.covariance()
    for (_, row), found in zip((new - fitted.mean).iterrows(), scores.itertuples(), strict=True):
        row = row.dropna()
        marginal = covariance.loc[row.index, row.index]
        precision = np.linalg.inv(marginal)
        z = pd.Series(precision @ row / np.sqrt(precision.diagonal()), row.index)
        assert found.log_likelihood == pytest.approx(multivariate_normal(cov=marginal).logpdf(row))
        assert found.mahalanobis == pytest.approx(row @ precision @ row)
        assert (found.most_unusual, found.z) == (abs(z).idxmax(), pytest.approx(z[abs(z).idxmax()]))


@pytest.mark.parametrize(
    ("n", "p", "rows", "gaps"),
    [
        (300, 40, {}, 0),
        (100, 150, {}, 0),
        (120, 600, {}, 0),
        (300, 40, {"tail_df": 4}, 0),
        (300, 40, {}, 0.2),
        (1500, 10, {}, 0.1),
    ],
)
def test_one_ordinary_row_in_twenty_is_flagged(n, p, rows, gaps):
    shares = []
    for seed in range(3):
        drawn = ipod_cli.simulate("random", n=n + 700, p=p, k=2, seed=seed, **rows).data
        drawn = drawn.mask(np.random.default_rng(seed).random(drawn.shape) < gaps)
        shares.append((ipod_cli.ipod(drawn[:n]).score(drawn[n:])["p_value"] < 0.05).mean())
    assert 0.03 < np.mean(shares) < 0.08


def test_holidays_in_the_window_do_not_blunt_the_p_values():
    drawn = ipod_cli.simulate("chain", n=1500, p=100, k=2, seed=1).data
    drawn.iloc[:500:28] = 0
    assert 0.03 < (ipod_cli.ipod(drawn[:500]).score(drawn[500:])["p_value"] < 0.05).mean() < 0.08


def test_a_broken_cell_is_named(data, fitted):
    row = data.iloc[310].copy()
    row["x05"] += 8
    (found,) = fitted.score(row).itertuples()
    assert found.most_unusual == "x05" and found.z > 6 and found.p_value < 1e-3
    np.testing.assert_allclose(fitted.score(row.to_numpy())["mahalanobis"], found.mahalanobis)


def test_absent_columns_are_gaps_and_an_empty_row_has_no_score(data, fitted):
    new = data[300:303].copy()
    new.iloc[1] = np.nan
    with pytest.warns(DataWarning, match="1 variable without a numeric column: x03"):
        scores = fitted.score(new.drop(columns="x03"))
    pd.testing.assert_frame_equal(scores, fitted.score(new.assign(x03=np.nan)))
    assert scores["p_value"].isna().tolist() == [False, True, False]
    with pytest.raises(InputError, match="none of the result's variables"):
        fitted.score(new.rename(columns="y{}".format))


@pytest.mark.parametrize("transform", ["log-return,winsorize", "return", "log,rank", "clr"])
def test_the_stored_preparation_gives_the_fits_own_rows_again(data, transform, tmp_path):
    prices = np.exp((data.cumsum() if "return" in transform else data) / 100 + 5).assign(
        batch=["a", "b"] * 160
    )
    ipod_cli.ipod(prices, transform=transform, covariates="batch,x12", numeric="x12", top=8).save(tmp_path)
    result = ipod_cli.load(tmp_path)
    scores = result.score(prices)
    assert len(scores) == result.summary["n"]
    assert scores["mahalanobis"].mean() == pytest.approx(8 - (transform == "clr"), rel=0.15)
    np.testing.assert_allclose(result.score(prices[-2:], last=1)["mahalanobis"], scores["mahalanobis"][-1:])
    with pytest.raises(InputError, match="regressed out batch"):
        result.score(prices.drop(columns="batch"))


def test_a_third_sample_of_a_known_subject_is_ordinary():
    rng = np.random.default_rng(0)
    subjects = rng.normal(0, 3, (200, 15))
    visits = [pd.DataFrame(subjects + rng.standard_normal((200, 15))).rename(columns=str) for _ in range(3)]
    *known, third = (each.assign(subject=[f"s{row}" for row in range(200)]) for each in visits)
    result = ipod_cli.ipod(pd.concat(known, ignore_index=True), covariates="subject")
    assert 0.01 < (result.score(third)["p_value"] < 0.05).mean() < 0.1
    with pytest.warns(DataWarning, match="new level"):
        result.score(third[:1].assign(subject="stranger"))


def test_one_price_is_not_enough_for_a_return(data):
    prices = np.exp(data.cumsum() / 100)
    with pytest.raises(InputError, match="give the 1 row before too"):
        ipod_cli.ipod(prices, transform="return").score(prices[-1:])


def test_a_file_is_read_as_the_fits_was(data, tmp_path):
    genes = data.set_axis([f"s{row}" for row in range(320)]).T.rename_axis("gene")
    genes.iloc[:, :300].to_csv(tmp_path / "old.csv")
    genes.iloc[:, 319:].to_csv(tmp_path / "new.csv")
    result = ipod_cli.ipod(tmp_path / "old.csv", transpose=True)
    scores = result.score(tmp_path / "new.csv")
    assert list(scores.index) == ["s319"]
    np.testing.assert_allclose(scores["mahalanobis"], result.score(data[319:])["mahalanobis"])


def test_results_that_cannot_score_say_so(data):
    with pytest.raises(InputError, match="fitted to rows"):
        ipod_cli.ipod(data.cov(), covariance=320).score(data)
    with pytest.warns(DataWarning, match="p_value is empty"):
        assert ipod_cli.ipod(data, plain=True).score(data)["p_value"].isna().all()

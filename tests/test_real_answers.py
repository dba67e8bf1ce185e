"""The numbers that users would quote from public data. `make accuracy` measures them over longer spans."""

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import LedoitWolf

import ipod_cli
from benchmarks import datasets

pytestmark = [
    pytest.mark.usefixtures("real_data"),
    pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning"),
]


def volatilities(result, portfolios):
    return np.sqrt(np.einsum("ij,ij->j", portfolios, np.linalg.solve(result.to_dense(), portfolios)))


@pytest.mark.parametrize("split", [0, 1, 2])
def test_halves_of_a_survey_agree_in_their_recorded_values(split):
    """K is given, since 0 against 1 is a close call for half of these rows."""
    answers = datasets.read("bfi.csv")
    half = np.random.default_rng(split).permutation(len(answers)) < len(answers) // 2
    results = [
        ipod_cli.ipod(answers[rows], seed=seed, k=0, continuous="*")
        for seed, rows in enumerate([half, ~half])
    ]
    weights = [result.edges.set_index(["source", "target"])["partial_correlation"] for result in results]
    pairs = np.pad(pd.concat(weights, axis=1).fillna(0).to_numpy(), [(0, 300), (0, 0)])[:300]
    assert np.corrcoef(pairs.T)[0, 1] >= 0.88


@pytest.mark.parametrize("transform", ["none", "winsorize"])
@pytest.mark.parametrize("first_day", ["2008-10-09", "2020-03-16"])
def test_risk_follows_the_sample_through_a_crash(first_day, transform):
    for window in datasets.daily_windows(first_day, 4):
        result = ipod_cli.ipod(window, transform=transform)
        assert result.k >= 1
        assert volatilities(result, np.full((20, 1), 1 / 20)) == pytest.approx(
            window.mean(axis=1).std(), rel=0.1
        )


def test_splits_leave_other_stocks_volatility_alone():
    (window,) = datasets.daily_windows("2016-01-04", 1)
    split = window.copy()
    split[[30, 110, 200], [2, 7, 15]] += np.log(0.5)
    others = np.delete(np.eye(20), [2, 7, 15], axis=1)
    clean, spoilt = (volatilities(ipod_cli.ipod(returns), others) for returns in (window, split))
    assert spoilt == pytest.approx(clean, rel=0.05)


def test_the_stocks_factors_read_as_a_market_and_sectors():
    result = ipod_cli.ipod(datasets.FOLDER / "stock_prices.csv", transform="log-return,winsorize")
    sectors = datasets.read("stock_sectors.csv").set_index("ticker")["sector"][result.names].to_numpy()
    market, *others = (result.loadings / result.scale[:, None]).T
    leaders = [pd.Series(sectors[np.argsort(-loadings)[:10]]).value_counts() for loadings in others]
    assert market.min() > 0 and len({counts.index[0] for counts in leaders if counts.iloc[0] >= 9}) >= 4


@pytest.mark.parametrize("name", ["riboflavin.csv", "khan.csv"])
def test_few_rows_of_genes_beat_ledoit_wolf(name):
    genes, margins = datasets.read(name).to_numpy()[:, 900:960], []
    for training, held in datasets.quarters(genes):
        mean, scale = training.mean(axis=0), training.std(axis=0)
        training, held = (training - mean) / scale, (held - mean) / scale
        theirs = ipod_cli.Precision.from_matrix(LedoitWolf().fit(training).precision_)
        margins.append(theirs.gaussian_loss(held) - ipod_cli.ipod(training).precision.gaussian_loss(held))
    assert np.mean(margins) > 0


@pytest.mark.parametrize("forecast", [False, True])
def test_the_industries_given_the_factors_have_their_total_risk(real_data, forecast):
    file, factors = (
        real_data / "raw" / "49_Industry_Portfolios.CSV",
        real_data / "raw" / "F-F_Research_Data_Factors.CSV",
    )
    result = ipod_cli.ipod(file, table=1, covariates=factors, until="2010-12", last=360, forecast=forecast)
    months = pd.read_csv(file, skiprows=11, nrows=1074, index_col=0).rename(columns=str.strip)
    realised = (months.loc[201101:, result.names] @ result.min_variance_weights).std()
    assert 0.8 < realised / result.min_variance_risk < 1.25

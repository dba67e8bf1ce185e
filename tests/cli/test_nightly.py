import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ipod_cli
from benchmarks.markets import garch_market


def table(outcome):
    return pd.read_csv(io.StringIO(outcome.stdout), index_col=0)


@pytest.fixture
def prices():
    returns = garch_market(700, 10, 1, seed=3).returns / 100
    dates = pd.bdate_range("2021-01-04", periods=700, name="date")
    prices = pd.DataFrame(50 * np.cumprod(1 + returns, axis=0), dates, ["=A1", "NA", "007", *"bcdefgh"])
    prices.to_csv("prices.csv")
    return prices


def test_a_night_from_prices_to_risk_and_a_flag(run, prices):
    fit = "ipod prices.csv --transform return --forecast --until 2023-08-31 -o night"
    outcome = run(fit, "--print covariance")
    assert "for the row after 2023-08-31, with moving" in outcome.stderr
    result = ipod_cli.load("night")
    np.testing.assert_allclose(result.mean, prices[:"2023-08-31"].pct_change().mean())
    np.testing.assert_allclose(table(outcome) @ result.to_dense(), np.eye(10), atol=1e-9)

    lines = [line.split(",") for line in Path("night/variables.csv").read_text().splitlines()]
    weights = "".join(f"{cells[0]},{cells[5]}\n" for cells in lines)
    volatility = table(run("risk night -", stdin=weights)).at["min_variance_weight", "volatility"]
    assert volatility == pytest.approx(result.to_dense().sum() ** -0.5)
    assert json.loads(Path("night/summary.json").read_text())["min_variance_risk"] == pytest.approx(
        volatility, rel=0.2
    )
    contributions = run("risk night - --contributions", stdin=weights)
    assert "'=A1" in contributions.stdout and table(contributions)["contribution"].sum() == pytest.approx(
        volatility
    )

    scores = table(run("score night prices.csv --until 2023-09-01 --last 1"))
    assert list(scores) == [
        "log_likelihood",
        "mahalanobis",
        "p_value",
        "most_unusual",
        "z",
        "cause",
        "market_z",
        "in_fit",
    ]
    deviation = prices.pct_change().loc["2023-09-01"] - result.mean
    assert scores.at["2023-09-01", "mahalanobis"] == pytest.approx(deviation @ result.to_dense() @ deviation)
    assert "not a result folder" in run("risk nowhere -", stdin=weights, status=2).stderr


@pytest.mark.parametrize(
    ("until", "last"),
    [
        ("2022-03-15", "2022-03-15"),
        ("2022-03-13", "2022-03-11"),
        ("2022-03", "2022-03-31"),
        ("20220313", "2022-03-11"),
        ("2021", "2021-12-31"),
    ],
)
def test_until_ends_the_data_before_last_counts_back(run, prices, until, last):
    prices[::-1].to_csv("prices.csv")
    summary = json.loads(
        run(f"ipod prices.csv --transform return --until {until} --last 50 --print summary").stdout
    )
    assert (summary["last_row"], summary["n"]) == (last, 50)


def test_until_names_what_is_wrong(run, prices, frame):
    fit = "ipod prices.csv --transform return --until"
    assert "before the first row" in run(fit, "2020-01-01", status=2).stderr
    assert "a date like" in run(fit, "03/04/2022", status=2).stderr
    assert "a date like" in run(fit, "2022-13-01", status=2).stderr
    assert "the data end at 2023-09-08" in run(fit, "2024-01-01 --strict", status=2).stderr
    assert "no row's number" in run("ipod data.csv --until 121", status=2).stderr
    assert json.loads(run("ipod data.csv --until 100 --print summary").stdout)["n"] == 100


def test_tails_tracking_errors_and_a_backtest_at_the_command_line(run, prices):
    Path("books.csv").write_text("name,=fund,index\nb,0.7,0.5\nc,0.3,0.5\n")
    outcome = run("ipod prices.csv --transform return --forecast --horizon 5 -o week")
    assert "the sum of the next 5 rows" in outcome.stderr and "gross leverage" in outcome.stderr
    found = table(run("risk week books.csv --level 0.975 --benchmark index"))
    expected = ipod_cli.load("week").risk("books.csv", level=0.975, benchmark="index")
    np.testing.assert_allclose(found, expected)
    assert "between 0.5 and 1" in run("risk week books.csv --level 99", status=2).stderr
    assert "without --horizon" in run("score week prices.csv", status=2).stderr

    backtest = "compare prices.csv --transform return --walk-forward --folds 2 --every 50 --weights books.csv"
    assert run(backtest, "-o test").stdout == Path("test/breaches.csv").read_text()
    assert run(backtest, "--print forecasts").stdout == Path("test/forecasts.csv").read_text()
    assert "coverage p" in run(backtest, "--print table").stdout
    assert json.loads(Path("test/summary.json").read_text())["breaches"][0]["rows"] == 350

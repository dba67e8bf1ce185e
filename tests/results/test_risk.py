import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import diags_array

import ipod_cli
from ipod_cli import InputError
from ipod_cli.linalg.marginal import Marginal
from ipod_cli.linalg.precision import Precision

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


@pytest.fixture(scope="module")
def simulated():
    return ipod_cli.simulate("chain", n=3000, p=30, k=2, seed=1)


@pytest.fixture(scope="module")
def fitted(simulated):
    return ipod_cli.ipod(simulated.data.assign(still=1.0))


@pytest.fixture(scope="module")
def weights(fitted):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), fitted.names, ["a", "b", "c"])


@given(st.integers(0, 10**6), st.sampled_from([5, 40, 700]), st.floats(0, 0.9))
def test_solutions_and_marginals_are_those_of_the_dense_inverse(seed, p, share):
    rng = np.random.default_rng(seed)
    chain = diags_array([-0.4, 1, -0.4], offsets=[-1, 0, 1], shape=(p, p), format="csr")
    precision = Precision.from_factors(chain, rng.normal(size=(p, 2))).scaled(10 ** rng.uniform(-2, 2, p))
    covariance, columns = np.linalg.inv(precision.to_dense()), rng.normal(size=(p, 2))
    np.testing.assert_allclose(precision.solve(columns), covariance @ columns, rtol=1e-5)
    seen = np.append(True, rng.random(p - 1) >= share)
    marginal, expected = Marginal(precision, np.flatnonzero(~seen)), np.linalg.inv(covariance[seen][:, seen])
    np.testing.assert_allclose((marginal @ columns)[seen], expected @ columns[seen], rtol=1e-5)
    np.testing.assert_allclose(marginal.diagonal[seen], expected.diagonal(), rtol=1e-6)
    assert marginal.log_det == pytest.approx(np.linalg.slogdet(expected)[1], abs=1e-6)


def test_risk_is_that_of_the_inverse_and_its_parts_are_the_truths(simulated, fitted, weights):
    risk, covariance = fitted.risk(weights), np.linalg.inv(fitted.to_dense())
    np.testing.assert_allclose(fitted.covariance(), covariance)
    np.testing.assert_allclose(fitted.covariance(["x03", "x01"]), covariance[np.ix_([2, 0], [2, 0])])
    np.testing.assert_allclose(risk["volatility"] ** 2, np.diag(weights.T @ covariance @ weights.to_numpy()))
    np.testing.assert_allclose(
        risk["volatility"], np.hypot(risk["factor_volatility"], risk["specific_volatility"])
    )
    truth = simulated.truth
    own = np.diag(weights.T @ np.linalg.solve(truth.residual_precision.toarray(), weights))
    np.testing.assert_allclose(risk["specific_volatility"], np.sqrt(own), rtol=0.1)
    np.testing.assert_allclose(
        risk["factor_volatility"], np.linalg.norm(truth.loadings.T @ weights, axis=0), rtol=0.1
    )


def test_contributions_are_the_derivatives_and_add_up(fitted, weights):
    parts, risk = fitted.risk(weights, contributions=True)["contribution"], fitted.risk(weights)["volatility"]
    np.testing.assert_allclose(parts.groupby("portfolio").sum(), risk)
    nudged = weights.copy()
    nudged.loc["x05"] *= 1 + 1e-6
    slopes = (fitted.risk(nudged)["volatility"] - risk) / 1e-6
    np.testing.assert_allclose(parts.xs("x05", level="variable"), slopes, rtol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "name,book\nx02,0.25\nx01,0.25\nx07,0.5\n",
        "x02,0.25\nx01,0.25\nx07,0.5\n",
        "\ufeffname;book\r\nx07;0,5\r\nx01;0,25\r\nx02;0,25\r\nx03;\r\n;\r\n",
        ",2024\nx02,0.25\nx01,0.25\nx07,0.5\nstill,0\n",
        ",name,book\n0,x02,0.25\n1,x01,0.25\n2,x07,0.5\n3,x09,-\n",
        "ticker,2024\nx02,0.25\nx01,0.25\nx07,0.2\nx07,0.3\nCash,5\n",
        "book,name\n0.25,x02\n0.25,x01\n0.5,x07\n",
        "name\tsector\tbook\nx02\toil\t0.25\nx01\toil\t0.25\nx07\tgas\t0.5\n",
    ],
)
def test_weights_are_read_as_people_save_them(fitted, tmp_path, text):
    (path := tmp_path / "weights.csv").write_text(text, newline="")
    dense = np.zeros(30)
    dense[[0, 1, 6]] = 0.25, 0.25, 0.5
    for same in dense, {"x07": 0.5, "x01": 0.25, "x02": 0.25}, pd.Series(dense, fitted.names)[::-1]:
        np.testing.assert_allclose(fitted.risk(path), fitted.risk(same))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,book\nx01,1\nAAPL,0\n", "no variable named AAPL"),
        ("name,book\nx01,1\nstill,1\n", "left out, and so has no risk for still"),
        ("x0l,1\nx02,2\n", "no variable named x0l"),
        ("x0l;0,5\nx02;0,5\n", "no variable named x0l"),
        ("name,book\nx01,1\nx02,NaN\nx03,1\n", "NaN"),
        ("name,a,b\nx01,1,#N/A\nx02,1,#N/A\n", "#N/A"),
        ("name,book\nx01,1\nx02,inf\n", "infinite weight on x02"),
        ("name,book\nx01,1\nx02,much\nx03,1\nx04,2\n", "much"),
        ("name,book\nx01,1\nx02,#N/A\nx03,1\n", "#N/A"),
        ("name,a,b\nx01,1,1\nx02,1,much\n", "much"),
    ],
)
def test_bad_weights_are_refused(fitted, tmp_path, text, message):
    (path := tmp_path / "weights.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        fitted.risk(path)


@pytest.mark.parametrize("covariate", ["index", "pair"])
def test_with_covariates_risk_is_the_total(covariate, tmp_path):
    rng = np.random.default_rng(0)
    index, betas = rng.standard_normal(1000).repeat(2), np.linspace(0.5, 2, 8)
    data = pd.DataFrame(np.outer(index, betas) + rng.standard_normal((2000, 8))).rename(columns=str)
    given = {"index": index, "pair": [f"p{row // 2}" for row in range(2000)]}[covariate]
    ipod_cli.ipod(data.assign(**{covariate: given}), covariates=covariate).save(tmp_path)
    result, total = ipod_cli.load(tmp_path), np.outer(betas, betas) + np.eye(8)
    np.testing.assert_allclose(result.to_dense(), np.eye(8), atol=0.15)
    np.testing.assert_allclose(result.covariance().to_numpy().diagonal(), data.var(), rtol=0.02)
    weights = result.variables["min_variance_weight"]
    least = np.linalg.inv(total).sum() ** -0.5
    assert np.sqrt(weights @ total @ weights) == pytest.approx(least, rel=0.02)
    assert result.summary["min_variance_risk"] == pytest.approx(least, rel=0.07)
    assert result.risk(np.ones(8))["specific_volatility"].item() == pytest.approx(8**0.5, rel=0.35)


def test_min_variance_risk_is_what_new_rows_realise_where_the_matrix_flatters_it():
    """Weak factors in every direction, which no sparse model holds."""
    rng, biases = np.random.default_rng(0), []
    for _ in range(4):
        root = rng.standard_normal((120, 120)) * np.arange(1, 121) ** -0.8 + np.eye(120, 120, 0) * 0.05
        result = ipod_cli.ipod(rng.standard_normal((100, 120)) @ root.T)
        realised = np.linalg.norm(root.T @ result.min_variance_weights)
        biases.append(realised / result.summary["min_variance_risk"])
    assert 0.8 < np.mean(biases) < 1.25


def test_the_minimum_variance_portfolio_of_many_stocks_stays_hedged():
    rng, n, p = np.random.default_rng(0), 900, 1200
    loadings = np.column_stack([rng.normal(0, 0.05, (p, 100)), rng.uniform(1, 3, p)])
    covariance = loadings @ loadings.T + np.eye(p)
    result = ipod_cli.ipod(rng.standard_normal((n, p)) + rng.standard_normal((n, 101)) @ loadings.T, k=1)
    risk = np.sqrt(result.min_variance_weights @ covariance @ result.min_variance_weights)
    assert risk < 1.12 * np.linalg.solve(covariance, np.ones(p)).sum() ** -0.5
    assert result.min_variance_risk == pytest.approx(risk, rel=0.1)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
def test_a_forecasts_tails_are_each_books_own(level):
    rng = np.random.default_rng(0)
    rows = np.column_stack(
        [rng.gamma(4, size=20_000) - 4, rng.standard_t(5, 20_000), rng.normal(size=20_000)]
    )
    books = np.array([[1, -1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    found, losses = ipod_cli.ipod(rows, forecast=True).risk(books, level=level), -rows @ books
    quantiles = np.quantile(losses, level, axis=0)
    np.testing.assert_allclose(found["value_at_risk"], quantiles, rtol=0.1)
    np.testing.assert_allclose(
        found["expected_shortfall"], losses.mean(0, where=losses > quantiles), rtol=0.12
    )


@pytest.mark.parametrize("tail_df", [None, 5])
def test_without_a_forecast_the_tails_are_those_of_the_rows_t_law(tail_df):
    data = ipod_cli.simulate("chain", n=5000, p=20, k=1, seed=0, tail_df=tail_df).data
    found, law = ipod_cli.ipod(data).risk(np.ones(20)).iloc[0], stats.t(tail_df or np.inf)
    expected = law.ppf(0.99), law.expect(lb=law.ppf(0.99), conditional=True)
    multiples = found[["value_at_risk", "expected_shortfall"]] / found["volatility"]
    np.testing.assert_allclose(multiples, np.divide(expected, law.std()), rtol=0.04)


def test_tracking_errors_are_the_active_weights_risk(fitted, weights):
    found = fitted.risk(weights, benchmark="b")["tracking_error"]
    np.testing.assert_allclose(found, fitted.risk(weights.sub(weights["b"], axis=0))["volatility"])
    parts = fitted.risk(weights, benchmark="b", contributions=True)["contribution"]
    np.testing.assert_allclose(parts.groupby("portfolio").sum(), found[["a", "c"]])
    assert fitted.risk({"x01": 1}, benchmark="x01")["tracking_error"].item() == 0
    with pytest.raises(InputError, match="--benchmark d is no variable"):
        fitted.risk(weights, benchmark="d")


def test_a_series_factor_share_is_the_markets_whatever_k_is():
    rng, dates = np.random.default_rng(0), pd.bdate_range("2020-01-01", periods=1000)
    rows = pd.DataFrame(rng.standard_normal((1000, 1)) + rng.standard_normal((1000, 6)), dates).add_prefix(
        "s"
    )
    for k in 0, 1, 2:
        risk = ipod_cli.ipod(rows, k=k).risk(np.column_stack([np.ones(6), np.resize([1, -1], 6)]))
        shares = (risk["factor_volatility"] / risk["volatility"]) ** 2
        np.testing.assert_allclose(shares, [6 / 7, 0], atol=0.02)


def test_a_failed_look_up_in_a_workbook_is_refused(fitted, tmp_path):
    book = openpyxl.Workbook()
    for row in ["name", "book"], ["x01", 1], ["x02", "#N/A"], ["x03", 1]:
        book.active.append(row)
    book.save(path := tmp_path / "weights.xlsx")
    with pytest.raises(InputError, match="#N/A"):
        fitted.risk(path)

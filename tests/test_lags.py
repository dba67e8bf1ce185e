"""Lagged links, against least squares, the full LP and known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.optimize import linprog

import ipod_cli
from benchmarks import cases, people
from benchmarks.panels import lagged_figures
from ipod_cli import InputError
from ipod_cli.estimators.lags.selection import with_dominant_present
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.linalg.sets import Sets
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime.columns import solve_columns

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def ipod(values, **options):
    return ipod_cli.ipod(values, **{"lags": 1, "jobs": 1} | options)


def follower(n, lag=1, seed=0):
    """b follows a, and c is apart."""
    frame = pd.DataFrame(np.random.default_rng(seed).standard_normal((n, 3)), columns=[*"abc"])
    return frame.assign(b=frame["b"] + 0.6 * frame["a"].shift(lag, fill_value=0))


def between_variables(result):
    return result.lagged_edges.query("source != target")


@pytest.fixture(scope="module")
def series():
    return people.series("chain", 2000, 30, 1, seed=50)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_both_lists_are_found_beneath_a_factor(series, gaps):
    values, precision, coefficients = series
    result = ipod(cases.with_gaps(values[:1000], gaps))
    lagged, same_time = np.reshape(lagged_figures(result, precision, coefficients), (2, 3))
    assert result.k == 1 and max(lagged[0], same_time[0]) < 0.12 and min(*lagged[1:], *same_time[1:]) > 0.9
    tests = result.lags.tests
    true = coefficients[tests.target, tests.source]
    assert np.mean((tests.lower <= true) & (true <= tests.upper)) > 0.85
    assert result.summary["lp_certificate"]["violation"] < 1e-7


def test_a_coefficient_is_that_of_least_squares_in_the_variables_units():
    frame = follower(3000, lag=2) * [100, 1, 5]
    result = ipod(frame, lags=2, fdr=0.01)
    (link,) = result.lagged_edges.itertuples()
    slope = np.polyfit(frame["a"][:-2], frame["b"][2:], 1)[0]
    assert (link.source, link.target, link.lag) == ("a", "b", 2)
    assert link.coefficient == pytest.approx(slope, rel=0.02)
    assert link.upper - link.lower == pytest.approx(2 * 1.96 / (100 * np.sqrt(3000)), rel=0.1)
    strengths = result.variables[["strength_out", "strength_in"]]
    assert_allclose(strengths, np.eye(3, 2) * slope * frame["a"].std() / frame["b"].std(), rtol=0.02)


def test_a_column_on_the_past_is_the_full_lp_with_lagged_covariances(series):
    values = series[0][:300, :12]
    rows = np.hstack([values[1:], values[:-1]])
    correlation = replace(
        Covariance.from_root((rows - rows.mean(axis=0)).T).correlation(), first_regressor=12
    )
    owners = Sets.of(24, np.arange(12), np.arange(12), np.arange(12, 24))
    correlation = with_dominant_present(correlation)
    found = solve_columns(correlation, owners, np.full(12, 8e-4), Workers())
    dense, columns = correlation.to_dense(), found.sets.to_sparse(found.primal).toarray()
    for j, column in enumerate(columns):
        past, right, slack = np.hstack([dense[12:, 12:], -dense[12:, 12:]]), dense[12:, j], 8e-4 / column[j]
        full = linprog(np.ones(24), np.vstack([past, -past]), np.append(right, -right) + slack)
        assert np.count_nonzero(column[:12]) == 1
        assert_allclose(-column[12:] / column[j], full.x[:12] - full.x[12:], atol=1e-6)


def test_the_order_and_the_units_of_the_columns_do_not_matter(series):
    frame, rng = pd.DataFrame(series[0][:400]), np.random.default_rng(0)
    units = pd.Series(10.0 ** rng.uniform(-3, 3, 30) * rng.choice([-1, 1], 30))
    first, other = ipod(frame).lagged_edges, ipod((frame * units)[rng.permutation(30)], jobs=2).lagged_edges
    other["coefficient"] *= (
        units[other["source"].astype(int)].values / units[other["target"].astype(int)].values
    )
    columns = ["source", "target", "coefficient", "q_value"]
    assert_frame_equal(other[columns], first[columns], rtol=1e-4)


@pytest.mark.parametrize("gap", ["subject", "night", "skipped prompt", "missing day"])
def test_no_lag_crosses_a_break(gap):
    """Here b follows a only across the breaks, which come after every fifth row."""
    frame, rows = follower(3000), np.arange(3000)
    frame["b"] = np.where(rows % 5, np.random.default_rng(1).standard_normal(3000), frame["b"])
    assert len(between_variables(ipod(frame, fdr=0.01))) == 1
    broken, options = {
        "subject": (frame.assign(who=rows // 5), {"subject": "who"}),
        "night": (frame.assign(d=rows // 5, t=rows % 5), {"time": "d,t"}),
        "skipped prompt": (frame.assign(t=rows + rows // 5), {"time": "t"}),
        "missing day": (frame.set_axis(pd.Timestamp("2000") + pd.to_timedelta(rows + rows // 5, "D")), {}),
    }[gap]
    result = ipod(broken, fdr=0.01, **options)
    assert result.summary["n"] == 2400 and between_variables(result).empty


def test_monday_follows_friday_in_a_market():
    assert ipod(follower(200).set_axis(pd.bdate_range("2020", periods=200))).summary["n"] == 199


def test_short_series_of_many_people_are_not_biased_by_their_means():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((400, 30, 3))
    for t in range(1, 30):
        values[:, t] += 0.4 * values[:, t - 1]
    frame = pd.DataFrame((values[:, -12:] + rng.normal(0, 2, (400, 1, 3))).reshape(-1, 3))
    own = ipod(frame.assign(ID=np.arange(400).repeat(12))).lagged_edges.query("source == target")
    assert_allclose(own["coefficient"], 0.4, atol=0.05)  # Plain centring gives 0.27.


def test_a_persistent_variable_in_a_short_panel_leads_nothing():
    noise = [[1, 0.5], [0.5, 1]]
    values = np.random.default_rng(0).multivariate_normal([0, 0], noise, (1500, 30))
    for t in range(1, 30):
        values[:, t, 0] += 0.7 * values[:, t - 1, 0]
    frame = pd.DataFrame(values[:, -7:].reshape(-1, 2)).assign(ID=np.arange(1500).repeat(7))
    assert between_variables(ipod(frame, fdr=0.05)).empty


def test_parts_of_a_whole_get_no_links_from_their_sum():
    parts = np.random.default_rng(0).standard_normal((300, 8))
    for values in np.column_stack([parts, parts.sum(axis=1)]), parts - parts.mean(axis=1, keepdims=True):
        assert between_variables(ipod(values, fdr=0.05)).empty


def test_a_covariate_that_drives_both_makes_no_lagged_link():
    rng = np.random.default_rng(0)
    season = np.sin(np.arange(800) / 20)
    frame = pd.DataFrame(rng.standard_normal((800, 3)) + season[:, None], columns=[*"abc"])
    assert len(between_variables(ipod(frame, fdr=0.01))) >= 4
    assert between_variables(ipod(frame.assign(season=season), covariates="season", fdr=0.01)).empty


def test_a_saved_result_scores_new_rows_given_their_past(series, tmp_path):
    values = series[0]
    result = ipod(values[:500])
    result.save(tmp_path / "result")
    loaded = ipod_cli.load(tmp_path / "result")
    written = pd.read_csv(tmp_path / "result" / "lagged_edges.csv")
    assert [*written] == ["source", "target", "lag", "coefficient", "lower", "upper", "p_value", "q_value"]
    assert_frame_equal(loaded.lagged_edges, written, check_dtype=False)
    p_values = loaded.score(values[500:])["p_value"]
    assert np.isnan(p_values.iloc[0]) and 0.03 < np.mean(p_values < 0.05) < 0.08
    assert loaded.score(values[500:], last=1)["p_value"].item() == pytest.approx(p_values.iloc[-1])
    assert np.mean(loaded.score(np.random.default_rng(0).permutation(values[500:]))["p_value"] < 0.05) > 0.5


def test_a_fit_without_lags_says_when_they_are_plain(series):
    assert ipod_cli.ipod(series[0][:500]).details["lagged_links_seen"]
    own_lags_only = ipod_cli.simulate("chain", n=1000, p=20, k=1, autocorrelation=0.5).values + 50
    assert "lagged_links_seen" not in ipod_cli.ipod(own_lags_only).details


def test_answers_are_said_to_be_taken_as_continuous():
    result = ipod(follower(300).round().clip(-2, 2))
    assert set(result.kinds) == {"continuous"} and "as continuous" in result.summary["methods"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"plain": True}, "--lags does not go with"),
        ({"forecast": True}, "--lags does not go with"),
        ({"between": True}, "no order in time"),
        ({"ordinal": "a"}, "--ordinal does not go with"),
        ({"lags": 20}, "--lags 20 needs"),
        ({"subject": "pair"}, "consecutive rows of each subject"),
        ({"time": "c"}, "have the same time"),
    ],
)
def test_what_cannot_be_done_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        ipod(follower(150).round().assign(pair=np.arange(150) // 3), **options)

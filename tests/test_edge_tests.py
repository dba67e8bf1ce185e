"""Intervals, p-values and q-values of edges, against closed forms and known graphs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_array

import ipod_cli
from benchmarks.cases import with_gaps
from ipod_cli.estimators.edges.discovery import Ranking
from ipod_cli.estimators.edges.noise import Noise
from ipod_cli.estimators.edges.partial import ConditioningSets, Partials, to_correlation
from ipod_cli.estimators.search import Search
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.covariance import Covariance

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")

COLUMNS = ["partial_correlation", "lower", "upper", "p_value", "q_value"]


def partial_correlations(precision):
    roots = np.sqrt(precision.diagonal())
    return -precision / np.outer(roots, roots)


def by_pair(table):
    return table.set_index(pd.Index(map("".join, np.sort(table[["source", "target"]])))).sort_index()


@given(st.sampled_from(["random", "hub", "banded"]), st.integers(0, 99))
def test_the_true_graph_and_covariance_give_every_partial_correlation(graph, seed):
    precision = draw(graph, 1, 25, seed=seed).truth.residual_precision.toarray()
    covariance = Covariance.from_root(np.linalg.cholesky(np.linalg.inv(precision)))
    pairs, links = np.triu_indices(25, 1), csr_array(abs(precision - np.diag(precision.diagonal())))
    partials = Partials.of(covariance.correlation(), ConditioningSets.of(links, 10**9).roles(*pairs))
    found = to_correlation(partials.tangent(1e15))
    np.testing.assert_allclose(found, partial_correlations(precision)[pairs], atol=1e-9)


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=30))
def test_equal_shares_give_benjamini_and_hochbergs_q_values(p_values):
    p_values, shares = np.array(p_values), np.full(len(p_values), 1 / len(p_values))
    q_values = Ranking.of(p_values, shares).q_values(p_values, shares)
    np.testing.assert_allclose(q_values, stats.false_discovery_control(p_values))


@given(st.floats(1, 20), st.floats(0, 5), st.floats(0, 0.5))
def test_evidence_undoes_the_least_gain(threshold, kurtosis, autocorrelation):
    noise = Noise(np.full(3, kurtosis), np.array([autocorrelation, autocorrelation, 0]))
    pair = np.array([0]), np.array([1]), np.array([200.0])
    assert noise.evidence(noise.critical_value(np.array([threshold]), *pair), *pair) == pytest.approx(
        threshold, rel=0.02
    )


def test_two_variables_get_the_textbook_test():
    values = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 80)
    (pair,) = ipod_cli.ipod(np.cov(values.T), covariance=80, k=0, pairs="*").pairs.itertuples()
    textbook = stats.pearsonr(*values.T)
    assert pair.p_value == pytest.approx(textbook.pvalue, rel=0.02)
    assert pair.upper == pytest.approx(textbook.confidence_interval().high, abs=0.003)


@pytest.mark.parametrize(
    ("k", "rows", "gaps"),
    [(0, {}, 0), (3, {"tail_df": 4}, 0), (3, {"autocorrelation": 0.6}, 0), (2, {}, 0.15)],
)
def test_size_coverage_and_rate(k, rows, gaps):
    drawn = draw("grid", 300, 120, k, seed=7, **rows)
    result = ipod_cli.ipod(with_gaps(drawn.values, gaps), k=k, fdr=0.05, pairs="*", jobs=1)
    tests = result.pair_tests
    true = partial_correlations(drawn.truth.residual_precision.toarray())[tests.source, tests.target]
    found, real = result.residual_precision[tests.source, tests.target] != 0, true != 0
    assert 0.04 < np.mean(tests.p_value[~real] < 0.05) < 0.06
    assert np.mean((tests.lower <= true) & (true <= tests.upper), where=real) > 0.93
    assert np.mean(~real[found]) < 0.09 and np.mean(found[real]) > 0.7
    assert len(result.edges) == found.sum() and result.edges["q_value"].max() <= 0.05
    assert np.sum(tests.q_value[~found] <= 0.05) <= 2  # A pair that the search never looked at may pass.
    assert np.mean((tests.lower * tests.upper > 0) == (tests.p_value < 0.05)) > 0.999


def test_variables_with_the_same_gaps_keep_their_size():
    values = np.random.default_rng(0).standard_normal((300, 120))
    values[:150, :60] = np.nan
    tests = ipod_cli.ipod(values, k=0, pairs="*", jobs=1).pair_tests
    assert 0.02 < np.mean(tests.p_value[tests.target < 60] < 0.05) < 0.065


def test_covariates_use_up_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((120, 100))).assign(subject=[f"s{i // 2}" for i in range(120)])
    pairs = ipod_cli.ipod(frame, covariates="subject", pairs="*", jobs=1).pairs
    assert 0.04 < np.mean(pairs["p_value"] < 0.05) < 0.06


def test_order_units_threads_and_estimator_leave_the_tests_alone():
    frame = ipod_cli.simulate("random", n=150, p=70, k=1).data
    signs = pd.Series(np.resize([3.0, -0.01], 70), frame.columns)
    first = by_pair(ipod_cli.ipod(frame, pairs="*", jobs=1).pairs)
    second = by_pair(ipod_cli.ipod((frame * signs).iloc[:, ::-1], pairs="*", jobs=2, seed=5).pairs)
    flips = np.sign(signs[second["source"]].to_numpy() * signs[second["target"]].to_numpy())
    second["partial_correlation"] *= flips
    second[["lower", "upper"]] = np.sort(second[["lower", "upper"]] * flips[:, None])
    np.testing.assert_allclose(first[COLUMNS], second[COLUMNS], rtol=1e-5, atol=1e-7)
    tilted = by_pair(ipod_cli.tilt(frame, pairs="*", jobs=1).pairs)
    np.testing.assert_allclose(first["q_value"], tilted["q_value"])


def test_a_pair_has_one_set_of_numbers_wherever_it_is_listed(tmp_path):
    frame = ipod_cli.simulate("random", n=150, p=40, k=1).data
    everything, some = (ipod_cli.ipod(frame, pairs=pairs) for pairs in ("*", "x01,x1*"))
    assert len(everything.pairs) == 780 and len(some.pairs) == 780 - 29 * 28 // 2
    for table in some.pairs, some.edges:
        pd.testing.assert_frame_equal(by_pair(table), by_pair(everything.pairs).loc[by_pair(table).index])
    assert everything.pairs.eval("lower <= partial_correlation <= upper and p_value <= q_value").all()
    some.save(tmp_path)
    loaded = ipod_cli.load(tmp_path)
    assert loaded.pairs.equals(some.pairs) and loaded.edges.equals(some.edges)
    assert len(pd.read_csv(tmp_path / "pairs.csv")) == len(some.pairs)


def test_no_edge_and_too_few_rows():
    result = ipod_cli.ipod(np.random.default_rng(0).standard_normal((6, 200)), fdr=0.05, pairs="V1")
    assert result.edges.empty and "q_value" in result.edges
    assert result.pairs.eval("p_value == 1 and lower == -1 and upper == 1").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 5}, "between 0 and 1"),
        ({"fdr": 0.05, "plain": True}, "drop --plain"),
        ({"fdr": 0.05, "gamma": 0}, "chooses the edges itself"),
        ({"pairs": "W1"}, "matches no column"),
        ({"pairs": "*"}, "the limit is 12,500,000"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ipod_cli.InputError, match=message):
        ipod_cli.ipod(np.random.default_rng(0).standard_normal((20, 5001)), **options)


def test_many_rows_of_a_survey_agree_with_the_inverse_of_its_covariance(real_data):
    answers = pd.read_csv(real_data / "bfi.csv").dropna()
    tests = ipod_cli.ipod(answers, pairs="*", continuous="*").pair_tests
    classical = partial_correlations(np.linalg.inv(answers.cov()))[tests.source, tests.target]
    assert np.mean((tests.lower <= classical) & (classical <= tests.upper)) > 0.95
    assert np.median(tests.upper - tests.lower) == pytest.approx(2 * 1.96 / len(answers) ** 0.5, rel=0.1)


def test_stability_under_fdr_counts_the_subsamples_discoveries():
    values = draw("random", 200, 60, seed=1).values
    strict, default = (ipod_cli.ipod(values, stability=10, fdr=rate).edges for rate in (1e-4, None))
    both = strict.merge(default, on=["source", "target"])
    doubtful = both[both["q_value_x"] > 1e-6]
    assert doubtful["stability_x"].mean() < 0.5 < doubtful["stability_y"].mean()


@pytest.mark.parametrize("fdr", [None, 0.01])
def test_no_interval_holds_zero_beside_a_small_p_value(fdr, monkeypatch):
    """A refit that reverses an edge is rare, so one is reversed here."""
    likeliest_model, values = Search.likeliest_model, draw("chain", 300, 10).values
    edges = len(ipod_cli.ipod(values, k=0, fdr=fdr).edges)

    def with_a_reversed_edge(search, workers):
        model, details = likeliest_model(search, workers)
        if not reversed_edge:
            reversed_edge.extend(np.unravel_index(search.graph.argmax(), search.graph.shape))
        if model.residual[tuple(reversed_edge)]:
            model.residual[reversed_edge, reversed_edge[::-1]] *= -0.1
        return model, details

    reversed_edge = []
    monkeypatch.setattr(Search, "likeliest_model", with_a_reversed_edge)
    listed = ipod_cli.ipod(values, k=0, fdr=fdr, blend=False).edges
    assert listed.eval("(lower * upper > 0) == (p_value < 0.05)").all()
    assert listed.eval("lower <= partial_correlation <= upper").all()
    assert (len(listed), (listed["p_value"] == 1).sum()) == ((edges - 1, 0) if fdr else (edges, 1))

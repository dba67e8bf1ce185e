"""What must not change the estimate: the order of exchangeable rows, their number, and a few of them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ipod_cli
from benchmarks import datasets, steadiness
from benchmarks.cases import with_gaps
from ipod_cli.estimators import search
from ipod_cli.estimators.sample import source
from ipod_cli.estimators.sample.order import canonical_order, is_informative
from ipod_cli.evaluation.losses import entropy_loss
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.runtime.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def assert_same_result(first, second):
    assert first.k == second.k
    assert_allclose(first.to_dense(), second.to_dense(), rtol=1e-6, atol=1e-7)
    pd.testing.assert_frame_equal(first.edges, second.edges, rtol=1e-5)


def with_covariates(values):
    rng, n = np.random.default_rng(0), len(values)
    return pd.DataFrame(values).assign(pair=[f"p{row // 2}" for row in range(n)], age=rng.normal(size=n))


CASES = {
    "wide": (lambda: draw("neighbours", 60, 150, 3).values, {}),
    "tall": (lambda: draw("hub", 3000, 20, 1, tail_df=5).values, {}),
    "more rows than are examined": (lambda: draw("chain", 110_000, 20, 1, tail_df=6).values, {}),
    "gaps": (lambda: with_gaps(draw("chain", 200, 30, 1).values, 0.1), {}),
    "yes or no": (lambda: 1.0 * (draw("chain", 300, 12).values > 0.5), {}),
    "copies": (lambda: draw("chain", 100, 40).values.repeat(2, axis=0), {}),
    "covariates": (
        lambda: with_covariates(draw("chain", 200, 15, tail_df=5).values),
        {"covariates": "pair,age", "row_labels": False},
    ),
    "fdr and stability": (lambda: draw("grid", 150, 36, 1).values, {"fdr": 0.05, "stability": 3}),
    "plain": (lambda: draw("chain", 150, 20, 1).values, {"plain": True, "tune": "cv"}),
}


@pytest.mark.parametrize("case", CASES)
def test_any_order_of_exchangeable_rows_gives_the_same_result(case):
    make, options = CASES[case]
    frame = pd.DataFrame(make())
    first, second = (frame.sample(frac=1, random_state=seed).reset_index(drop=True) for seed in (1, 2))
    assert_same_result(ipod_cli.ipod(first, **options), ipod_cli.ipod(second, **options))


def test_each_row_keeps_its_own_factor_scores():
    values, order = (
        with_gaps(draw("chain", 200, 30, 2).values, 0.05),
        np.random.default_rng(0).permutation(200),
    )
    assert_allclose(ipod_cli.ipod(values[order]).scores, ipod_cli.ipod(values).scores[order], atol=1e-6)


def test_any_order_within_groups_gives_the_same_differences():
    groups, rng = np.split(draw("random", 300, 30, 1, tail_df=6).values, 2), np.random.default_rng(0)
    first, second = ipod_cli.diff(*groups), ipod_cli.diff(*map(rng.permutation, groups))
    assert first.p_value == pytest.approx(second.p_value)
    assert_allclose(first.tests.p_value, second.tests.p_value, rtol=1e-5)


@given(st.integers(0, 10**6), st.integers(6, 80), st.integers(2, 30))
def test_the_canonical_order_ignores_the_order_of_rows_and_of_columns_and_their_units(seed, n, p):
    rng = np.random.default_rng(seed)
    values, rows = rng.normal(size=(n, p)), rng.permutation(n)
    other = ((values + 5) * rng.choice([-30, 0.01], p))[rows][:, rng.permutation(p)]
    assert (rows[canonical_order(other, Workers())] == canonical_order(values, Workers())).all()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(["series", "one series", "blocks", "volatility"]))
def test_dependence_is_seen_until_the_rows_are_shuffled(seed, kind):
    rng, values = np.random.default_rng(seed), draw("chain", 400, 40, seed=seed).values
    match kind:
        case "series":
            values = draw("chain", 400, 40, 2, seed, autocorrelation=0.25).values
        case "one series":
            values[:, 0] = draw("chain", 400, 2, seed=seed, autocorrelation=0.8).values[:, 0]
        case "blocks":
            values += 0.5 * rng.normal(size=(100, 40)).repeat(4, axis=0)
        case "volatility":
            values[150:250] *= 2
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    assert is_informative(values) and not is_informative(rng.permutation(values))


@pytest.mark.parametrize("rows", [{}, {"tail_df": 5}, {"autocorrelation": 0.5}])
def test_reducing_tall_rows_changes_nothing(rows, monkeypatch):
    values = draw("neighbours", 900, 30, 2, **rows).values
    reduced = ipod_cli.ipod(values, stability=3)
    monkeypatch.setattr(source, "is_tall", lambda n, p: False)
    whole = ipod_cli.ipod(values, stability=3)
    assert_same_result(reduced, whole)
    assert reduced.min_variance_risk == pytest.approx(whole.min_variance_risk)


@pytest.mark.parametrize("n", [206, 207, 1500])
def test_shuffled_copies_cost_little_whether_or_not_the_data_is_tall(n):
    ratios = []
    for seed in range(3):
        drawn = draw("chain", n, 30, seed=seed)
        copied = np.random.default_rng(seed).permutation(np.vstack([drawn.values] * 3))
        once, thrice = (ipod_cli.ipod(rows).precision for rows in (drawn.values, copied))
        ratios.append(entropy_loss(thrice, drawn.truth.precision) / entropy_loss(once, drawn.truth.precision))
    assert np.mean(ratios) < 1.3


def test_weak_factors_that_are_left_in_bring_few_edges(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100, 500)) + rng.normal(size=(100, 15)) @ rng.normal(0, 0.3, (15, 500))
    edges = len(ipod_cli.ipod(values, k=0, blend=False).edges)
    monkeypatch.setattr(search, "inflation_factors", lambda *_: None)
    assert edges < len(ipod_cli.ipod(values, k=0, blend=False).edges) / 2


@pytest.mark.parametrize("name", ["eyedata", "riboflavin", "khan", "breast_tumours"])
def test_sure_edges_outlast_the_loss_of_a_few_rows(name, real_data):
    values = steadiness.gene_table(name)
    whole = ipod_cli.ipod(values, blend=False)
    parts = (ipod_cli.ipod(steadiness.without_a_twentieth(values, seed), blend=False) for seed in range(4))
    assert np.mean([steadiness.still_listed(whole, part) for part in parts]) > 0.75


def test_the_known_links_of_b_subtilis_rank_as_high_as_under_shrinkage(real_data):
    result = ipod_cli.ipod(datasets.FOLDER / "bsubtilis.csv.gz")
    assert steadiness.known_links_found(result.to_dense()) >= 140 and result.details["refit_converged"]

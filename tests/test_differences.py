"""Differences between groups, against derivatives, exact permutations and known truth."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import ipod_cli
from benchmarks.groups import alike_but_for, with_edges_removed, with_signs_changed
from ipod_cli.estimators.differences.permutation import overall_p_value, p_values
from ipod_cli.estimators.edges.influence import influences
from ipod_cli.estimators.edges.partial import ConditioningSets, Partials
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.covariance import Covariance

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def standardised(values):
    values = values - values.mean(axis=1, keepdims=True)
    return values / values.std(axis=1, ddof=1, keepdims=True)


@given(st.integers(0, 99))
def test_an_influence_is_the_derivative_in_a_rows_weight(seed):
    n, drawn = 5000, draw("random", 5000, 12, seed=seed)
    links = abs(drawn.truth.residual_precision.toarray()) * (1 - np.eye(12))
    roles = ConditioningSets.of(csr_array(links), n).roles(*np.triu_indices(12, 1))
    columns = np.ascontiguousarray(drawn.values.T / np.sqrt((drawn.values**2).mean(axis=0))[:, None])

    def fitted(extra):
        weights = (1 - extra) / n + extra * np.eye(1, n)[0]
        return Partials.of(Covariance.from_root(columns * np.sqrt(weights)).correlation(), roles, True)

    before, after = fitted(0), fitted(1e-7)
    slopes = (before.weights * (after.estimates - before.estimates)).sum(axis=0) / before.efficiency / 1e-7
    np.testing.assert_allclose(influences(before, columns[None])[:, 0], slopes, atol=1e-4)


def test_a_small_group_that_draws_the_large_rows_is_not_overrated():
    values = standardised(np.r_[np.ones(3), np.zeros(37)][None])
    exact = np.mean([{0, 1, 2} <= set(drawn) for drawn in combinations(range(40), 4)])
    assert exact / 10 < p_values(values, np.array([4, 36]), 1)[0] < 10 * exact  # The χ² alone gives 10⁻⁷.


@pytest.mark.parametrize("sizes", [(60, 60), (30, 50, 90), (900, 1500)])
def test_both_tests_hold_their_size(sizes):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    values = standardised(rng.standard_normal((2, 2000, sizes.sum())).prod(axis=0))
    assert 0.03 < np.mean(p_values(values, sizes, 1) < 0.05) < 0.065
    assert 0.3 < np.mean([overall_p_value(some, sizes, 1, 1) for some in np.split(values[:200], 20)]) < 0.7


@pytest.mark.parametrize("independence", [0.45, 0.5, 0.55])
def test_the_sum_does_not_hang_on_how_dependent_the_rows_are_thought_to_be(independence):
    """Rows that share half their noise with the next are worth half a row each."""
    rng, sizes = np.random.default_rng(0), np.array([40, 60])
    noise = rng.standard_normal((20, 1000, 101))
    alike = noise[:, :, 1:] + noise[:, :, :-1]
    apart = alike[0] + rng.normal(0, 0.3, (1000, 2)).repeat(sizes, axis=1)
    by_chance = [overall_p_value(standardised(values), sizes, independence, 1) for values in alike]
    assert 0.3 < np.mean(by_chance) < 0.7
    assert overall_p_value(standardised(apart), sizes, independence, 1) < 0.01


def test_copied_rows_are_no_difference():
    halves = np.random.default_rng(0).standard_normal((20, 500, 2, 30))
    twice = np.tile(halves, 2).reshape(20, 500, 120)
    assert min(overall_p_value(standardised(values), np.array([60, 60]), 0.5, 0.5) for values in twice) > 0.01


@pytest.mark.parametrize("k", [0, 2])
def test_removed_edges_are_found(k):
    groups = with_edges_removed("grid", 600, 64, k, seed=3)
    result = ipod_cli.diff(*groups.values, fdr=0.05, jobs=1)
    real = groups.differs[result.tests.source, result.tests.target]
    assert real.mean() > 0.85 and real.sum() > 0.8 * groups.differs.sum() / 2 and result.p_value < 0.01
    had, lacks = abs(result.tests.partial_correlations[real]).mean(axis=0)
    assert lacks < 0.05 and 0.2 < had < 0.35
    assert result.k == k and len(result.differences) == result.summary["discoveries"]


@pytest.mark.parametrize("what", ["means", "scales", "loadings"])
def test_one_network_shows_no_difference(what):
    result = ipod_cli.diff(*alike_but_for(what, "sparse", (250, 150, 100), 60, 1, 0), pairs="*", jobs=1)
    assert len(result.differences) == 60 * 59 // 2 and result.summary["discoveries"] == 0
    assert 0.03 < np.mean(result.tests.p_value < 0.05) < 0.07 and result.p_value > 0.05


def test_opposite_signs_that_cancel_in_the_pool_are_found():
    first, second = np.random.default_rng(0).standard_normal((2, 150, 300))
    first[:, 7] += 0.8 * first[:, 200]
    second[:, 7] -= 0.8 * second[:, 200]
    (found,) = ipod_cli.diff({"up": first, "down": second}, fdr=0.01, jobs=1).differences.itertuples()
    assert (found.source, found.target) == ("V8", "V201")
    assert found.partial_correlation_up == pytest.approx(np.corrcoef(first[:, [7, 200]].T)[0, 1], abs=0.05)
    assert found.partial_correlation_down == pytest.approx(np.corrcoef(second[:, [7, 200]].T)[0, 1], abs=0.05)


def chain(rng, slopes, n):
    values = rng.standard_normal((n, len(slopes) + 1))
    for j, slope in enumerate(slopes, 1):
        values[:, j] += slope * values[:, j - 1]
    return values


@pytest.mark.parametrize(
    ("slopes", "groups", "changed"),
    [
        ((-0.7, 0.7, 0.7), 2, {(0, 1)}),
        ((-0.7, -0.7, 0.7), 2, {(0, 1), (1, 2)}),
        ((-0.7, -0.7, 0.7), 3, {(0, 1), (1, 2)}),
        ((0, 0, 0.7), 3, {(0, 1), (1, 2)}),
    ],
)
def test_pairs_beside_a_changed_edge_do_not_differ(slopes, groups, changed):
    rng = np.random.default_rng(0)
    values = [chain(rng, each, 1000) for each in [(0.7, 0.7, 0.7)] * (groups - 1) + [slopes]]
    tests = ipod_cli.diff(*values, k=0, pairs="*", jobs=1).tests
    found = tests[np.flatnonzero(tests.q_value <= 0.01)]
    assert set(zip(found.source, found.target, strict=True)) == changed
    for group, estimates in zip(values, tests.partial_correlations.T, strict=True):
        precision = np.linalg.inv(np.cov(group.T))
        exact = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
        np.testing.assert_allclose(estimates, exact[tests.source, tests.target], atol=0.06)


@pytest.mark.parametrize("sizes", [(800, 800), (900, 300), (400, 400, 400)])
def test_changed_signs_hold_the_rate(sizes):
    groups = with_signs_changed("grid", sizes, 100, 1, seed=0)
    tests = ipod_cli.diff(*groups.values, fdr=0.05, jobs=1).tests
    real = groups.differs[tests.source, tests.target]
    assert real.mean() > 0.85 and real.sum() > 0.9 * groups.differs.sum() / 2


def test_a_changed_sign_is_found_behind_stronger_correlations():
    rng, groups = np.random.default_rng(0), []
    for slope in 0.4, -0.4:
        hubs = chain(rng, [slope], 3000)
        leaves = 0.7 * hubs.repeat(8, axis=1) + rng.standard_normal((3000, 16))
        groups.append(np.hstack([hubs, leaves, rng.standard_normal((3000, 200))]))
    tests = ipod_cli.diff(*groups, k=0, fdr=0.01, jobs=1).tests
    assert [*zip(tests.source, tests.target, strict=True)] == [(0, 1)]


@pytest.mark.parametrize("k", [0, None])
def test_the_groups_order_and_names_change_nothing(k):
    rng = np.random.default_rng(0)
    values = with_signs_changed("random", (40, 40, 60), 30, 1, seed=0).values
    values = [group * rng.lognormal(0, 0.4, (len(group), 1)) for group in values]
    first = ipod_cli.diff(*values, k=k, jobs=1)
    for order in [*permutations(range(3))][1::2]:
        other = ipod_cli.diff(dict(zip("zam", [values[g] for g in order], strict=True)), k=k, jobs=1)
        assert other.p_value == first.p_value
        np.testing.assert_array_equal(other.tests.q_value, first.tests.q_value)
        np.testing.assert_array_equal(
            other.tests.partial_correlations, first.tests.partial_correlations[:, order]
        )


def test_order_units_seed_and_threads_change_nothing():
    groups = [pd.DataFrame(v).add_prefix("x") for v in with_edges_removed("random", 150, 40, 1, 0).values]
    units = np.geomspace(1e-3, 1e3, 40)
    first = ipod_cli.diff(*groups, jobs=1)
    second = ipod_cli.diff((groups[0] * units).iloc[:, ::-1], groups[1] * units + 5, jobs=2, seed=9)
    np.testing.assert_allclose(first.differences.iloc[:, 2:], second.differences.iloc[:, 2:], atol=1e-6)
    assert first.p_value == pytest.approx(second.p_value)
    assert second.groups["1"].names == second.groups["2"].names


def test_gaps_and_covariates_make_no_difference():
    rng, groups = np.random.default_rng(0), []
    for share, values in zip((0, 0.1), alike_but_for("means", "grid", (300, 300), 49, 0, 0), strict=True):
        age = rng.standard_normal(300)
        values = values + np.outer(age, rng.standard_normal(49))
        groups.append(
            pd.DataFrame(np.where(rng.random(values.shape) < share, np.nan, values)).assign(age=age)
        )
    result = ipod_cli.diff(*groups, covariates="age", jobs=1)
    assert result.k == 0 and result.summary["discoveries"] == 0 and result.p_value > 0.05


def test_the_two_tumour_types_differ(real_data):
    result = ipod_cli.diff(real_data / "breast_tumours.csv", group_by="group", jobs=1)
    assert result.p_value < 0.05 and len(result.tests.source) > 100


@pytest.mark.parametrize("kind", ["sum of some", "sum of all", "nearly a sum", "two factors of six"])
def test_nearly_collinear_variables_make_no_differences(kind):
    p_values = []
    for seed in range(8):
        values, options = draw("chain", 900, 6 if "six" in kind else 12, 2 * ("six" in kind), seed).values, {}
        noise = 0.03 * np.random.default_rng(seed).standard_normal(900)
        match kind:
            case "sum of some" | "nearly a sum":
                values[:, -1] = values[:, :4].sum(axis=1) + noise * ("nearly" in kind)
            case "sum of all":
                values[:, -1] = values[:, :-1].sum(axis=1)
            case _:
                options = {"k": 2}
        p_values.append(ipod_cli.diff(*np.split(values, 3), **options).p_value)
    assert min(p_values) > 0.002 and np.median(p_values) > 0.2

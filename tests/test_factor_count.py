"""The criteria for K, on spectra worked by hand and on known truth."""

import numpy as np
import pytest

import ipod_cli
from benchmarks import cases
from ipod_cli.estimators.factors import criteria
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.pipeline import count_factors
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.estimation import Options
from ipod_cli.runtime.workers import Workers


def count(values, **options):
    return count_factors(Observations(values), Options(**options), Workers())


@pytest.mark.parametrize("rule", [criteria.ratio, criteria.growth, criteria.onatski])
@pytest.mark.parametrize("spikes", [[], [50], [60, 40, 30]])
def test_spikes_above_an_even_bulk_are_counted_and_a_tiny_last_eigenvalue_is_not(rule, spikes):
    eigenvalues = np.array([*spikes, *(2 - np.arange(30) ** (2 / 3) / 10), 1e-9])
    assert rule(eigenvalues, criteria.most_factors(eigenvalues)) == len(spikes)


@pytest.mark.parametrize(("n", "p", "k"), [(300, 100, 0), (300, 100, 3), (80, 400, 2), (4000, 60, 4)])
def test_all_criteria_agree_on_strong_factors_over_noise(n, p, k):
    values = draw("independent", n, p, k, seed=2).values
    found = count(values, standardize=False)
    assert set(found.criteria.values()) == {k}, found.criteria
    np.testing.assert_allclose(found.eigenvalues, np.linalg.eigvalsh(np.cov(values.T, ddof=0))[::-1][: n - 1])


@pytest.mark.parametrize(
    ("scenario", "k"),
    [
        ({"graph": cases.star, "p": 100}, 0),
        ({"graph": "chain", "p": 20}, 0),
        ({"graph": "chain", "p": 100, "k": 3, "loading_scale": 0.3}, 3),
        ({"graph": "chain", "n": 3000, "p": 30, "k": 1, "loading_scale": 0.3}, 1),
    ],
    ids=["hub", "short chain", "weak factors", "a weak factor that many rows prove"],
)
def test_the_fit_is_right_where_eigenvalues_mislead(scenario, k):
    found = [count(draw(seed=seed, **{"n": 500} | scenario).values) for seed in (40, 41, 42)]
    assert [each.k for each in found] == [k] * 3
    assert any(each.criteria["ratio"] != k for each in found)


def test_a_hub_is_never_a_factor_where_both_fit_alike():
    assert [count(draw(cases.star, 500, 100, seed=seed).values).k for seed in range(20)] == [0] * 20


def test_the_ratio_reaches_eight_factors_among_thirty_variables():
    assert count(draw("independent", 2000, 30, 8, loading_scale=3).values).criteria["ratio"] == 8


def test_max_k_bounds_every_criterion():
    assert max(count(draw("chain", 200, 50, 5).values, max_k=2).criteria.values()) <= 2


@pytest.mark.parametrize("n", [100, 300])
@pytest.mark.parametrize("sizes", [cases.EQUAL_MODULES, cases.MIXED_MODULES], ids=["equal", "mixed"])
def test_each_module_gets_a_factor_that_reads_as_it(sizes, n):
    result = ipod_cli.ipod(cases.modules(sizes, n, seed=40))
    assert result.k == len(sizes) and len(result.edges) < sum(sizes) / 20
    factor_of = np.abs(result.loadings).argmax(axis=1)
    assert np.flatnonzero(np.diff(factor_of)).tolist() == (np.cumsum(sizes)[:-1] - 1).tolist()


@pytest.mark.parametrize("n", [300, 1000])
@pytest.mark.parametrize("p", [5, 10, 20])
@pytest.mark.parametrize("graph", [cases.dense, cases.cliques, "chain", "hub"])
def test_small_networks_are_left_to_the_edges(graph, p, n):
    assert count(draw(graph, n, p, seed=40).values).k == 0


@pytest.mark.parametrize(("p", "k"), [(20, 1), (20, 2), (30, 1), (30, 3)])
def test_true_factors_among_few_variables_are_found(p, k):
    assert count(draw("chain", 500, p, k, seed=40).values).k == k


@pytest.mark.parametrize(("p", "k"), [(20, 3), (30, 5)])
def test_a_dense_graph_does_not_stand_in_for_all_the_factors(p, k):
    assert min(ipod_cli.estimate_k(draw("chain", 500, p, k, seed).values).k for seed in range(6)) >= k - 1

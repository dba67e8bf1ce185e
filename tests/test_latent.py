"""Fits of latent variables, against closed forms and known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, poisson

import ipod_cli
from benchmarks import cells, latent
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.latent.cells import Measurement
from ipod_cli.estimators.latent.expectation import Incomplete
from ipod_cli.estimators.latent.kinds import Counts
from ipod_cli.estimators.sample.source import Source
from ipod_cli.evaluation.losses import recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.runtime.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")


def ipod(values, **options):
    return ipod_cli.ipod(pd.DataFrame(values), **{"keep_values": "*", "jobs": 1} | options)


@pytest.fixture(scope="module")
def chain():
    return draw("chain", 800, 20, 1, seed=50, loading_scale=0.7)


@pytest.fixture(scope="module")
def answers(chain):
    return cells.recorded("four levels with a floor", chain.values, 0)


def test_two_yes_no_answers_get_their_tetrachoric_correlation():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 4000)
    above = z > np.median(z, axis=0)
    exact = np.sin(2 * np.pi * (above.all(axis=1).mean() - 0.25))  # Sheppard's formula.
    assert ipod(above.astype(float)).edges["partial_correlation"][0] == pytest.approx(exact, rel=0.07)


@pytest.mark.parametrize("name", ["binary", "censored", "single cells", "taxa", "proportions"])
def test_the_latent_graph_is_found_at_its_true_strength(name):
    simulation = draw("chain", 1500, 24, seed=50)
    transform = "clr" if name == "proportions" else ()
    result = ipod(cells.recorded(name, simulation.values, 0), pairs="*", transform=transform)
    false_share, power, coverage, f1, k_is_right = latent.figures(result, simulation)
    assert false_share < 0.1 and power > 0.75 and coverage > 0.85 and f1 > 0.85 and k_is_right

    def mean_link(precision):
        return np.mean(precision.diagonal(1) / np.sqrt(precision.diagonal()[1:] * precision.diagonal()[:-1]))

    truth = mean_link(simulation.truth.residual_precision)
    assert mean_link(result.residual_precision) == pytest.approx(truth, rel=0.08)
    assert result.details["latent_converged"]


def test_answers_taken_as_continuous_get_false_edges_that_their_kind_does_not():
    def false_share(seed, continuous):
        simulation = draw("chain", 2000, 30, 1, seed=seed, loading_scale=1.5)
        answers = cells.recorded("four levels with a floor", simulation.values, 0)
        return latent.figures(ipod(answers, pairs="*", k=1, continuous=continuous), simulation)[0]

    by_kind, as_values = (np.mean([false_share(seed, which) for seed in range(3)]) for which in ((), "*"))
    assert by_kind < 0.15 and as_values > 0.3


def test_the_seed_the_jobs_and_the_orders_do_not_matter(answers):
    rng = np.random.default_rng(0)
    order, first = rng.permutation(20), ipod(answers)
    other = ipod(rng.permutation(answers)[:, order], jobs=3, seed=9)
    assert_allclose(other.to_dense(), first.precision.block(order, order), atol=1e-6)
    assert_allclose(first.scale, answers.std(axis=0), rtol=0.05)


def test_the_result_says_what_was_chosen_and_scores_new_rows_at_the_stated_rate(tmp_path):
    values = draw("chain", 3000, 15, 1, seed=50).values
    values[:, :5], values[:, 5:10] = values[:, :5] > 0.3, values[:, 5:10].clip(0)
    ipod(values[:1000]).save(tmp_path / "result")
    result = ipod_cli.load(tmp_path / "result")
    assert list(result.variables["kind"]) == ["ordinal"] * 5 + ["censored"] * 5 + ["continuous"] * 5
    assert "5 variables as ordinal" in result.summary["methods"]
    p_values = result.score(pd.DataFrame(values[1000:]))["p_value"]
    assert 0.025 < np.mean(p_values < 0.05) < 0.08
    assert result.score(pd.DataFrame(values[1000:1001]))["p_value"].iloc[0] == pytest.approx(
        p_values.iloc[0], abs=0.02
    )


@pytest.mark.parametrize("name", ["binary", "single cells"])
def test_a_covariate_acts_on_the_latent_values(name):
    simulation, rng = draw("chain", 1500, 30, seed=50), np.random.default_rng(0)
    dose, batch = rng.standard_normal(1500), rng.integers(3, size=1500)
    values = simulation.values + np.outer(dose, rng.normal(0, 0.7, 30)) + rng.normal(0, 0.7, (3, 30))[batch]
    frame = pd.DataFrame(cells.recorded(name, values, 0)).assign(dose=dose, batch=np.array([*"abc"])[batch])
    result = ipod(frame, covariates="dose,batch")
    assert (
        result.k == 0 and recovery(result.residual_precision, simulation.truth.residual_precision).f1 > 0.85
    )
    assert 0.02 < np.mean(result.score(frame)["p_value"] < 0.05) < 0.08


def test_tilt_and_stability_see_the_latent_graph(chain, answers):
    tilted = ipod_cli.tilt(answers, k=1, jobs=1)
    assert recovery(tilted.residual_precision, chain.truth.residual_precision).f1 > 0.7
    edges = ipod(answers, k=1, stability=4).edges
    is_true = abs(edges["source"].astype(int) - edges["target"].astype(int)) == 1
    assert edges["stability"][is_true].mean() > 0.85


def test_diff_ignores_severity_and_gives_a_real_difference_its_size():
    z = draw("chain", 3000, 10, seed=50).values
    controls, patients = np.split(z / z.std(axis=0), 2)

    def compared(patients):
        return ipod_cli.diff(
            *(np.digitize(each, norm.ppf([0.72, 0.88, 0.96])) for each in (controls, patients + 1)), jobs=1
        )

    assert compared(patients).p_value > 0.05
    true = -np.linalg.inv(np.cov(controls.T))
    patients[:, 0] = np.random.default_rng(0).standard_normal(1500)
    found = compared(patients).tests
    assert (found.source[0], found.target[0]) == (0, 1) and found.q_value[0] < 1e-3
    assert_allclose(
        found.partial_correlations[0], [true[0, 1] / np.sqrt(true[0, 0] * true[1, 1]), 0], atol=0.15
    )


def test_diff_ignores_sequencing_depth():
    counts = cells.recorded("single cells", draw("chain", 1600, 15, seed=50).values, 0).astype(int)
    deep, shallow = counts[:800], np.random.default_rng(0).binomial(counts[800:], 0.3)
    assert ipod_cli.diff(deep, shallow, counts="*", keep_values="*", jobs=1).p_value > 0.05


def test_answers_that_imply_each_other_leave_a_sound_matrix():
    answers = cells.recorded("binary", draw("chain", 600, 8, seed=50).values, 0)
    answers[:, 1:4] *= answers[:, :1]  # Skipped questions, coded 0.
    result = ipod(answers)
    assert result.precision.is_positive_definite() and result.edges["partial_correlation"].abs().max() < 0.99


def test_the_deviance_of_yes_no_answers_follows_their_orthant_probabilities():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 4000)
    above, workers = z > np.median(z, axis=0), Workers()
    read = Measurement.learn(above * 1.0, ["ordinal"] * 2, np.zeros(2, bool), False).read(above * 1.0)
    source = Source.of(Observations(above * 1.0, cells=read), False, workers)
    incomplete, imputation = Incomplete.of(source, workers)
    spreads = np.sqrt(incomplete.variances) * np.sign(source.standardisation.unit)

    def deviances(r):
        omega = np.linalg.inv(np.array([[1, r], [r, 1]]) * np.outer(spreads, spreads))
        model, settled = (np.zeros((2, 1)), ipod_cli.Precision.from_matrix(omega)), imputation
        for _ in range(8):
            settled = incomplete.expect(*model, settled, True, workers).imputation
        agree, chance = np.sum(above[:, 0] == above[:, 1]), 0.25 + np.arcsin(r) / (2 * np.pi)
        exact = -2 * (agree * np.log(chance) + (4000 - agree) * np.log(0.5 - chance))
        return incomplete.deviance(*model, np.linalg.slogdet(omega)[1], settled, workers), exact

    found, exact = np.transpose([deviances(r) for r in (0, 0.3, 0.6)])
    assert_allclose(found, exact, rtol=0.003)


def test_a_count_has_its_poisson_lognormal_probability():
    def exact(count, mean, variance):
        z = np.linspace(-15, 8, 20_001)
        return np.log(np.trapezoid(poisson.pmf(count, np.exp(z)) * norm.pdf(z, mean, variance**0.5), z))

    for count in 0, 3, 200:
        laws = np.array([[-1, 0.5], [1, 1], [4, 0.2]])
        found = Counts.log_probabilities(np.full(3, count), np.full(3, count + 1), *laws.T)
        assert_allclose(np.diff(found), np.diff([exact(count, *law) for law in laws]), atol=0.01)


def test_em_converges_in_few_passes_where_most_counts_are_zero(monkeypatch):
    values = draw("chain", 2000, 40, 2, seed=50, loading_scale=1.5).values
    counts, passes = np.random.default_rng(0).poisson(np.exp(values / values.std(axis=0) - 1.5)), []
    expect = Incomplete.expect
    monkeypatch.setattr(Incomplete, "expect", lambda *given: passes.append(1) or expect(*given))
    assert ipod(counts, k=2, counts="*").details["latent_converged"] and len(passes) < 40

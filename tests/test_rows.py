"""Rows that hold less than they seem to, or that are far from alike."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipod_cli
from benchmarks import cases
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.ipod import fit_ipod
from ipod_cli.estimators.tilt import fit_tilt
from ipod_cli.evaluation.losses import edge_pattern, recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.estimation import IpodOptions, TiltOptions
from ipod_cli.runtime.workers import Workers


def fitted(observations, estimator="ipod"):
    fit, options = {"ipod": (fit_ipod, IpodOptions()), "tilt": (fit_tilt, TiltOptions())}[estimator]
    with Workers() as workers:
        return fit(observations, options, workers)


@pytest.mark.parametrize("estimator", ["ipod", "tilt"])
@pytest.mark.parametrize("case", cases.DEPENDENT_ROWS)
def test_noise_gives_the_identity_and_almost_no_edges(case, estimator):
    normal = np.random.default_rng(40).standard_normal
    samples = [cases.DEPENDENT_ROWS[case](normal)]
    # Enough variables in all to measure a rate.
    samples += [cases.DEPENDENT_ROWS[case](normal) for _ in range(100 // samples[0].p)]
    fits = [fitted(observations, estimator) for observations in samples]
    assert np.mean([fit.precision.diagonal() for fit in fits]) == pytest.approx(1, abs=0.2)
    assert np.mean([edge_pattern(fit.residual_precision).nnz for fit in fits]) < samples[0].p / 20
    assert {(fit.k, fit.details["row_autocorrelation"]) for fit in fits} == {(0, 0)}


def test_copies_of_the_rows_add_nothing():
    values = draw("neighbours", 150, 60, 2, seed=40).values
    once = fitted(Observations(values))
    for copied in values.repeat(3, axis=0), np.random.default_rng(0).permutation(np.vstack([values] * 3)):
        thrice = fitted(Observations(copied))
        assert thrice.k == 2 and thrice.details["effective_rows"] == pytest.approx(150, rel=0.1)
        assert recovery(thrice.residual_precision, once.residual_precision).f1 > 0.9


def test_answers_that_agree_by_chance_are_not_copies():
    answers = 1.0 * (draw("chain", 1000, 8, seed=40).values > 0)
    assert fitted(Observations(answers)).details["effective_rows"] > 950


def test_a_file_sorted_by_condition_is_not_a_time_series():
    rng = np.random.default_rng(40)
    values = draw("chain", 1800, 10, seed=40).values + rng.standard_normal((9, 10)).repeat(200, axis=0)
    details = fitted(Observations(values)).details
    assert details["row_autocorrelation"] == 0 and details["effective_rows"] > 0.7 * 1800


def test_paired_samples_give_the_network_within_subjects():
    simulation, subjects = draw("chain", 400, 30, seed=40), np.arange(400) // 2
    effects = 3 * np.random.default_rng(0).standard_normal((200, 30))[subjects]
    frame = pd.DataFrame(simulation.values + effects).assign(subject=[f"s{each}" for each in subjects])
    result = ipod_cli.ipod(frame, covariates="subject", row_labels=False)
    assert recovery(result.residual_precision, simulation.truth.residual_precision).f1 > 0.93
    assert result.scale.mean() == pytest.approx(1, abs=0.05)
    assert result.details["effective_rows"] == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize("estimate", [ipod_cli.ipod, ipod_cli.tilt])
def test_too_few_rows_list_no_edges_and_say_why(estimate):
    with pytest.warns(ipod_cli.DataWarning, match="no edges are listed: 6 independent rows"):
        result = estimate(np.random.default_rng(0).standard_normal((6, 200)))
    assert result.edges.empty


@pytest.mark.parametrize("seed", [40, 41, 42])
def test_a_few_outlying_rows_reverse_no_edge(seed):
    simulation = draw("chain", 500, 20, seed=seed)
    fit = fitted(Observations(cases.with_outlying_rows(simulation.values, seed)))
    assert (fit.residual_precision.diagonal(1) < 0).all()


def test_many_rows_give_the_samples_covariance_however_they_are_weighted():
    rng = np.random.default_rng(0)
    values = draw("chain", 100_000, 8, seed=40).values
    crisis = rng.random(len(values)) < 0.05
    values[crisis] = 2 * values[crisis] + 4 * rng.standard_normal((crisis.sum(), 1))
    fit = fitted(Observations(values))
    assert fit.details["row_volatility"] > 0.1
    assert_allclose(np.linalg.inv(fit.precision), np.cov(values.T), atol=0.06)


@pytest.mark.parametrize(("n", "p"), [(330, 700), (610, 660)])
@pytest.mark.parametrize("flaw", ["near copy", "mean of others", "calm rows", "gaps"])
def test_a_few_odd_rows_hardly_change_the_loss_of_many_components(n, p, flaw):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((n + 300, p)) + rng.normal(0, 0.12, (n + 300, 60)) @ rng.normal(size=(60, p))
    flawed, noise = values[:n].copy(), rng.normal(0, 0.003, p)
    match flaw:
        case "near copy":
            flawed[-1] = flawed[50] + noise
        case "mean of others":
            flawed[-1] = flawed[:100:20].mean(axis=0) + noise
        case "calm rows":
            flawed[::150] *= 0.01
        case "gaps":
            flawed[rng.random((n, p)) < 0.005] = np.nan
    with Workers(2) as workers:
        fits = [fit_ipod(Observations(rows), IpodOptions(k=0), workers) for rows in (values[:n], flawed)]
    clean, other = (fit.precision.gaussian_loss(values[n:]) / p for fit in fits)
    assert other == pytest.approx(clean, abs=0.015)

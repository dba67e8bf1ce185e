from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from skfolio.optimization import MeanRisk
from skfolio.prior import EmpiricalPrior
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks

import ipod_cli
from ipod_cli import IpodCovariance, TiltCovariance


@pytest.fixture
def frame():
    return pd.read_csv(Path(__file__).parents[1] / "sample_data" / "returns.csv", index_col=0)


@pytest.mark.filterwarnings("ignore::ipod_cli.DataWarning")
@parametrize_with_checks([IpodCovariance(), TiltCovariance()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_holds_the_estimate_of_the_api(frame):
    model = IpodCovariance(k=2).fit(frame)
    assert model.result_.names == list(frame)
    assert_allclose(model.precision_, ipod_cli.ipod(frame, k=2).to_dense(), rtol=1e-6)
    assert_allclose(model.precision_ @ model.covariance_, np.eye(30), atol=1e-10)
    assert_allclose(model.location_, frame.mean())


def test_score_and_mahalanobis_are_the_gaussians(frame):
    model, held_out = TiltCovariance().fit(frame[:400]), frame[400:]
    gaussian = multivariate_normal(model.location_, model.covariance_)
    assert_allclose(model.score(held_out), gaussian.logpdf(held_out).mean())
    assert_allclose(
        model.mahalanobis(held_out), 2 * (gaussian.logpdf(gaussian.mean) - gaussian.logpdf(held_out))
    )


def test_a_constant_column_keeps_its_place(frame):
    frame.insert(3, "flat", 0.1)
    with pytest.warns(ipod_cli.DataWarning, match="flat"):
        model = IpodCovariance().fit(frame)
    assert np.flatnonzero(model.precision_[3]).tolist() == [3]
    assert np.linalg.eigvalsh(model.covariance_).min() > 0


def test_it_drops_into_discriminant_analysis(frame):
    labels = np.arange(len(frame)) % 2
    values = frame.to_numpy() + np.outer(labels, np.resize([0.003, -0.003], 30))
    model = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=IpodCovariance())
    assert model.fit(values[:100], labels[:100]).score(values[100:], labels[100:]) > 0.85
    within = [IpodCovariance().fit(values[label:100:2]).covariance_ for label in (0, 1)]
    assert_allclose(model.covariance_, np.mean(within, axis=0))


@pytest.mark.parametrize("estimator", [IpodCovariance, TiltCovariance])
def test_skfolio_finds_its_minimum_variance_portfolio(frame, estimator):
    prior = EmpiricalPrior(covariance_estimator=estimator(k=2))
    portfolio = MeanRisk(prior_estimator=prior, min_weights=None, max_weights=None).fit(frame)
    sums = estimator(k=2).fit(frame).precision_.sum(axis=0)
    assert_allclose(portfolio.weights_, sums / sums.sum(), atol=1e-4)


def test_nilearn_takes_its_precision_matrix(frame):
    connectome = pytest.importorskip("nilearn.connectome")
    measure = connectome.ConnectivityMeasure(cov_estimator=IpodCovariance(k=2), kind="precision")
    (found,) = measure.fit_transform([frame.to_numpy()])
    assert_allclose(found, IpodCovariance(k=2).fit(frame).precision_, rtol=1e-6, atol=1e-4)


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(TypeError, match="lamda"):
        IpodCovariance(lamda=0.2)


@pytest.mark.parametrize(
    "names",
    [
        ["", "b", "c", "d", "e", "f"],
        ["V3", "b", "", " b", "b ", "'=b"],
        ["Unnamed: 0", "gene_id", "Length", "LocationLatitude", "Duration (in seconds)", "date"],
    ],
)
def test_the_columns_names_change_nothing(frame, names):
    values = frame.to_numpy()[:, :6]
    named = IpodCovariance().fit(pd.DataFrame(values, columns=names))
    assert_allclose(named.precision_, IpodCovariance().fit(values).precision_)


def test_score_takes_scikit_learns_keyword(frame):
    model = IpodCovariance(k=1).fit(frame)
    assert model.score(X_test=frame) == model.score(frame)


def test_values_that_look_like_codes_or_padding_are_taken_as_they_are():
    rng = np.random.default_rng(0)
    answers, returns = rng.integers(1, 6, (300, 8)).astype(float), rng.normal(0, 0.01, (300, 8))
    answers[rng.random(answers.shape) < 0.03], returns[200:, 0] = 99, 0
    for values in answers, returns:
        variances = IpodCovariance().fit(values).covariance_.diagonal()
        assert variances == pytest.approx(values.var(axis=0), rel=0.15)

import numpy as np
import pytest
from sklearn.covariance import LedoitWolf

from ipod_cli.errors import InputError
from ipod_cli.estimators.fit import Observations
from ipod_cli.evaluation.losses import entropy_loss, recovery
from ipod_cli.evaluation.methods import METHODS
from ipod_cli.evaluation.rivals.masks import soft_threshold
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.runtime.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore:::numpy")

RIVALS = [name for name in METHODS if not name.startswith(("ipod", "clime", "tilt"))]


def fit(name, values, **options):
    return METHODS[name].fit(Observations(values), CompareOptions(**options), Workers())


def loss(name, simulation):
    return entropy_loss(fit(name, simulation.values).precision, simulation.truth.precision)


@pytest.mark.parametrize("name", RIVALS)
def test_units_and_means_do_not_matter(name):
    values, units = draw("chain", 80, 10, k=1).values, np.geomspace(1e-4, 1e4, 10)
    plain, rescaled = fit(name, values), fit(name, (values + 100) * units)
    assert plain.positive_definite
    np.testing.assert_allclose(rescaled.precision.scaled(units), plain.precision, atol=1e-3)


@pytest.mark.parametrize("name", [name for name in RIVALS if name != "sample"])
def test_wide_data_with_a_duplicate_gives_a_positive_definite_matrix(name):
    values = draw("chain", 15, 20, k=1).values
    values[:, 1] = values[:, 0]
    assert np.linalg.eigvalsh(fit(name, values).precision.to_dense())[0] > 0


def test_the_sample_inverse_is_exact_or_refused():
    values = draw("chain", 50, 8, k=2).values
    np.testing.assert_allclose(fit("sample", values).precision, np.linalg.inv(np.cov(values.T, bias=True)))
    with pytest.raises(InputError, match="more rows than variables"):
        fit("sample", values[:8])
    with pytest.raises(InputError, match="singular"):
        fit("sample", np.c_[values, values.sum(axis=1)])


@pytest.mark.parametrize("n", [15, 100])
def test_the_low_rank_form_of_ledoit_wolf_is_scikit_learns_matrix(n):
    values = draw("chain", n, 30, k=2).values
    ours = fit("ledoit-wolf", values, standardize=False).precision
    np.testing.assert_allclose(ours, LedoitWolf().fit(values).precision_, atol=1e-10)


@pytest.mark.parametrize(("n", "p"), [(400, 100), (100, 200)])
def test_nonlinear_shrinkage_nears_the_best_choice_of_eigenvalues(n, p):
    simulation = draw("neighbours", n, p, k=3)
    rows = simulation.values - simulation.values.mean(axis=0)
    covariance = np.linalg.inv(simulation.truth.precision.to_dense())
    vectors = np.linalg.eigh(rows.T @ rows)[1]
    best = np.log(np.diag(vectors.T @ covariance @ vectors)).sum() - np.linalg.slogdet(covariance)[1]
    estimate = fit("nonlinear-shrinkage", rows, standardize=False).precision
    assert best < entropy_loss(estimate, simulation.truth.precision) < 1.1 * best


def test_soft_thresholding_acts_on_correlations():
    covariance = np.array([[4, 3, -0.2], [3, 9, -1.5], [-0.2, -1.5, 1]])
    np.testing.assert_allclose(soft_threshold(covariance, 0.2), [[4, 1.8, 0], [1.8, 9, -0.9], [0, -0.9, 1]])


def test_banding_finds_the_band_and_is_its_maximum_likelihood_estimate():
    simulation = draw("banded", 1_000, 40)
    estimate = fit("banding", simulation.values)
    assert recovery(estimate.residual_precision, simulation.truth.residual_precision).f1 == 1
    band = estimate.residual_precision.toarray() != 0
    sample = np.cov(simulation.values.T, bias=True)
    np.testing.assert_allclose(np.linalg.inv(estimate.precision.to_dense())[band], sample[band])


@pytest.mark.parametrize(
    ("name", "graph", "k"),
    [
        ("thresholding", "block", 0),
        ("tapering", "chain", 0),
        ("glasso", "sparse", 0),
        ("factor-model", "independent", 2),
        ("poet", "block", 2),
        ("factor-glasso", "sparse", 2),
    ],
)
def test_each_rival_beats_both_baselines_where_its_assumption_holds(name, graph, k):
    simulation = draw(graph, 120, 50, k)
    assert loss(name, simulation) < min(loss("sample", simulation), loss("diagonal", simulation))

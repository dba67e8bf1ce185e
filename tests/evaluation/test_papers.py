import pytest

from ipod_cli.estimators.fit import Observations
from ipod_cli.evaluation.losses import entropy_loss
from ipod_cli.evaluation.methods import METHODS
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.comparison import CompareOptions
from ipod_cli.runtime.workers import Workers


@pytest.fixture(scope="module", params=["chain", "neighbours", "scale-free"])
def losses(request):
    """Each method's entropy loss in the setting of Table 1."""
    simulation = draw(request.param, n=500, p=100, k=3)

    def loss(name):
        options = CompareOptions(standardize=name == "ipod")
        fit = METHODS[name].fit(Observations(simulation.values), options, Workers())
        return entropy_loss(fit.precision, simulation.truth.precision)

    return {name: loss(name) for name in ("ipod", "ipod-plain", "clime", "sample")}


def test_ipod_beats_the_sample_inverse_and_clime_without_factors(losses):
    assert losses["ipod-plain"] < min(losses["sample"], losses["clime"])


def test_the_default_has_at_most_half_the_loss_of_the_papers_estimator(losses):
    assert losses["ipod"] <= losses["ipod-plain"] / 2

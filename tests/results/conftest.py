import numpy as np
import pytest
from scipy.sparse import csr_array, diags_array

from ipod_cli.data.notes import warn
from ipod_cli.estimators.fit import Certificate
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.result import Result


@pytest.fixture
def make_result():
    """Builds a blended chain with every optional part, without running an estimator."""

    def make(p=6, k=2, n=9, seed=0, **changes):
        rng = np.random.default_rng(seed)
        links = rng.uniform(-0.4, 0.4, p - 1)
        residual = csr_array(diags_array([links, rng.uniform(1, 2, p), links], offsets=[-1, 0, 1]))
        loadings = rng.normal(size=(p, k))
        shrunk = Precision(csr_array(diags_array(np.ones(p))), rng.normal(size=(p, 5)), rng.random(5))
        fields = {
            "method": "ipod",
            "precision": Precision.mixed(
                [Precision.from_factors(residual, loadings), shrunk], [0.7, 1 - 0.7]
            ),
            "residual_precision": residual,
            "loadings": loadings,
            "mean": rng.normal(size=p) * 1e9,
            "scale": rng.random(p) * 1e-8,
            "positive_definite": True,
            "scores": rng.normal(size=(n, k)),
            "eigenvalues": np.sort(rng.random(p))[::-1],
            "lambdas": rng.random(p),
            "blend_weight": 0.7,
            "certificate": Certificate(1e-12, 2e-13),
            "stability": abs(residual) / 2,
            "details": {"rounds": 3},
            "names": [f"v{j}" for j in range(p)],
            "row_labels": [f"day {i}" for i in range(n)],
            "row_label_name": "date",
            "annotations": {"description": [f"about {j}" for j in range(p)]},
            "notes": (warn("constant_columns", "left out", ["flat"]),),
            "provenance": {"n": n},
        }
        return Result(**fields | changes)

    return make

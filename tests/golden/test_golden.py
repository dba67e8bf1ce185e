"""Pin the estimators' numbers. After a change that is meant to move them, run this file to record them."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ipod_cli

RECORD = Path(__file__).with_name("golden.json")


def with_gaps(values):
    return np.where(np.random.default_rng(0).random(values.shape) < 0.05, np.nan, values)


INPUTS = {
    "ordinary": lambda: ipod_cli.simulate("neighbours", n=200, p=24, k=2, seed=1).values,
    "gaps": lambda: with_gaps(ipod_cli.simulate("chain", n=200, p=20, k=1, seed=2).values),
    "volatile": lambda: (
        ipod_cli.simulate("grid", n=300, p=25, k=1, tail_df=4, autocorrelation=0.4, seed=3).values
    ),
    "wide": lambda: ipod_cli.simulate("chain", n=40, p=60, k=2, seed=4).values,
    "tall": lambda: ipod_cli.simulate("hub", n=2000, p=20, k=1, tail_df=6, seed=5).values,
}
RUNS = {
    "ipod": ("ipod", {}),
    "ipod --stability 4": ("ipod", {"stability": 4}),
    "ipod --plain": ("ipod", {"plain": True}),
    "ipod --plain --tune cv": ("ipod", {"plain": True, "tune": "cv"}),
    "tilt": ("tilt", {}),
    "tilt --plain --max-controls 8": ("tilt", {"plain": True, "max_controls": 8}),
    "tilt --threshold cv": ("tilt", {"threshold": "cv"}),
}


def figures(run, data):
    """A few numbers that any change in the matrix, the graph or the factors would move."""
    command, options = RUNS[run]
    with warnings.catch_warnings(action="ignore", category=ipod_cli.DataWarning):
        result = getattr(ipod_cli, command)(INPUTS[data](), **options)
    left, right = np.random.default_rng(0).standard_normal((2, len(result.names)))
    return {
        "k": result.k,
        "edges": len(result.edges),
        "blend_weight": result.blend_weight or 0,
        "trace": np.trace(result.to_dense()),
        "precision": left @ (result @ right),
        "residual_precision": left @ result.residual_precision @ right,
        "loadings": np.abs(left @ result.loadings).sum(),
        "scores": np.abs(result.scores[0]).sum(),
        "stability": float(np.sum(result.edges.get("stability", 0))),
    }


@pytest.mark.parametrize("data", INPUTS)
@pytest.mark.parametrize("run", RUNS)
def test_the_figures_are_those_recorded(run, data):
    recorded = json.loads(RECORD.read_text())[f"{run}, {data}"]
    for name, value in figures(run, data).items():
        assert_allclose(value, recorded[name], rtol=1e-6, atol=1e-8, err_msg=name)


if __name__ == "__main__":
    lines = [f'  "{run}, {data}": {json.dumps(figures(run, data))}' for run in RUNS for data in INPUTS]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")

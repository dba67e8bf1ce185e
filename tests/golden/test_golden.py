"""Pin the estimators' numbers. After a change that is meant to move them, record them again:

python -m tests.golden.test_golden
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import ipod_cli
from benchmarks.groups import with_signs_changed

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
OTHERS = {
    "ipod --fdr 0.05, ordinary": lambda: ipod_cli.ipod(INPUTS["ordinary"](), fdr=0.05, stability=3),
    "ipod --fdr 0.05, gaps": lambda: ipod_cli.ipod(INPUTS["gaps"](), fdr=0.05),
    "ipod --forecast, turbulent": lambda: ipod_cli.ipod(turbulent(), forecast=True),
    "ipod, very wide": lambda: ipod_cli.ipod(ipod_cli.simulate("random", n=80, p=4200, k=3, seed=6).values),
    "diff, negated": lambda: ipod_cli.diff(*with_signs_changed("grid", (150, 120), 36, 1, seed=7).values),
}


def turbulent():
    """Volatility that swells and fades."""
    values = ipod_cli.simulate("chain", n=600, p=15, k=1, seed=8).values
    return values * np.exp(np.sin(np.arange(600) / 40))[:, None]


def figures(case):
    """A few numbers that any change in the matrix, the graph, the factors or the tests would move."""
    run, data = case.split(", ")
    with warnings.catch_warnings(action="ignore", category=ipod_cli.DataWarning):
        result = (
            OTHERS[case]()
            if case in OTHERS
            else getattr(ipod_cli, RUNS[run][0])(INPUTS[data](), **RUNS[run][1])
        )
    tests = result.tests
    of_tests = {} if tests is None else {"log_p": np.log(tests.p_value).sum(), "q": tests.q_value.sum()}
    if run == "diff":
        return of_tests | {
            "overall": np.log(result.p_value),
            "values": np.abs(tests.partial_correlations).sum(),
        }
    left, right = np.random.default_rng(0).standard_normal((2, len(result.names)))
    return of_tests | {
        "k": result.k,
        "edges": len(result.edges),
        "blend_weight": result.blend_weight or 0,
        "trace": result.precision.diagonal().sum(),
        "precision": np.linalg.norm(result @ right),
        "residual_precision": np.linalg.norm(result.residual_precision @ right),
        "loadings": np.abs(left @ result.loadings).sum(),
        "scores": np.abs(result.scores[0]).sum(),
        "stability": float(np.sum(result.edges.get("stability", 0))),
        "min_variance_risk": result.min_variance_risk or 0,
    }


CASES = [*(f"{run}, {data}" for run in RUNS for data in INPUTS), *OTHERS]


@pytest.mark.parametrize("case", CASES)
def test_the_figures_are_those_recorded(case):
    recorded = json.loads(RECORD.read_text())[case]
    # A forecast's weights come from a numerical optimiser, which stops at its own tolerance.
    # So does EM for gaps, whose single precision also rounds differently from one processor to another.
    tolerance = 2e-2 if "gaps" in case else 1e-3 if "forecast" in case else 1e-6
    assert figures(case) == pytest.approx(recorded, rel=tolerance, abs=tolerance * ("gaps" in case) + 1e-8)


if __name__ == "__main__":
    if (
        json.loads(RECORD.read_text()).get("version") == ipod_cli.__version__
        and "--unreleased" not in sys.argv
    ):
        sys.exit("A version names one method: raise it, or give --unreleased if this one has not gone out.")
    lines = [
        f'"version": "{ipod_cli.__version__}"',
        *(f'"{case}": {json.dumps(figures(case))}' for case in CASES),
    ]
    RECORD.write_text("{\n  " + ",\n  ".join(lines) + "\n}\n")

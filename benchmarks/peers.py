"""Other people's estimators, for the benchmarks. Each is used where it is installed.

R peers need `Rscript` on the PATH, with the packages glassoFast, huge, fastclime, flare, gL0Learn, BDgraph,
qgraph, IsingFit, SpiecEasi or fnets. Nonlinear shrinkage needs the PyPI package non-linear-shrinkage.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.likelihood import penalty_grid
from ipod_cli.evaluation.rivals.spectral import principal_loadings, residual_correlation
from ipod_cli.linalg.precision import Precision

R_NETWORKS = ("gL0Learn", "BDgraph", "qgraph")
R_SOLVERS = ("glassoFast", "huge", "fastclime", "flare")

type Peer = Callable[[Floats, int], Estimate]
"""Takes standardised rows and the number of factors."""


@cache
def has_r_package(name: str) -> bool:
    """Says so on standard error, once, where the package is missing."""
    probe = ["Rscript", "-e", f'quit(status = !nzchar(system.file(package = "{name}")))']
    found = shutil.which("Rscript") is not None and subprocess.run(probe, capture_output=True).returncode == 0
    if not found:
        print(f"Skipping {name}: no Rscript on the PATH has that package.", file=sys.stderr)
    return found


def time_r_solver(name: str, correlation: Floats, lam: float, timeout: float | None = None) -> float:
    """The seconds that one of `R_SOLVERS` spends on one λ, R's start left out. Infinite past `timeout`."""
    try:
        return _run_r(name, correlation, [lam], timeout)[0]
    except subprocess.TimeoutExpired:
        return np.inf


def time_factor_graphical_lasso(values: Floats, k: int, patience: int) -> float:
    """The seconds of a whole tuned fit to raw rows, R's start and the exchange of matrices included."""
    start = time.perf_counter()
    factor_graphical_lasso((values - values.mean(axis=0)) / values.std(axis=0), k, patience)
    return time.perf_counter() - start


def factor_graphical_lasso(rows: Floats, k: int, patience: int = 2) -> Estimate:
    """Principal components, glassoFast on the residual correlations at up to ten λ, BIC, and Woodbury."""
    n, loadings = len(rows), principal_loadings(rows, k)
    correlation, deviations = residual_correlation(rows, loadings)
    precision = _run_r("tuned", correlation, [n, patience, *penalty_grid(correlation, n)])[1][0]
    graph = csr_array((precision + precision.T) / 2 / np.outer(deviations, deviations))
    return Estimate.from_graph(graph, loadings)


def nonlinear_shrinkage(rows: Floats, k: int) -> Estimate:
    """Ledoit and Wolf's analytical formula of 2020."""
    from nonlinshrink import shrink_cov

    precision = np.linalg.inv(shrink_cov(rows))
    return Estimate(Precision.from_matrix((precision + precision.T) / 2))


def ledoit_wolf(rows: Floats, k: int) -> Estimate:
    from sklearn.covariance import LedoitWolf

    precision = np.linalg.inv(LedoitWolf(store_precision=False).fit(rows).covariance_)
    return Estimate(Precision.from_matrix((precision + precision.T) / 2))


def network_estimates(name: str, values: Floats) -> Floats:
    """From one of `R_NETWORKS`, in the units of `values`: a path, a pattern, or one matrix."""
    scale, estimates = values.std(axis=0), _run_r(name, np.corrcoef(values.T), [len(values)])[1]
    return (estimates + estimates.mT) / 2 / np.outer(scale, scale)


def links_from_rows(name: str, values: Floats, k: int = 0, keys: int = 0) -> tuple[float, Floats]:
    """A peer of row_peers.R: its seconds, and matrices that are nonzero at the links that it selects.

    The first `keys` columns are not variables.
    """
    return _run_script("row_peers.R", name, values.T, values.shape[1] - keys, [*values.shape, k])


@cache
def installed_peers() -> dict[str, Peer]:
    peers: dict[str, Peer] = {}
    if has_r_package("glassoFast"):
        peers["Factor graphical lasso"] = factor_graphical_lasso
    if find_spec("nonlinshrink"):
        peers["Nonlinear shrinkage"] = nonlinear_shrinkage
    else:
        print("Skipping nonlinear shrinkage: pip install non-linear-shrinkage", file=sys.stderr)
    return peers | {"Ledoit–Wolf": ledoit_wolf}


def _run_r(
    task: str, correlation: Floats, numbers: list[float], timeout: float | None = None
) -> tuple[float, Floats]:
    # The peers tell a covariance matrix from data by its symmetry.
    symmetric = (correlation + correlation.T) / 2
    return _run_script("peers.R", task, symmetric, p := len(correlation), [p, *numbers], timeout)


def _run_script(
    script: str, task: str, columns: Floats, p: int, numbers: list[float], timeout: float | None = None
) -> tuple[float, Floats]:
    """The task's seconds, and the p × p matrices that it leaves behind."""
    with tempfile.TemporaryDirectory() as folder:
        columns.tofile(file := Path(folder, "matrix"))
        command = ["Rscript", *map(str, [Path(__file__).with_name(script), task, file, *numbers])]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
        if finished.returncode:
            raise RuntimeError(f"{task} failed in R: {finished.stderr.strip()}")
        return float(finished.stdout.split()[-1]), np.fromfile(file).reshape(-1, p, p)

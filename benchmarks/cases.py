"""Data on which a network estimator is easily wrong. The accuracy benchmark and the tests share it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from scipy.signal import butter, filtfilt
from scipy.sparse import csr_array, diags_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.evaluation import graphs
from ipod_cli.linalg.design import Design
from ipod_cli.linalg.precision import Precision

EQUAL_MODULES = (30,) * 10
MIXED_MODULES = (15, 20, 25, 30, 40, 50, 60, 60)

star = graphs.weighted(lambda p, rng: (np.zeros(50, dtype=int), np.arange(1, 51)))


@graphs.weighted
def dense(p: int, rng: Generator) -> graphs.Pairs:
    """Three pairs in ten, at random."""
    rows, columns = np.triu_indices(p, 1)
    linked = rng.random(len(rows)) < 0.3
    return rows[linked], columns[linked]


def cliques(p: int, rng: Generator) -> csr_array:
    """Of five variables each, all correlated alike: a factor would fit each of them exactly."""
    clique = np.arange(p) // 5
    return csr_array(np.where(np.eye(p, dtype=bool), 1, -0.225 * (clique[:, None] == clique)))


def modules_truth(sizes: Sequence[int], seed: int) -> Fit:
    """Each module follows a hidden driver of its own, with loadings from 0.5 to 0.9. There is no edge."""
    module = np.repeat(np.arange(len(sizes)), sizes)
    p, own = len(module), np.random.default_rng(seed).uniform(0.5, 0.9, len(module))
    loadings, residual = (
        np.eye(len(sizes))[module] * own[:, None],
        diags_array(1 / (1 - own**2), format="csr"),
    )
    return Fit(
        method="truth",
        precision=Precision.from_factors(residual, loadings),
        residual_precision=residual,
        loadings=loadings,
        mean=np.zeros(p),
        scale=np.ones(p),
        positive_definite=True,
    )


def modules(sizes: Sequence[int], n: int, seed: int) -> Floats:
    truth, rng = modules_truth(sizes, seed), np.random.default_rng([seed, n])
    noise = rng.standard_normal((n, sum(sizes))) / np.sqrt(truth.residual_precision.diagonal())
    return rng.standard_normal((n, len(sizes))) @ truth.loadings.T + noise


def with_gaps(values: Floats, share: float, seed: int = 0) -> Floats:
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def _in_groups(noise: Floats, size: int) -> Observations:
    """As --covariates leaves them."""
    design = Design(np.arange(len(noise)) // size, np.empty((len(noise), 0)))
    return Observations(design.within(noise), design=design)


def _with_numeric_covariates(noise: Floats, covariates: Floats) -> Observations:
    design = Design.of(np.zeros(len(noise), int), covariates - covariates.mean(axis=0))
    return Observations(noise - design.basis @ (design.basis.T @ noise), design=design)


def _band_passed(noise: Floats) -> Observations:
    """From 0.01 to 0.1 Hz, at a scan every two seconds."""
    filtered = filtfilt(*butter(4, [0.04, 0.4], "band"), noise, axis=0)[100:-100]
    return Observations(filtered / filtered.std())


Normal = Callable[[tuple[int, int]], Floats]

DEPENDENT_ROWS: dict[str, Callable[[Normal], Observations]] = {
    "120 × 300, pairs as a covariate": lambda normal: _in_groups(normal((120, 300)), 2),
    "200 × 20, pairs as a covariate": lambda normal: _in_groups(normal((200, 20)), 2),
    "200 × 20, batches of four": lambda normal: _in_groups(normal((200, 20)), 4),
    "100 × 300, 40 numeric covariates": lambda normal: _with_numeric_covariates(
        normal((100, 300)), normal((100, 40))
    ),
    "60 × 300, each row twice": lambda normal: Observations(normal((30, 300)).repeat(2, axis=0)),
    "60 × 300, technical replicates": lambda normal: Observations(
        normal((30, 300)).repeat(2, axis=0) + normal((60, 300)) / 10
    ),
    "60 × 300, replicates far apart": lambda normal: Observations(
        np.tile(normal((30, 300)), (2, 1)) + normal((60, 300)) / 10
    ),
    "6,000 × 40, the file twice": lambda normal: Observations(np.tile(normal((3000, 40)), (2, 1))),
    "200 × 300, band-pass filtered": lambda normal: _band_passed(normal((400, 300))),
    "6 × 200": lambda normal: Observations(normal((6, 200))),
}
"""Independent variables of unit variance, from a source of standard normal arrays."""


def with_outlying_rows(values: Floats, seed: int) -> Floats:
    """Five rows become noise ten times the size of the rest."""
    rng, spoilt = np.random.default_rng(seed), values.copy()
    spoilt[rng.choice(len(values), 5, replace=False)] = 10 * rng.standard_normal((5, values.shape[1]))
    return spoilt

"""Rows of people who differ, series that drive each other, and series that a filter has been through."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from ipod_cli.arrays import Floats
from ipod_cli.evaluation.scenarios import draw


def partial_correlations(precision: Floats) -> Floats:
    roots = np.sqrt(precision.diagonal())
    return -precision / np.outer(roots, roots)


def population(family: str, p: int, seed: int) -> Floats:
    """The covariance that people have on average."""
    return np.linalg.inv(draw(family, 10, p, seed=seed).truth.residual_precision.toarray())


def people(covariance: Floats, count: int, rows: int, rng: Generator, alike: int = 30) -> pd.DataFrame:
    """Each has means of their own, an autocorrelation of 0.3, and a covariance from a Wishart law.

    That has `alike` degrees of freedom beyond p, and its mean is the population's.
    """
    p, frames = len(covariance), []
    for person in range(count):
        root = rng.multivariate_normal(np.zeros(p), covariance, alike + p, method="cholesky")
        noise = rng.standard_normal((rng.integers(rows // 2, 3 * rows // 2) + 20, alike + p))
        values = _autoregressive(noise @ root / np.sqrt(alike + p), 0.3 * np.eye(p))[20:]
        frames.append(pd.DataFrame(values + rng.normal(0, 2, p)).assign(person=f"p{person}"))
    return pd.concat(frames, ignore_index=True)


def series(
    family: str, n: int, p: int, k: int, seed: int, tail_df: float = np.inf
) -> tuple[Floats, Floats, Floats]:
    """A sparse VAR(1) beneath persistent factors: its rows, Ωε, and A with a row for each target.

    A variable has a link from 1.5 others on average, of 0.2 to 0.4 in size, and an own lag of up to 0.7.
    """
    rng, covariance = np.random.default_rng(seed), population(family, p, seed)
    coefficients = (
        (rng.random((p, p)) < 1.5 / p) * rng.uniform(0.2, 0.4, (p, p)) * rng.choice([-1, 1], (p, p))
    )
    np.fill_diagonal(coefficients, rng.uniform(0, 0.7, p))
    coefficients *= min(1, 0.9 / abs(np.linalg.eigvals(coefficients)).max())
    errors = rng.multivariate_normal(np.zeros(p), covariance, n + 100, method="cholesky")
    if tail_df < np.inf:  # Calm and stormy spells of twenty rows.
        errors /= np.sqrt(rng.chisquare(tail_df, n // 20 + 6) / tail_df).repeat(20)[: n + 100, None]
    factors = _autoregressive(rng.standard_normal((n + 100, k)), np.eye(k) / 2)
    values = _autoregressive(errors, coefficients) + factors @ rng.normal(0, 0.7, (k, p))
    precision = np.linalg.inv(covariance)
    return values[100:], precision * (abs(precision) > 1e-9), coefficients


def band_passed(n: int, p: int, rng: Generator, low: float = 0.02, high: float = 0.2) -> Floats:
    """Independent series, with only the frequencies between these, in cycles a row."""
    frequencies, spectra = np.fft.rfftfreq(4 * n), np.fft.rfft(rng.standard_normal((4 * n, p)), axis=0)
    return np.fft.irfft(spectra * ((low < frequencies) & (frequencies < high))[:, None], axis=0)[:n]


def in_time_subspace(real: Floats, p: int, rng: Generator) -> Floats:
    """Independent series that keep to the dimensions of a denoised scan, rounded as it is."""
    left, sizes, _ = np.linalg.svd((real - real.mean(axis=0)) / real.std(axis=0), full_matrices=False)
    basis = left[:, sizes > 0.01 * sizes[0]]
    return (basis @ rng.standard_normal((basis.shape[1], p))).round(4)


def _autoregressive(errors: Floats, coefficients: Floats) -> Floats:
    values = errors.copy()
    for t in range(1, len(values)):
        values[t] += coefficients @ values[t - 1]
    return values

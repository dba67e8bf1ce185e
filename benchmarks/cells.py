"""Gaussian rows as a survey, an assay or a sequencer would record them, and rows from other laws."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtri

from ipod_cli.arrays import Floats

type Recording = Callable[[Floats, Generator], Floats]
"""From standardised rows."""


def _graded(*shares_above: float) -> Recording:
    """The commonest item has these shares above its thresholds. Others have down to a third of them."""

    def record(z: Floats, rng: Generator) -> Floats:
        thresholds = -ndtri(np.outer(rng.uniform(1 / 3, 1, z.shape[1]), shares_above))
        return np.sum(z[..., None] > thresholds, axis=2, dtype=float)

    return record


def _rates(z: Floats, rng: Generator) -> Floats:
    return np.exp(z + rng.normal(0, 1, z.shape[1]) + rng.normal(0, 0.6, (len(z), 1)))


def _composition(z: Floats, rng: Generator) -> Floats:
    parts = np.exp(2 * z + rng.normal(0, 2, z.shape[1]))
    return parts / parts.sum(axis=1, keepdims=True)


def _reads(z: Floats, rng: Generator) -> Floats:
    return rng.multinomial(rng.lognormal(7.5, 0.6, len(z)).astype(int), _composition(z, rng)).astype(float)


def _above_a_limit(z: Floats, rng: Generator) -> Floats:
    return np.where(z > rng.uniform(-1, 0.5, z.shape[1]), z + 5, 0)


RECORDINGS: dict[str, Recording] = {
    "five levels": _graded(0.95, 0.75, 0.45, 0.2),
    "four levels with a floor": _graded(0.55, 0.25, 0.08),
    "binary": _graded(0.5),
    "censored": _above_a_limit,
    "single cells": lambda z, rng: rng.poisson(_rates(z, rng)).astype(float),
    "taxa": _reads,
    "proportions": _composition,
    "rounded proportions": lambda z, rng: (reads := _reads(z, rng)) / reads.sum(axis=1, keepdims=True),
}
OTHER_LAWS: dict[str, Recording] = {
    "negative binomial": lambda z, rng: rng.poisson(_rates(z, rng) * rng.gamma(3, 1 / 3, z.shape)).astype(
        float
    ),
    "structural zeros": lambda z, rng: (
        rng.poisson(3 * _rates(z, rng)) * (rng.random(z.shape) > 0.2).astype(float)
    ),
}


def recorded(name: str, values: Floats, seed: int) -> Floats:
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    return (RECORDINGS | OTHER_LAWS)[name](standard, np.random.default_rng(seed))


def ising(precision: Floats, n: int, seed: int) -> Floats:
    """By Gibbs sampling. The couplings of the ±1 spins are the partial correlations."""
    rng, roots = np.random.default_rng(seed), np.sqrt(precision.diagonal())
    couplings, fields = (
        np.eye(len(roots)) - precision / np.outer(roots, roots),
        rng.uniform(-0.3, 0, len(roots)),
    )
    spins = rng.choice([-1.0, 1.0], (n, len(roots)))
    for j in np.tile(np.arange(len(roots)), 100):
        spins[:, j] = np.where(rng.random(n) < expit(2 * (spins @ couplings[j] + fields[j])), 1, -1)
    return (spins + 1) / 2

"""The number of factors, from the eigenvalues alone."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ipod_cli.arrays import Floats
from ipod_cli.estimators.edges.discovery import LEVEL
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.estimators.sample.rows import Rows
from ipod_cli.linalg.dense import gram
from ipod_cli.runtime.workers import Workers


def most_factors(eigenvalues: Floats, asked: int | None = None) -> int:
    """The largest K to consider. The default stays in the upper half, away from the tiny eigenvalues."""
    m = len(eigenvalues)
    default = min(max(int((eigenvalues > eigenvalues.mean()).sum()), m // 3), m // 2, 50)
    return max(0, min(default if asked is None else asked, m - 2))


def ratio(eigenvalues: Floats, most: int) -> int:
    """argmax μⱼ/μⱼ₊₁. A mock μ₀ lets 0 win (Ahn and Horenstein 2013)."""
    values = _with_mock(eigenvalues)
    return int((values[: most + 1] / values[1 : most + 2]).argmax())


def growth(eigenvalues: Floats, most: int) -> int:
    """argmax ln(V(j−1)/V(j)) / ln(V(j)/V(j+1)), with V(j) = Σᵢ>ⱼ μᵢ."""
    rates = -np.diff(np.log(_tail_sums(_with_mock(eigenvalues))[: most + 3]))
    return int((rates[:-1] / rates[1:]).argmax()) if most else 0


def bai_ng(variant: int, sample: Sample, most: int) -> int:
    """argmin ln V(j) + j·g, for the penalties g of IC1, IC2 and IC3 (Bai and Ng 2002)."""
    c, m = 1 / sample.n + 1 / sample.p, min(sample.n - 1, sample.p)
    penalty = (-c * np.log(c), c * np.log(m), np.log(m) / m)[variant - 1]
    return int((np.log(_tail_sums(sample.spectrum)[: most + 1]) + penalty * np.arange(most + 1)).argmin())


def onatski(eigenvalues: Floats, most: int) -> int:
    """The last gap above twice the slope of μⱼ on (j − 1)^⅔ at the bulk's edge (Onatski 2010)."""
    k = most
    for _ in range(4 if most else 0):
        edge = eigenvalues[k : k + 5]
        slope = np.polyfit((k + np.arange(len(edge))) ** (2 / 3), edge, 1)[0]
        wide = np.flatnonzero(-np.diff(eigenvalues[: most + 1]) > 2 * abs(slope))
        k = int(wide.max(initial=-1)) + 1
    return k


def parallel_analysis(sample: Sample, most: int, seed: int, workers: Workers) -> int:
    """The leading eigenvalues that exceed their 95th percentile in data with each column shuffled."""
    seeds = np.random.SeedSequence(seed).spawn(round(1 / LEVEL) - 1)  # Their largest gives an exact test.
    sizes = np.sqrt(sample.covariance.total_variances)
    chance = np.max(workers.map(_shuffled_eigenvalues, seeds, sample.rows, sizes), axis=0)
    return int(np.append(sample.spectrum[:most] > chance[:most], False).argmin())


def _shuffled_eigenvalues(seed: np.random.SeedSequence, rows: Rows, sizes: Floats) -> Floats:
    rng = np.random.default_rng(seed)
    if not rows.is_reduced:
        shuffled = rng.permuted(rows.values, axis=0)
    else:  # Reduced rows can't be shuffled, but with so many the result would be a Gaussian one.
        noise = Rows.gaussian(rows.divisor, len(sizes), rng).values
        shuffled = noise * sizes / np.linalg.norm(noise, axis=0)
    tall = shuffled if len(shuffled) > len(sizes) else shuffled.T
    return np.linalg.eigvalsh(gram(tall, Workers()))[::-1].astype(float)


def rules(sample: Sample, most: int, seed: int, workers: Workers) -> dict[str, Callable[[], int]]:
    """Every criterion by name, each to be computed when called."""
    return _formulas(sample, most) | {"parallel": partial(parallel_analysis, sample, most, seed, workers)}


def proposals(sample: Sample, most: int) -> list[int]:
    """The answers of the criteria that need no random draws."""
    return [rule() for rule in _formulas(sample, most).values()]


def _formulas(sample: Sample, most: int) -> dict[str, Callable[[], int]]:
    return {
        "ratio": partial(ratio, sample.spectrum, most),
        "growth": partial(growth, sample.spectrum, most),
        **{f"ic{variant}": partial(bai_ng, variant, sample, most) for variant in (1, 2, 3)},
        "onatski": partial(onatski, sample.spectrum, most),
    }


def _with_mock(eigenvalues: Floats) -> Floats:
    return np.append(eigenvalues.sum() / np.log(max(len(eigenvalues), 2)), eigenvalues)


def _tail_sums(eigenvalues: Floats) -> Floats:
    return eigenvalues[::-1].cumsum()[::-1]

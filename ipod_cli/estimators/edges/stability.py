"""How often each edge is chosen again from part of the rows."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.runtime.workers import Workers

_SHARE = 2 / 3
"""Half the rows, the usual choice, lose too many true edges."""


def selection_frequencies(
    problem: Problem, residual: csr_array, links: Callable[[Sample, Workers], csr_array], workers: Workers
) -> csr_array:
    """On the pattern of `residual`. `links` is nonzero at the edges chosen from a sample."""
    seeds = np.random.SeedSequence(problem.options.seed).spawn(problem.options.stability)
    with workers.stage("refitting on subsamples"):
        chosen = workers.distribute(_chosen_again, seeds, problem, residual, links, workers)
    frequencies = csr_array(
        (np.mean(chosen, axis=0), residual.indices, residual.indptr), shape=residual.shape
    )
    frequencies.setdiag(1)
    return problem.restored_matrix(frequencies)


def _chosen_again(
    seed: np.random.SeedSequence,
    problem: Problem,
    residual: csr_array,
    links: Callable[[Sample, Workers], csr_array],
    workers: Workers,
) -> Floats:
    rows = problem.weighted_rows
    units = rows.units()
    count = units.max() + 1
    kept = np.random.default_rng(seed).permutation(count) < round(_SHARE * count)
    found = links(problem.weighted.of_some(rows[kept[units]], workers), workers)
    return found[residual.tocoo().coords] != 0

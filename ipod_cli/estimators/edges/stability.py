"""How often each edge is chosen again from part of the rows."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.runtime.workers import Workers

type Links = Callable[[Sample, Workers], csr_array]
"""Nonzero at the edges chosen from a sample."""

_SHARE = 2 / 3
"""Half the rows, the usual choice, lose too many true edges."""


def selection_frequencies(problem: Problem, residual: csr_array, links: Links) -> csr_array:
    """On the pattern of `residual`."""
    workers = problem.workers
    seeds = np.random.SeedSequence(problem.options.seed).spawn(problem.options.stability)
    with workers.stage("refitting on subsamples"):
        chosen = workers.distribute(_chosen_again, seeds, problem.sample, residual, links, workers)
    frequencies = csr_array(
        (np.mean(chosen, axis=0), residual.indices, residual.indptr), shape=residual.shape
    )
    frequencies.setdiag(1)
    return problem.restored_matrix(frequencies)


def _chosen_again(
    seed: np.random.SeedSequence, sample: Sample, residual: csr_array, links: Links, workers: Workers
) -> Floats:
    clusters = sample.rows.numbered_clusters()
    count = clusters.max() + 1
    kept = np.random.default_rng(seed).permutation(count) < round(_SHARE * count)
    subsample = sample.of_some(np.flatnonzero(kept[clusters]), workers)
    return links(subsample, workers)[residual.tocoo().coords] != 0

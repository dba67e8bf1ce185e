"""How often each edge is chosen again from part of the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats
from ipod_cli.estimators.latent.completion import Completion
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.sample.moments import Sample
from ipod_cli.runtime.workers import Workers

type Links[Whole] = Callable[[Whole, Workers], csr_array]
"""Nonzero at the edges chosen from a sample."""

_SHARE = 2 / 3
"""Half the rows, the usual choice, lose too many true edges."""


def selection_frequencies[Whole: (Sample, Sample | Completion)](
    problem: Problem, whole: Whole, residual: csr_array, links: Links[Whole]
) -> csr_array:
    """On the pattern of `residual`. Given a completion, each subsample gets expected rows of its own."""
    workers = problem.workers
    seeds = np.random.SeedSequence(problem.options.seed).spawn(problem.options.stability)
    with workers.stage("refitting on subsamples"):
        chosen = workers.distribute(_chosen_again, seeds, whole, residual, links, workers)
    frequencies = csr_array(
        (np.mean(chosen, axis=0), residual.indices, residual.indptr), shape=residual.shape
    )
    frequencies.setdiag(1)
    return problem.restored_matrix(frequencies)


def _chosen_again(
    seed: np.random.SeedSequence,
    whole: Sample | Completion,
    residual: csr_array,
    links: Links[Any],
    workers: Workers,
) -> Floats:
    clusters = (whole.sample if isinstance(whole, Completion) else whole).rows.numbered_clusters()
    count = clusters.max() + 1
    kept = np.random.default_rng(seed).permutation(count) < round(_SHARE * count)
    subsample = whole.of_some(np.flatnonzero(kept[clusters]), workers)
    return links(subsample, workers)[residual.tocoo().coords] != 0

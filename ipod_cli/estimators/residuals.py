"""A problem's rows one by one, less their factors, for the tests that need each row's influence."""

import numpy as np

from ipod_cli.arrays import Floats, Indices
from ipod_cli.estimators.edges.clustering import Clusters
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Search
from ipod_cli.linalg.design import Design


def rows_and_drivers(problem: Problem, search: Search) -> tuple[Floats, Floats]:
    """Layers × positions × the variables, and the same of the weighted intercept and the factor scores.

    Where cells are inexact, the layers after the first are probes.
    """
    source, workers = problem.source, problem.workers
    assert source is not None
    rows = source.read(np.arange(len(source.values)), True)
    layers = problem.completion.row_by_row(True, workers) if problem.completion else rows.values[None]
    drivers = np.zeros((*layers.shape[:2], 1))
    drivers[0, :, 0] = rows.intercept
    if search.covariance.k:
        residual = search.quick_residual(workers)
        scores = layers @ (residual @ search.covariance.loadings / search.sample.scale[:, None])
        drivers = np.concatenate([drivers, scores / scores[0].std(axis=0)], axis=2)
    return layers, drivers


def contrasts(layers: Floats, drivers: Floats) -> tuple[Floats, Indices]:
    """What a regression on the drivers leaves, and the rows that these contrasts stand for."""
    centred = drivers[0] - drivers[0].mean(axis=0)
    design = Design.of(np.zeros(len(centred), np.int64), centred)
    coordinates = design.basis.T @ layers[0]
    slopes = np.linalg.pinv(design.basis.T @ centred) @ coordinates
    probes = layers[1:, design.kept] - drivers[1:, design.kept] @ slopes
    return np.vstack([design.contrasts(layers[0] - design.basis @ coordinates)[None], probes]), design.kept


def standardised(layers: Floats) -> Floats:
    return layers / np.sqrt(np.mean(layers**2, axis=1).sum(axis=0) + 1e-100)


def subject_clusters(problem: Problem, search: Search) -> Clusters | None:
    """None unless variances can be taken across subjects."""
    if not (problem.source and (panel := problem.source.panel) and panel.is_clustered):
        return None
    layers, kept = contrasts(*rows_and_drivers(problem, search))
    return Clusters.of(np.ascontiguousarray(standardised(layers).transpose(0, 2, 1)), panel[kept])

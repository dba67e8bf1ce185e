"""Four tests of a row, and one p-value from them.

A move of one factor, or of one cell, drowns among hundreds of directions in the row's distance. So each has a
test of its own, and a share of the error rate (a weighted Šidák correction).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import fdtrc, stdtr

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.estimators.fit import Calibration
from ipod_cli.estimators.values.calibration import studentised
from ipod_cli.linalg.marginal import Marginal, marginals
from ipod_cli.linalg.precision import Precision

SHARES = {"row": 0.3, "market": 0.4, "factor": 0.1, "cell": 0.2}
_LEAST_DEGREES_OF_FREEDOM = 7
"""Of a factor's law. A distance can have a heavier tail, from directions that hardly vary, as in yields."""


@dataclass(frozen=True)
class Surprises:
    """For each row, over its observed cells. NaN where it has none."""

    cells: Indices
    log_dets: Floats
    distances: Floats
    factors: Floats
    """Rows × factors, in standard deviations."""
    worst: Indices
    errors: Floats
    """Of the `worst` cell given the rest of its row, in standard deviations and before any clipping."""
    studentised_errors: Floats

    @classmethod
    def of(cls, deviations: Floats, unclipped: Floats, precision: Precision, exposures: Floats) -> Self:
        """Along a direction b, z = b′Ωx/√(b′Ωb). That is a factor's exposures, or a single cell."""
        gaps, n = np.isnan(deviations), len(deviations)
        cells, worst = np.count_nonzero(~gaps, axis=1), np.zeros(n, np.int64)
        log_dets, distances, errors, whole = np.full((4, n), np.nan)
        factors = np.full((n, exposures.shape[1]), np.nan)
        for rows, marginal in marginals(precision, gaps):
            if not cells[rows[0]]:
                continue
            columns = np.nan_to_num(np.hstack([deviations[rows].T, unclipped[rows].T, exposures]))
            parts = [len(rows), 2 * len(rows)]
            products = marginal @ columns
            distances[rows], whole[rows], sizes = np.split(np.einsum("ij,ij->j", columns, products), parts)
            of_rows, of_unclipped, _ = np.split(products, parts, axis=1)
            log_dets[rows], factors[rows] = marginal.log_det, of_rows.T @ exposures / np.sqrt(sizes + 1e-100)
            worst[rows], errors[rows] = _worst_cells(of_unclipped, marginal, gaps[rows[0]])
        return cls(cells, log_dets, distances, factors, worst, errors, studentised(errors, whole, cells))

    def p_values(self, calibration: Calibration) -> tuple[Floats, Indices]:
        """Each row's, and the place in SHARES of the test that gave it."""
        cells, nu = self.cells.clip(1), calibration.degrees_of_freedom
        row = fdtrc(cells, nu, self.distances / (cells * calibration.level))
        if np.isnan(calibration.cell_scale):
            return row, np.zeros(len(row), np.int64)
        # A factor's variance is not flattered as a distance is, so its t law has the matrix's own variance.
        nu = max(nu, _LEAST_DEGREES_OF_FREEDOM)
        factors = 2 * stdtr(nu, -abs(self.factors) / np.sqrt(1 - 2 / nu))
        tail = np.minimum(calibration.cell_degrees_of_freedom, (cells - 1).clip(1))
        cell = 2 * stdtr(tail, -abs(self.studentised_errors) / calibration.cell_scale)
        count = factors.shape[1]
        least = row, factors[:, :1].min(axis=1, initial=1), factors[:, 1:].min(axis=1, initial=1), cell
        counts = np.broadcast_arrays(1, min(count, 1), max(count - 1, 0), cells)
        shares = np.array([*SHARES.values()])[:, None] * np.greater(counts, 0)
        exponents = (counts * shares.sum(axis=0) / shares.clip(1e-100)).clip(1)
        adjusted = -np.expm1(exponents * np.log1p(-np.minimum(least, 1 - 1e-16)))
        return adjusted.min(axis=0), adjusted.argmin(axis=0)


def _worst_cells(products: Floats, marginal: Marginal, gaps: Mask) -> tuple[Indices, Floats]:
    errors = products / np.sqrt(np.where(gaps, 1, marginal.diagonal))[:, None]
    worst = np.where(gaps[:, None], -1, abs(errors)).argmax(axis=0)
    return worst, errors[worst, np.arange(len(worst))]

"""Many small least-squares regressions at once, from submatrices of one correlation matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ipod_cli.arrays import Floats, Indices, Mask
from ipod_cli.linalg.covariance import Covariance
from ipod_cli.runtime.kernels import kernel

COLLINEAR = 1e-10
"""A regressor with less variance than this, given the earlier ones, is left out."""
PAIRS_PER_TASK = 2048
_LANES = 32
"""Regressions are factorised side by side, since each is too small for SIMD on its own."""

_Layout = tuple[Floats, Indices, Indices]
"""The covariance of entries a and b of one list is cells[starts[a] + places[b]]."""


@dataclass(frozen=True)
class Submatrices:
    """The covariances within some lists of variables. List s has the entries bounds[s]:bounds[s + 1]."""

    bounds: Indices
    layout: _Layout

    @classmethod
    def of(cls, matrix: Covariance | Floats, bounds: Indices, members: Indices) -> Self:
        """A dense matrix is read in place."""
        bounds, members = bounds.astype(np.int64, copy=False), members.astype(np.int64, copy=False)
        if not isinstance(matrix, Covariance):
            return cls(bounds, (matrix.ravel(), members * len(matrix), members))
        sizes = np.diff(bounds)
        widths, places = sizes.repeat(sizes), np.arange(len(members)) - bounds[:-1].repeat(sizes)
        return cls(bounds, (matrix.submatrices_of(bounds, members), widths.cumsum() - widths, places))

    def entries(self, first: Indices, second: Indices) -> Floats:
        """The covariances of some pairs of entries, each pair within one list."""
        cells, starts, places = self.layout
        return cells[starts[first] + places[second]]

    def regress(
        self, responses: Indices, is_regressor: Mask, with_coefficients: bool = True
    ) -> tuple[Floats, Floats]:
        """In each list, regress r entries on the others that are marked. `responses` is r × lists.

        Returns the residuals' covariances, r × r × lists, and their coefficients, r × entries. A residual is
        its response, with a coefficient of 1, less the fitted values.
        """
        count, lists = responses.shape
        is_regressor = is_regressor.copy()
        is_regressor[responses] = False
        regressors = np.flatnonzero(is_regressor)
        sizes = np.diff(bounds := regressors.searchsorted(self.bounds))
        covariances = np.empty((count, count, lists))
        coefficients = np.zeros((count, len(is_regressor) * with_coefficients))
        width = sizes.max(initial=0) + count
        scratch = np.empty((width, width, _LANES)), np.empty((2, _LANES)), np.empty((_LANES, width), np.int64)
        problems = np.argsort(sizes, kind="stable"), bounds, regressors, np.ascontiguousarray(responses)
        _factorise(self.layout, *problems, covariances, coefficients, *scratch)
        return covariances, coefficients

    def bilinear(self, left: Floats, right: Floats) -> Floats:
        """u′Cv for each list, where u and v have a value for each entry."""
        products = np.zeros(len(self.bounds) - 1)
        _bilinear(self.layout, self.bounds, left, right, products)
        return products


@kernel
def _factorise(
    layout: _Layout,
    by_size: Indices,
    bounds: Indices,
    regressors: Indices,
    responses: Indices,
    covariances: Floats,
    coefficients: Floats,
    lower: Floats,
    lanes: Floats,
    entries: Indices,
) -> None:
    # Cholesky's method on the regressors leaves the responses' Schur complement in the last rows. Short lists
    # are padded at the front with zeros, which like collinear regressors get a zero column.
    (cells, starts, places), total, reciprocal = layout, lanes[0], lanes[1]
    for base in range(0, len(by_size), _LANES):
        batch = by_size[base : base + _LANES]
        most = bounds[batch[-1] + 1] - bounds[batch[-1]]
        size = most + len(responses)
        for lane, s in enumerate(batch):
            pad = most - bounds[s + 1] + bounds[s]
            for a in range(size):
                if a >= pad:
                    entries[lane, a] = regressors[bounds[s] + a - pad] if a < most else responses[a - most, s]
                for b in range(min(pad, a + 1)):
                    lower[a, b, lane] = 0.0
                for b in range(pad, a + 1):
                    lower[a, b, lane] = cells[starts[entries[lane, a]] + places[entries[lane, b]]]
        for b in range(size):
            for a in range(b, size):
                for lane in range(len(batch)):
                    total[lane] = lower[a, b, lane]
                for k in range(min(b, most)):
                    for lane in range(len(batch)):
                        total[lane] -= lower[a, k, lane] * lower[b, k, lane]
                for lane in range(len(batch) if a == b else 0):
                    inverse_root = 1 / np.sqrt(total[lane]) if total[lane] > COLLINEAR else 0.0
                    reciprocal[lane] = inverse_root if b < most else 1.0
                for lane in range(len(batch)):
                    lower[a, b, lane] = total[lane] * reciprocal[lane]
        for lane, s in enumerate(batch):
            for r in range(len(responses)):
                for q in range(r + 1):
                    covariances[r, q, s] = covariances[q, r, s] = lower[most + r, most + q, lane]
            for r in range(len(responses) if coefficients.size else 0):
                coefficients[r, responses[r, s]] = 1.0
                for b in range(most - 1, -1, -1):
                    if lower[b, b, lane] > 0:
                        rest = lower[most + r, b, lane]
                        for a in range(b + 1, most):
                            rest += lower[a, b, lane] * coefficients[r, entries[lane, a]]
                        coefficients[r, entries[lane, b]] = -rest / lower[b, b, lane]


@kernel
def _bilinear(layout: _Layout, bounds: Indices, left: Floats, right: Floats, products: Floats) -> None:
    cells, starts, places = layout
    for s in range(len(products)):
        for a in range(bounds[s], bounds[s + 1]):
            for b in range(bounds[s], bounds[s + 1] if left[a] else 0):
                products[s] += left[a] * cells[starts[a] + places[b]] * right[b]

"""The Gaussian law of some rows' latent values, once each inexact cell has a Gaussian likelihood, or site.

Its precision matrix is A = Ω ⊗ R + diag(τ), where τ holds the sites' precisions and R is the precision matrix
of one variable's rows. Exact cells stay where they are. Arrays are variables × rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ipod_cli.arrays import Floats, Indices, Mask, Singles
from ipod_cli.linalg.krylov import function_times
from ipod_cli.linalg.precision import Precision
from ipod_cli.runtime.kernels import kernel

_MEAN_ERROR, _DRAW_ERROR = 2e-3, 2e-2
"""For the typical cell, in its standard deviations."""


@dataclass(frozen=True)
class Innovations:
    """Row t gives the innovation own[t] · xₜ − past[t] · xₜ₋₁. These are independent, so they define R."""

    own: Floats
    past: Floats

    @classmethod
    def independent(cls, n: int) -> Self:
        return cls(np.ones(n), np.zeros(n))

    def __getitem__(self, run: slice) -> Self:
        return type(self)(self.own[run], self.past[run])

    @cached_property
    def is_white(self) -> bool:
        return bool((self.own == 1).all() and not self.past.any())

    @cached_property
    def diagonal(self) -> Floats:
        """Of R."""
        return self.own**2 + np.append(self.past[1:], 0) ** 2

    def of[Array: (Floats, Singles)](self, x: Array) -> Array:
        innovations = x if self.is_white else x * self.own.astype(x.dtype)
        if self.past.any():
            innovations[..., 1:] -= x[..., :-1] * self.past[1:].astype(x.dtype)
        return innovations

    def precision_times[Array: (Floats, Singles)](self, x: Array) -> Array:
        """xR."""
        if not self.past.any():
            return x if self.is_white else x * self.diagonal.astype(x.dtype)
        product, beside = x * self.diagonal.astype(x.dtype), (self.own * self.past)[1:].astype(x.dtype)
        product[..., 1:] -= x[..., :-1] * beside
        product[..., :-1] -= x[..., 1:] * beside
        return product


@dataclass(frozen=True)
class Prior:
    """Ω with a unit diagonal. Single precision is enough, since the solves are rough and are repeated."""

    spreads: Floats
    """Each variable's standard deviation given the others."""
    sparse: csr_array
    basis: Singles
    weights: Singles

    @classmethod
    def of(cls, precision: Precision) -> Self:
        spreads = precision.diagonal() ** -0.5
        unit, single = precision.scaled(spreads), np.float32
        return cls(
            spreads,
            unit.sparse.astype(single),
            unit.basis.astype(single, order="C"),
            unit.weights.astype(single),
        )

    def times(self, x: Singles) -> Singles:
        flat = x.reshape(len(x), -1)
        product = self.sparse @ flat
        if len(self.weights):
            product += self.basis @ (self.weights[:, None] * (self.basis.T @ flat))
        return product.reshape(x.shape)


class Posterior:
    """In units of the prior's `spreads`, and as deviations from its mean."""

    def __init__(
        self, prior: Prior, innovations: Innovations, is_free: Mask, site_precisions: Singles
    ) -> None:
        self._prior, self._innovations = prior, innovations
        variances = np.divide(is_free, innovations.diagonal.astype(np.float32) + site_precisions, order="C")
        # Scaling A to a unit diagonal is Jacobi's preconditioner.
        self._scales, self._sites = (
            np.sqrt(variances)[:, None],
            np.multiply(variances, site_precisions, order="C")[:, None],
        )
        self._is_free, self._size = is_free[:, None], np.sqrt(np.count_nonzero(is_free))

    def solve(self, gradient: Singles) -> Singles:
        """A⁻¹ · gradient."""
        solved = function_times(
            self._times, np.reciprocal, self._scales * gradient[:, None], _MEAN_ERROR * self._size
        )
        return (self._scales * solved)[:, 0]

    def draws(self, noise: Singles) -> Singles:
        """Variables × draws × rows, with covariance A⁻¹ where the noise is white."""
        error = _DRAW_ERROR * self._size
        return self._scales * function_times(self._times, lambda x: x**-0.5, noise * self._is_free, error)

    def log_dets(self, noise: Singles) -> Floats:
        """Each row's part of ln det A, from white noise (Ubaru, Chen and Saad 2017)."""
        noise = noise * self._is_free
        # Adding 1 keeps the first step from being 0, which would pass for convergence.
        logs = function_times(self._times, lambda x: 1 + np.log(x), noise, _MEAN_ERROR * self._size) - noise
        diagonal = -2 * np.log(np.where(self._is_free, self._scales, 1), dtype=float)
        return np.einsum("jdt,jdt->t", noise, logs, dtype=float) + diagonal.sum(axis=(0, 1))

    def couplings(self, draws: Singles) -> Floats:
        """Two sums for each variable, whose ratio is its cavities' mean precision.

        A cell with posterior variance v and cavity precision λ has 1/v = λ + τ. The diagonal of A · A⁻¹ = I
        then gives λv as the covariance of its draws with their product by the prior's precision.
        """
        products = self._prior.times(self._innovations.precision_times(draws))
        squares = np.einsum("jdt,jdt->jt", draws, draws) @ self._innovations.diagonal
        return np.array([np.einsum("jdt,jdt->j", products, draws), squares])

    def _times(self, x: Singles) -> Singles:
        prior, coupled = self._prior, self._innovations.precision_times(self._scales * x)
        flat, product = coupled.reshape(len(x), -1), np.empty_like(x)
        links = prior.sparse.indptr, prior.sparse.indices, prior.sparse.data
        scores = prior.weights[:, None] * (prior.basis.T @ flat)
        _multiply(
            links,
            prior.basis,
            scores,
            flat,
            self._scales[:, 0],
            self._sites[:, 0],
            x,
            np.empty_like(flat[0]),
            product,
        )
        return product


@kernel
def _multiply(
    links: tuple[Indices, Indices, Singles],
    basis: Singles,
    scores: Singles,
    coupled: Singles,
    scales: Singles,
    sites: Singles,
    x: Singles,
    total: Singles,
    product: Singles,
) -> None:
    """scales · (Ω @ coupled) + sites · x, in one pass over the memory."""
    (starts, columns, entries), (p, draws, rows) = links, x.shape
    for j in range(p):
        for t in range(len(total)):
            total[t] = 0
        for e in range(starts[j], starts[j + 1]):
            entry, other = entries[e], coupled[columns[e]]
            for t in range(len(total)):
                total[t] += entry * other[t]
        for k in range(len(scores)):
            entry, other = basis[j, k], scores[k]
            for t in range(len(total)):
                total[t] += entry * other[t]
        for draw in range(draws):
            own, given, out, scale, site = (
                total[draw * rows :],
                x[j, draw],
                product[j, draw],
                scales[j],
                sites[j],
            )
            for t in range(rows):
                out[t] = scale[t] * own[t] + site[t] * given[t]

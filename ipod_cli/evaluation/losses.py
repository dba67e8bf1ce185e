"""How far an estimate is from a known truth."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.linalg import LinearOperator, eigsh

from ipod_cli.errors import InputError
from ipod_cli.linalg.elimination import factorise
from ipod_cli.linalg.precision import Precision


@dataclass(frozen=True)
class Recovery:
    """How an estimated graph's pairs compare with the true graph's."""

    true_positives: int
    false_positives: int
    false_negatives: int
    pairs: int

    @property
    def false_positive_rate(self) -> float:
        """The share of unlinked pairs that were linked."""
        return self.false_positives / max(1, self.pairs - self.true_positives - self.false_negatives)

    @property
    def false_negative_rate(self) -> float:
        """The share of true edges that were missed."""
        return self.false_negatives / max(1, self.true_positives + self.false_negatives)

    @property
    def f1(self) -> float:
        """2TP / (2TP + FP + FN), and 1 when both graphs are empty."""
        errors = self.false_positives + self.false_negatives
        return 2 * self.true_positives / (2 * self.true_positives + errors) if errors else 1.0


def edge_pattern(matrix: csr_array) -> csr_array:
    """True at each nonzero above the diagonal."""
    return triu(matrix, 1, format="csr") != 0


def recovery(estimate: csr_array, truth: csr_array) -> Recovery:
    """Compare the off-diagonal patterns of two symmetric matrices."""
    found, true = edge_pattern(estimate), edge_pattern(truth)
    shared, p = int((found * true).nnz), truth.shape[0]
    return Recovery(shared, int(found.nnz) - shared, int(true.nnz) - shared, p * (p - 1) // 2)


def entropy_loss(estimate: Precision, truth: Precision) -> float:
    """tr(ΣΩ̂) − log det(ΣΩ̂) − p, which is twice a Kullback–Leibler divergence. Infinite unless Ω̂ ≻ 0."""
    if not estimate.is_positive_definite():
        return np.inf
    return _trace_of_quotient(estimate, truth) - estimate.log_det() + truth.log_det() - truth.shape[0]


def frobenius_loss(estimate: Precision, truth: Precision) -> float:
    """‖Ω̂ − Ω‖² / ‖Ω‖², in the Frobenius norm."""
    return _squared_frobenius(_difference(estimate, truth)) / _squared_frobenius(truth)


def spectral_loss(estimate: Precision, truth: Precision) -> float:
    """‖Ω̂ − Ω‖ / ‖Ω‖, in the operator norm."""
    return _operator_norm(_difference(estimate, truth)) / _operator_norm(truth)


def _difference(left: Precision, right: Precision) -> Precision:
    basis, weights = np.hstack([left.basis, right.basis]), np.r_[left.weights, -right.weights]
    return Precision(left.sparse - right.sparse, basis, weights)


def _squared_frobenius(matrix: Precision) -> float:
    """‖A + UDU′‖² = ‖A‖² + 2 tr(DU′AU) + tr((DU′U)²)."""
    sparse, basis, weights = matrix.sparse, matrix.basis, matrix.weights
    cross = np.einsum("ik,ik,k", basis, sparse @ basis, weights)
    return max(0.0, float(sparse.data @ sparse.data + 2 * cross + weights @ (basis.T @ basis) ** 2 @ weights))


def _operator_norm(matrix: Precision) -> float:
    start = np.random.default_rng(0).standard_normal(matrix.shape[0])
    if not (matrix @ start).any():  # ARPACK fails on the zero matrix.
        return 0.0
    operator = LinearOperator(matrix.shape, matvec=matrix.__matmul__, dtype=float)
    return abs(float(eigsh(operator, 1, v0=start, tol=1e-6, return_eigenvectors=False)[0]))


def _trace_of_quotient(estimate: Precision, truth: Precision) -> float:
    """tr(Ω⁻¹Ω̂). With Ω = A + UDU′ and G = A⁻¹U, Ω⁻¹ = A⁻¹ − G(I + DU′G)⁻¹DG′."""
    # tr(A⁻¹Â) needs A⁻¹ only where Â is not zero, so A is factorised with room for those entries.
    cells = (abs(truth.sparse) + abs(estimate.sparse)).sorted_indices().nonzero()
    if (factor := factorise(csr_array((truth.sparse[cells], cells), shape=truth.shape))) is None:
        raise InputError("the true precision matrix is not positive definite")
    solved = factor.solve(truth.basis)
    weighted = solved.T * truth.weights[:, None]
    capacitance = np.eye(len(truth.weights)) + weighted @ truth.basis
    trace = -np.trace(np.linalg.solve(capacitance, weighted @ (estimate @ solved)))
    trace += np.einsum("ik,ik,k", estimate.basis, factor.solve(estimate.basis), estimate.weights)
    return float(trace + factor.into_inverse() @ estimate.sparse[cells])

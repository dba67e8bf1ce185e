import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ipod_cli.evaluation.losses import entropy_loss, frobenius_loss, recovery, spectral_loss
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.precision import Precision


@given(st.integers(4, 40), st.integers(0, 3), st.integers(0, 3), st.integers(0, 99))
def test_losses_equal_their_dense_definitions(p, true_k, k, seed):
    truth = draw("random", 1, p, true_k, seed).truth.precision
    estimate = draw("chain", 1, p, k, seed + 1).truth.precision
    omega, error = truth.to_dense(), estimate.to_dense() - truth.to_dense()
    quotient = np.linalg.solve(omega, estimate.to_dense())
    assert entropy_loss(estimate, truth) == pytest.approx(
        np.trace(quotient) - np.linalg.slogdet(quotient)[1] - p
    )
    assert frobenius_loss(estimate, truth) == pytest.approx((error**2).sum() / (omega**2).sum())
    norms = np.linalg.norm(error, 2) / np.linalg.norm(omega, 2)
    assert spectral_loss(estimate, truth) == pytest.approx(norms, rel=1e-5)


@pytest.mark.parametrize(
    ("p", "k", "c"), [(2, 0, 1.0), (2, 1, 3.0), (20, 0, 1.0), (20, 2, 1.0), (20, 2, 0.5)]
)
def test_a_multiple_of_the_truth_has_closed_form_losses(p, k, c):
    truth = draw("chain", 1, p, k).truth.precision
    estimate = truth.scaled(np.full(p, np.sqrt(c)))
    assert entropy_loss(estimate, truth) == pytest.approx(p * (c - np.log(c) - 1), abs=1e-9)
    assert frobenius_loss(estimate, truth) == pytest.approx((c - 1) ** 2, abs=1e-9)
    assert spectral_loss(estimate, truth) == pytest.approx(abs(c - 1), abs=1e-6)


def test_an_indefinite_estimate_has_infinite_entropy_loss():
    assert entropy_loss(Precision.from_matrix(np.diag([1.0, -1])), Precision.from_matrix(np.eye(2))) == np.inf


def graph(*pairs):
    matrix = np.eye(5)
    for i, j in pairs:
        matrix[i, j] = matrix[j, i] = -0.3
    return csr_array(matrix)


def test_rates_count_each_pair_once():
    found = recovery(graph((0, 1), (1, 2), (0, 4)), graph((0, 1), (1, 2), (2, 3), (3, 4)))
    assert (found.false_positive_rate, found.false_negative_rate, found.f1) == (1 / 6, 2 / 4, 4 / 7)


def test_two_empty_graphs_agree_even_with_stored_zeros():
    emptied = graph((0, 1))
    emptied.data[emptied.data < 0] = 0
    found = recovery(emptied, graph())
    assert (found.false_positive_rate, found.false_negative_rate, found.f1) == (0, 0, 1)


def test_entropy_loss_of_a_large_sparse_estimate():
    truth, estimate = (draw(graph, 1, 600, k=2).truth.precision for graph in ("random", "grid"))
    quotient = np.linalg.solve(truth.to_dense(), estimate.to_dense())
    expected = np.trace(quotient) - np.linalg.slogdet(quotient)[1] - 600
    assert entropy_loss(estimate, truth) == pytest.approx(expected)

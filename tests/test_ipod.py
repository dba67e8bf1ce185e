"""The estimator against known truth, a dense version of the paper's method, and its own invariances."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from ipod_cli.errors import InputError, VariableError
from ipod_cli.estimators import search, validation
from ipod_cli.estimators.edges import nodewise, selection
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.ipod import fit_ipod
from ipod_cli.estimators.tilt import fit_tilt
from ipod_cli.evaluation.losses import edge_pattern, entropy_loss, recovery
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.linalg.elimination import Elimination
from ipod_cli.options.estimation import IpodOptions, TiltOptions
from ipod_cli.runtime import machine
from ipod_cli.runtime.workers import Workers
from ipod_cli.solvers.clime.columns import solve_columns


def ipod(values, jobs=1, **options):
    observations = values if isinstance(values, Observations) else Observations(values)
    with Workers(jobs) as workers:
        return fit_ipod(observations, IpodOptions(**options), workers)


def f1(fit, simulation):
    return recovery(fit.residual_precision, simulation.truth.residual_precision).f1


def loss(fit, simulation):
    return entropy_loss(fit.precision, simulation.truth.precision)


def assert_definite(fit):
    dense = fit.precision.to_dense()
    scale = dense.diagonal() ** -0.5
    assert np.linalg.eigvalsh(dense * np.outer(scale, scale))[0] > 0


@pytest.mark.parametrize(
    ("n", "most_loss", "least_f1"), [(500, 1.7, 0.93), (1000, 0.7, 0.97), (5000, 0.15, 0.98)]
)
def test_the_papers_graphs_are_recovered(n, most_loss, least_f1):
    simulations = [
        draw(g, n, 100, 3, seed) for g in ("chain", "neighbours", "scale-free") for seed in (40, 41, 42)
    ]
    fits = [ipod(simulation.values) for simulation in simulations]
    assert {fit.k for fit in fits} == {3}
    assert np.mean(list(map(loss, fits, simulations, strict=True))) <= most_loss
    assert np.mean(list(map(f1, fits, simulations, strict=True))) >= least_f1
    assert min(fit.blend_weight for fit in fits) >= 0.7
    assert max(max(fit.certificate.violation, fit.certificate.duality_gap) for fit in fits) <= 1e-7


@pytest.mark.parametrize(("n", "p"), [(5000, 40), (200_000, 60)])
def test_many_rows_do_not_turn_the_loadings_bias_into_edges(n, p):
    simulation = draw("chain", n, p, 3, seed=1)
    fit = ipod(simulation.values)
    assert fit.k == 3 and f1(fit, simulation) >= 0.97
    assert loss(fit, simulation) <= 2 * 5 * p / n  # Twice the parameters' count over n.


@pytest.mark.parametrize("standardize", [False, True])
def test_plain_is_the_papers_method(standardize):
    values, lam = draw("neighbours", 200, 15, 2).values * np.linspace(1, 3, 15), 0.4
    outer = np.outer(*[values.std(axis=0) if standardize else np.ones(15)] * 2)
    covariance = np.cov(values.T, ddof=0) / outer
    eigenvalues, axes = np.linalg.eigh(covariance)
    loadings = axes[:, -2:] * np.sqrt(eigenvalues[-2:])
    residual = covariance - loadings @ loadings.T
    inner = np.sqrt(np.outer(*[residual.diagonal() if standardize else np.ones(15)] * 2))
    both = np.hstack([residual / inner, -residual / inner])
    parts = [
        linprog(np.ones(30), np.vstack([both, -both]), np.append(lam + e, lam - e)).x for e in np.eye(15)
    ]
    columns = np.subtract(*np.hsplit(np.array(parts), 2))
    sparse = np.where(abs(columns) < abs(columns.T), columns, columns.T) / inner
    expected = np.linalg.inv(np.linalg.inv(sparse) + loadings @ loadings.T) / outer

    fit = ipod(values, plain=True, k=2, lam=lam, standardize=standardize)
    np.testing.assert_allclose(fit.residual_precision.toarray(), sparse / outer, atol=1e-7)
    np.testing.assert_allclose(fit.precision.to_dense(), expected, atol=1e-7)


@pytest.mark.parametrize("plain", [False, True])
def test_an_infeasible_lambda_blames_one_of_the_duplicates(plain):
    values = draw("chain", 200, 20).values
    values[:, 13] = values[:, 6]
    with pytest.raises(VariableError, match=r"the least λ it admits is 0\.5$") as caught:
        ipod(values, plain=plain, k=0, lam=0.2)
    assert caught.value.index in (6, 13)


@pytest.mark.parametrize("tune", ["bic", "cv"])
def test_one_tuned_lambda_is_improved_by_the_refit(tune):
    simulation = draw("chain", 400, 30, 1)
    refitted, plain = (ipod(simulation.values, tune=tune, plain=plain) for plain in (False, True))
    assert np.ptp(refitted.lambdas) == 0 and f1(refitted, simulation) > 0.8
    assert loss(refitted, simulation) < loss(plain, simulation) < np.inf


def test_tuning_finds_the_valley_beyond_a_hump():
    simulation = draw("chain", 1000, 30, 3)  # Without its factors, nothing sparse fits, and S⁻¹ is best.
    fit = ipod(simulation.values, plain=True, k=0, standardize=False)
    assert loss(fit, simulation) < 2 * 30 * 31 / 2 / 1000


def test_highs_solution_brings_the_neighbours_that_screening_missed(monkeypatch):
    simulation = draw("chain", 2000, 20)
    monkeypatch.setattr(search, "PARTNERS", 1)
    monkeypatch.setattr(search, "_ROUNDS", 1)
    monkeypatch.setattr(selection, "_BRANCHES", 0)

    def emptied(*arguments, **keywords):
        columns = solve_columns(*arguments, **keywords)
        return replace(columns, primal=0 * columns.primal, dual=0 * columns.dual)

    with_highs = f1(ipod(simulation.values, k=0), simulation)
    monkeypatch.setattr(nodewise, "solve_columns", emptied)
    assert with_highs > f1(ipod(simulation.values, k=0), simulation)


def test_an_infeasible_subsample_is_not_taken_for_one_without_edges():
    values = draw("chain", 40, 60).values
    assert edge_pattern(ipod(values, plain=True, k=0, lam=0.25).residual_precision).nnz
    with pytest.raises(InputError, match="infeasible on a subsample"):
        ipod(values, plain=True, k=0, lam=0.25, stability=3)


def test_the_details_tell_a_loop_that_was_cut_short(monkeypatch):
    values = draw("neighbours", 300, 40, 2).values
    details = ipod(values).details
    assert details["refit"] == "likelihood"
    assert details["edges_converged"] and details["factors_converged"] and details["refit_converged"]
    monkeypatch.setattr(search, "_ROUNDS", 1)
    monkeypatch.setattr(search, "_STEP_TOLERANCE", 0)
    details = ipod(values).details
    assert not details["edges_converged"] and not details["factors_converged"]
    assert details["edges_changed"] > 0.05


def test_a_larger_gamma_keeps_fewer_edges():
    values = draw("random", 200, 60).values
    counts = [edge_pattern(ipod(values, gamma=gamma).residual_precision).nnz for gamma in (0, 1, 5)]
    assert counts[0] > counts[1] > counts[2]


def test_without_the_blend_the_precision_is_the_models_and_the_graph_is_the_same():
    values = draw("neighbours", 150, 40, 2, tail_df=5).values
    pure, blended = ipod(values, blend=False), ipod(values)
    covariance = pure.loadings @ pure.loadings.T + np.linalg.inv(pure.residual_precision.toarray())
    np.testing.assert_allclose(pure.precision @ covariance, np.eye(40), atol=1e-9)
    np.testing.assert_array_equal(pure.residual_precision.toarray(), blended.residual_precision.toarray())
    np.testing.assert_allclose(pure.scores, (values - values.mean(axis=0)) @ pure.precision @ pure.loadings)


def test_the_blend_leans_on_shrinkage_where_no_sparse_model_holds():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(60, 60)))[0] * np.geomspace(0.2, 2, 60)
    values, truth = rng.normal(size=(300, 60)) @ mixing.T, mixing @ mixing.T
    blended, pure = ipod(values), ipod(values, blend=False)
    losses = [np.trace(fit.precision @ truth) - fit.precision.log_det() for fit in (blended, pure)]
    assert blended.blend_weight < 0.3 and losses[0] < losses[1] - 1


@pytest.mark.parametrize(("n", "p"), [(60, 300), (500, 100), (5000, 40)])
@pytest.mark.parametrize("rows", [{}, {"autocorrelation": 0.5}, {"tail_df": 4}])
def test_independent_variables_get_almost_no_edges(n, p, rows):
    fit = ipod(draw("independent", n, p, seed=40, **rows).values)
    assert fit.k == 0 and edge_pattern(fit.residual_precision).nnz < p / 20
    assert fit.details["row_autocorrelation"] == pytest.approx(rows.get("autocorrelation", 0), abs=0.1)
    assert (fit.details["row_volatility"] > 0.1) == ("tail_df" in rows)


def test_spiky_or_unequally_persistent_variables_get_almost_no_edges():
    rng = np.random.default_rng(0)
    persistent = rng.normal(size=(400, 100))
    for t in range(1, 400):
        persistent[t, :30] += 0.9 * persistent[t - 1, :30]
    for values in (
        np.exp(2 * rng.normal(size=(400, 100))),
        1.0 * (rng.random((400, 100)) < 0.04),
        persistent,
    ):
        assert edge_pattern(ipod(values).residual_precision).nnz < 5


@pytest.mark.parametrize("n", [500, 30_000])
@pytest.mark.parametrize("rows", [{"autocorrelation": 0.6}, {"tail_df": 4}])
def test_weighted_rows_still_estimate_the_rows_own_covariance(n, rows):
    simulation = draw("chain", n, 60, 2, **rows)
    fit = ipod(simulation.values)
    assert f1(fit, simulation) > 0.95 and loss(fit, simulation) < 5 * 4 * 60 / n  # Gaussian rows: 4 · 60 / n.


@given(st.integers(10, 300), st.integers(2, 80), st.integers(0, 10**6), st.sampled_from([1, -1]))
def test_a_pair_correlated_at_0_999_is_always_an_edge(n, p, seed, sign):
    values = draw("chain", n, p, seed=seed).values
    values -= values.mean(axis=0)
    pair = np.linalg.qr(values[:, [0, -1]])[0] * np.sqrt(n)
    values[:, 0], values[:, -1] = pair[:, 0], sign * 0.999 * pair[:, 0] + np.sqrt(1 - 0.999**2) * pair[:, 1]
    assert sign * ipod(values).residual_precision[0, p - 1] < 0


def awkward(kind, n, p, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) * rng.normal(size=p)
    match kind:
        case "copies":
            values = values[:, rng.integers(0, max(1, p // 3), p)]
        case "sums":
            values[:, -1] = values[:, :-1].sum(axis=1)
        case "low rank":
            values = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
        case "binary":
            values = 1.0 * (values > 1)
            values[:2] = [[0], [1]]
        case "one spike each":
            values = np.eye(n)[:, rng.integers(0, n, p)]
        case "repeated rows":
            values = values[np.arange(n) % 4]
        case "outlier":
            values[n // 2] *= 1e6
        case "walks":
            values = values.cumsum(axis=0)
        case "cauchy":
            values /= rng.normal(size=(n, p))
    return values * 10.0 ** rng.integers(-8, 9, p)


KINDS = [
    "plain",
    "copies",
    "sums",
    "low rank",
    "binary",
    "one spike each",
    "repeated rows",
    "outlier",
    "walks",
    "cauchy",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "estimator", [(fit_ipod, IpodOptions()), (fit_tilt, TiltOptions())], ids=["ipod", "tilt"]
)
@given(st.sampled_from(KINDS), st.integers(6, 150), st.integers(2, 40), st.integers(0, 10**6))
def test_the_default_is_always_positive_definite(estimator, kind, n, p, seed):
    fit, options = estimator
    assert_definite(fit(Observations(awkward(kind, n, p, seed)), options, Workers()))


def test_a_fold_in_which_nothing_varies_does_no_harm():
    assert_definite(ipod(np.eye(7)[:, [0, 0]]))


def test_a_graph_too_dense_to_factorise_is_still_definite_and_accurate(monkeypatch):
    simulation = draw("random", 500, 150, 2)
    exact = ipod(simulation.values)
    with monkeypatch.context() as patch:
        patch.setattr(Elimination, "plan", lambda *_: None)
        approximate = ipod(simulation.values)
        assert_definite(ipod(awkward("copies", 30, 150, 0)))
    assert_definite(approximate)
    assert approximate.details["refit"] == "regressions"
    assert loss(approximate, simulation) < 1.15 * loss(exact, simulation)


@pytest.mark.parametrize(("n", "p"), [(120, 600), (3000, 30)])
def test_column_order_units_and_threads_do_not_matter(n, p):
    rng = np.random.default_rng(0)
    values = draw("neighbours", n, p, 2, tail_df=6).values
    order, units = rng.permutation(p), 10.0 ** rng.uniform(-8, 8, p) * rng.choice([-1, 1], p)
    first, threaded = ipod(values), ipod(values, jobs=3)
    other = ipod(np.asfortranarray((values[:, order] + 100) * units))
    np.testing.assert_array_equal(threaded.precision.to_dense(), first.precision.to_dense())
    assert recovery(other.residual_precision, first.residual_precision[order][:, order]).f1 == 1
    np.testing.assert_allclose(other.precision.scaled(units), first.precision.block(order, order), atol=1e-8)


@pytest.mark.parametrize("n", [40, 500, 10**7])
def test_a_covariance_matrix_gives_what_its_rows_would(n):
    simulation = draw("chain", min(n, 500), 50, 2)
    tall = n > 500
    matrix = np.linalg.inv(simulation.truth.precision) if tall else np.cov(simulation.values.T, ddof=0)
    fit = ipod(Observations(matrix, sample_size=n))
    assert fit.scores is None and fit.k == 2
    if tall:
        assert f1(fit, simulation) > 0.97 and loss(fit, simulation) < 1e-3
    else:
        of_rows = ipod(simulation.values)
        assert recovery(fit.residual_precision, of_rows.residual_precision).f1 > 0.9
        assert loss(fit, simulation) < 1.15 * loss(of_rows, simulation)


def test_stable_edges_are_true_and_hold_most_of_the_graph():
    simulation = draw("neighbours", 500, 100, 3, seed=40)
    fit = ipod(simulation.values, stability=10)
    stable = recovery(fit.stability >= 0.8, simulation.truth.residual_precision)
    assert stable.false_positives <= 0.02 * stable.true_positives and stable.false_negative_rate <= 0.25
    assert fit.stability.data.min() < 0.8


def test_no_p_by_p_array_is_made():
    simulation = draw("chain", 60, 6000, 2)
    tracemalloc.start()
    fit = ipod(simulation.values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.k == 2 and peak < 6000**2 * 4 / 2


def test_jobs_beyond_the_data_or_the_memory_are_refused(monkeypatch):
    values = draw("chain", 10, 30).values
    with pytest.raises(InputError, match="at most 7"):
        ipod(values, k=8)
    with pytest.raises(InputError, match="at least 6 rows"):
        ipod(values[:5])
    monkeypatch.setattr(machine, "usable_memory", lambda: 1000)
    with pytest.raises(InputError, match=r"needs about .* --top"):
        ipod(values)


def test_a_negligible_share_of_shrinkage_is_dropped_at_no_cost(monkeypatch):
    simulation = draw("chain", 2500, 700, 2, seed=3)
    fit = ipod(simulation.values)
    monkeypatch.setattr(validation, "_NEGLIGIBLE", 0)
    whole = ipod(simulation.values)
    assert fit.blend_weight == 1 > whole.blend_weight
    assert len(fit.precision.weights) < 30 < len(whole.precision.weights)
    assert loss(fit, simulation) == pytest.approx(loss(whole, simulation), rel=0.01)
    variances = np.linalg.inv(fit.precision.to_dense()).diagonal()
    np.testing.assert_allclose(variances, simulation.values.var(axis=0, ddof=3), rtol=1e-6)

"""What the report chooses to show, without a browser."""

import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from ipod_cli.errors import MissingExtraError
from ipod_cli.evaluation.scoring import Score
from ipod_cli.results.report.factors import view_factors
from ipod_cli.results.report.graph import strongest_part, view_graph
from ipod_cli.results.report.heat_map import view_heat_map
from ipod_cli.results.report.layout import lay_out
from ipod_cli.results.report.pages import view_run, write_fit_report
from ipod_cli.results.report.ranking import view_ranking
from tests.report.examples import chain, linked, numbered


@pytest.mark.parametrize(
    ("limits", "edges", "variables"),
    [((3, 9), 1, [0, 1]), ((4, 9), 3, [0, 1, 2, 3]), ((9, 2), 2, [0, 1, 2, 3]), ((9, 9), 4, [0, 1, 2, 3, 5])],
)
def test_the_strongest_part_respects_both_limits(limits, edges, variables):
    result = linked("abcdef", {(0, 1): 0.4, (2, 3): -0.3, (1, 2): 0.2, (3, 5): 0.1})
    part = strongest_part(result.network, *limits)
    assert (part.edges, part.variables.tolist(), part.weights.nnz) == (edges, variables, 2 * edges)


def test_the_layout_is_repeatable_keeps_nodes_apart_and_neighbours_close():
    star, path, pair = [(0, j) for j in range(1, 30)], [(j, j + 1) for j in range(30, 59)], [(60, 61)]
    network = linked(numbered(62), dict.fromkeys(star + path + pair, 0.1)).network
    weights = strongest_part(network, 100, 100).weights
    points = lay_out(weights)
    np.testing.assert_array_equal(points, lay_out(weights))
    lengths = np.linalg.norm(points[network.source] - points[network.target], axis=1)
    assert pdist(points).min() > np.median(lengths) / 4
    assert lengths.max() < np.median(pdist(points))


def test_a_long_chain_is_coiled_to_fill_the_picture():
    network = chain(numbered(100)).network
    assert np.ptp(lay_out(strongest_part(network, 100, 100).weights), axis=0) == pytest.approx(
        [20, 20], rel=0.4
    )


@pytest.mark.parametrize(
    ("first", "period"), [("2024-01-02", "2024-01-02 to z"), ("student", ""), (None, "")]
)
def test_only_dates_make_a_period(first, period):
    assert view_run({"first_row": first, "last_row": "z"}, ())["period"] == period


def test_the_heat_map_puts_linked_variables_side_by_side():
    result = linked(numbered(9), {(i, j): 0.3 for j in range(9) for i in range(j % 3, j, 3)}, k=1)
    view = view_heat_map(result.network, result.precision)
    assert np.count_nonzero(np.diff(view["variables"] % 3)) == 2
    for name, matrix in ("whole", result.to_dense()), ("residual", result.residual_precision.toarray()):
        block = matrix[np.ix_(view["variables"], view["variables"])]
        expected = -block / np.sqrt(np.outer(block.diagonal(), block.diagonal()))
        np.fill_diagonal(expected, np.nan)
        np.testing.assert_allclose(view[name], expected, atol=5e-4)


def test_agreement_with_groups_counts_only_grouped_variables():
    result = chain("abcde")
    agreement = view_graph(result.network, result.names, dict(zip("abcd", "xxyy", strict=True))).agreement
    assert (agreement.within, agreement.by_chance) == pytest.approx((2 / 3, 1 / 3))


def test_a_factors_weaker_side_keeps_its_place():
    loadings = np.r_[np.linspace(0.9, 0.6, 30), -0.01, -0.4][:, None]
    view = view_factors(loadings, np.array([3.0, 1.0]), numbered(32))
    assert view.data["bars"][0]["names"] == [*numbered(11), "v31"]
    assert view.explained == 0.75


def test_a_tie_is_judged_by_the_paired_error():
    best = Score(method="best", held_out_nll=1.0, held_out_se=0.5, difference_se=0.0)
    near = replace(best, method="near", held_out_nll=1.1, difference_se=0.06)
    far = replace(near, method="far", difference_se=0.04)
    ranking = view_ranking([far, near, best, Score(method="failed")])
    assert (ranking.best, ranking.tied) == ({"held_out_nll": best}, ["near"])


def test_a_large_report_makes_no_square_array(tmp_path):
    p = 20_000
    result = linked(numbered(p), {(j, j + 1): 0.3 for j in range(0, p, 2)}, k=2)
    tracemalloc.start()
    write_fit_report(result, tmp_path / "report.html")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p * p / 2
    assert (tmp_path / "report.html").stat().st_size < 8e6


@pytest.mark.parametrize("library", ["jinja2", "networkx", "plotly"])
def test_a_missing_library_gives_the_install_command(library, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[report\]"'):
        write_fit_report(chain("ab"), tmp_path / "report.html")

"""What the report chooses to show, without a browser."""

import sys
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from ipod_cli.errors import MissingExtraError
from ipod_cli.evaluation.scoring import Score
from ipod_cli.results.report.core import Links, find_core
from ipod_cli.results.report.edges import view_edges
from ipod_cli.results.report.factors import view_factors
from ipod_cli.results.report.graph import view_variables
from ipod_cli.results.report.heat_map import view_heat_map
from ipod_cli.results.report.labels import IN_FIGURES, short_labels
from ipod_cli.results.report.layout import lay_out
from ipod_cli.results.report.pages import write_fit_report
from ipod_cli.results.report.ranking import Verdict, view_ranking
from ipod_cli.results.report.run import view_run
from tests.report.examples import chain, linked, numbered

BRANDS, TRAITS = ("Acme", "Globex", "Initech"), ("price", "service", "range")


def core_of(result, most_variables=100, most_edges=100, leaders=()):
    network = result.network
    links = Links(len(result.names), network.source, network.target, network.partial_correlation)
    return find_core(links, np.array(leaders, int), most_variables, most_edges)


@pytest.mark.parametrize(
    ("limits", "variables", "edges"),
    [
        ((9, 9), "abcdefghi", 6),
        ((8, 9), "cdefghi", 5),
        ((4, 9), "fghi", 3),
        ((6, 9, [0]), "abfghi", 4),
        ((9, 2), "abcd", 2),
    ],
)
def test_the_core_has_the_leaders_then_the_largest_clusters(limits, variables, edges):
    pair, path, star = {(0, 1): 0.5}, {(2, 3): -0.4, (3, 4): 0.3}, {(5, j): 0.1 for j in (6, 7, 8)}
    result = linked("abcdefghij", pair | path | star)
    core = core_of(result, *limits)
    assert "".join(result.names[j] for j in core.variables) == variables
    assert 2 * len(core.edges) == core.weights.nnz == 2 * edges


def test_labels_keep_what_differs():
    rated = [f"How would you rate {a} on its {b}, all things considered?" for a in BRANDS for b in TRAITS]
    for label, (brand, trait) in zip(short_labels(rated), product(BRANDS, TRAITS), strict=True):
        assert brand in label and trait in label
    family = "k__Bacteria;p__Firmicutes;c__Clostridia;o__Clostridiales;f__Lachnospiraceae;g__"
    assert short_labels([f"{family}Blautia", f"{family}Dorea", "OTU1"])[::2] == [
        "…Lachnospiraceae;g__Blautia",
        "OTU1",
    ]


@settings(derandomize=True)
@given(st.lists(st.text("ab _;…\n", max_size=70), unique=True), st.text(max_size=40))
def test_labels_are_short_and_distinct_and_short_names_stay(tails, stem):
    names = [stem + tail for tail in tails]
    labels = short_labels(names)
    assert len(set(labels)) == len(names)
    for name, label in zip(names, labels, strict=True):
        assert label == name if len(name) <= IN_FIGURES else 0 < len(label) <= IN_FIGURES + len(" #99")


def test_the_layout_is_repeatable_keeps_nodes_apart_and_neighbours_close():
    star, path, pair = [(0, j) for j in range(1, 30)], [(j, j + 1) for j in range(30, 59)], [(60, 61)]
    result = linked(numbered(62), dict.fromkeys(star + path + pair, 0.1))
    network, weights = result.network, core_of(result).weights
    points = lay_out(weights)
    np.testing.assert_array_equal(points, lay_out(weights))
    lengths = np.linalg.norm(points[network.source] - points[network.target], axis=1)
    assert pdist(points).min() > np.median(lengths) / 4
    assert lengths.max() < np.median(pdist(points))


def test_a_long_chain_is_coiled_to_fill_the_picture():
    points = lay_out(core_of(chain(numbered(100))).weights)
    assert np.ptp(points, axis=0) == pytest.approx([20, 20], rel=0.4)


@pytest.mark.parametrize(
    ("first", "period"), [("2024-01-02", "2024-01-02 to z"), ("student", ""), (None, "")]
)
def test_only_dates_make_a_period(first, period):
    assert view_run({"first_row": first, "last_row": "z"}).period == period


def test_the_heat_map_puts_linked_variables_side_by_side():
    result = linked(numbered(9), {(i, j): 0.3 for j in range(9) for i in range(j % 3, j, 3)}, k=1)
    view = view_heat_map(result.network, result.precision)
    assert np.count_nonzero(np.diff(view["variables"] % 3)) == 2
    for name, matrix in ("whole", result.to_dense()), ("residual", result.residual_precision.toarray()):
        block = matrix[np.ix_(view["variables"], view["variables"])]
        expected = -block / np.sqrt(np.outer(block.diagonal(), block.diagonal()))
        np.fill_diagonal(expected, np.nan)
        np.testing.assert_allclose(view[name], expected, atol=1e-12)


def test_agreement_with_groups_counts_only_grouped_variables():
    result = chain("abcde")
    variables = view_variables(result.names, dict(zip("abcd", "xxyy", strict=True)))
    agreement = view_edges(result.network, variables).agreement
    assert (agreement.within, agreement.by_chance) == pytest.approx((2 / 3, 1 / 3))


def test_a_factors_weaker_side_keeps_its_place():
    loadings = np.r_[np.linspace(0.9, 0.6, 30), -0.01, -0.4][:, None]
    view = view_factors(loadings, np.array([3.0, 1.0]), view_variables(numbered(32), {}))
    assert view.data["bars"][0]["names"] == [*numbered(11), "v31"]


def test_a_factor_is_named_after_a_group_only_where_it_stands_out():
    variables = view_variables("abcdef", dict(zip("abcde", "xxxxy", strict=True)))
    loadings = np.array([[0.5] * 6, [0.1, 0, 0, 0, 0.9, 0], [0, 0, 0, 0, 0.1, 0.9]]).T
    factors = view_factors(loadings, None, variables).each
    assert [factor.group for factor in factors] == [None, "y", None]
    assert factors[0].share == 0.25


def test_a_tie_is_judged_by_the_paired_error():
    best = Score(method="best", held_out_nll=1.0, held_out_se=0.5, difference_se=0.0)
    near = replace(best, method="near", held_out_nll=1.1, difference_se=0.06)
    far = replace(near, method="far", difference_se=0.04)
    ranking = view_ranking([far, near, best, Score(method="failed")])
    assert ranking.verdicts == {"held_out_nll": Verdict(best, ["near"], is_clear=False)}
    assert view_ranking([far, best]).verdicts["held_out_nll"].is_clear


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

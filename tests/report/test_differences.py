"""The page of `diff`, in Chromium."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import ipod_cli
from tests.report.examples import TAG
from tests.report.reading import BLUE, ORANGE, YELLOW, drawn_edges, ranges, saved_texts, table

PICTURES = "network-01", "network-02"


def chained(seed, n=300):
    """a – b, c – d – e, and f alone."""
    values = np.random.default_rng(seed).standard_normal((n, 6))
    for j in 1, 3, 4:
        values[:, j] += 0.7 * values[:, j - 1]
    return pd.DataFrame(values, columns=list("abcdef"))


@pytest.fixture(scope="module")
def result():
    """The link of a and b changes its sign."""
    return ipod_cli.diff({TAG: chained(0), "south": chained(1).eval("a = -a")}, k=0)


@pytest.fixture(scope="module")
def page(open_report, result):
    return open_report(ipod_cli.write_diff_report, result, groups={"a": "first"})


def test_the_answers_the_table_and_the_methods_are_the_results(page, result):
    expect(page.locator("#answers")).to_contain_text(
        f"Yes. The test of any difference gives p = {result.p_value:.2g}"
    )
    expect(page.locator("#answers")).to_contain_text("1 pair with q ≤ 0.05")
    expect(page.locator("#methods")).to_contain_text(result.summary["methods"])
    expect(page.locator("#methods li")).to_have_text(result.summary["references"])
    expect(page.locator("#pairs th").nth(3)).to_have_text(TAG)
    expect(page.locator("#pairs tr.marked")).to_have_count(1)
    expect(page.locator("main b")).to_have_count(0)
    shown = [[float(cell.replace("−", "-")) for cell in row[3:5]] for row in table(page)]
    assert shown == pytest.approx(result.tests.partial_correlations, abs=5e-4)


def test_the_groups_share_a_layout_and_the_difference_is_marked_in_each(page):
    nodes = "({ data }) => data.filter((t) => t.hovertext).map((t) => [t.x, t.y, t.hovertext])"
    first, second = (page.locator(f"#{figure}").evaluate(nodes) for figure in PICTURES)
    assert first == second
    for figure, negative in zip(PICTURES, (0, 1), strict=True):
        counts = [drawn_edges(page, colour, figure).count() for colour in (YELLOW, ORANGE, BLUE)]
        assert counts == [1, negative, 3 - negative]
    texts = saved_texts(page, PICTURES[0])
    assert {TAG, "Differs between groups"} <= set(texts) and "differ at q ≤ 0.05" in " ".join(texts)


def test_the_pictures_move_together(page):
    before = ranges(page, PICTURES[1])
    page.locator(f"#{PICTURES[0]}").press("ArrowLeft")
    assert ranges(page, PICTURES[0]) == ranges(page, PICTURES[1]) != before


def test_a_variables_neighbours_have_each_groups_value(page, result):
    page.fill("#network-search", "a")
    values = [f"{value:+.3f}".replace("-", "−") for value in result.tests.partial_correlations[0]]
    expect(page.locator("#inspector mark span")).to_have_text(values)


def test_alike_groups_keep_their_networks_under_fdr(open_report):
    result = ipod_cli.diff({seed: chained(seed, 200 + seed) for seed in range(7)}, k=0, fdr=0.01)
    page = open_report(ipod_cli.write_diff_report, result)
    expect(page.locator("#answers")).to_contain_text("No single pair has q ≤ 0.01")
    expect(page.locator("#explorer .title")).to_have_text(list("123456"))
    expect(page.locator("#links .notice")).to_contain_text("6 largest groups")
    expect(drawn_edges(page, figure="network-02")).to_have_count(len(result.groups["1"].edges))
    expect(page.locator("#pair-status")).to_have_text("No pair matches")


def test_groups_with_no_edges(open_report):
    result = ipod_cli.diff({seed: chained(seed)[["a", "f"]] for seed in range(2)}, k=0)
    page = open_report(ipod_cli.write_diff_report, result)
    expect(page.locator("#answers")).to_contain_text("Not as far as these rows can tell")
    expect(page.locator(".plot")).to_have_count(0)

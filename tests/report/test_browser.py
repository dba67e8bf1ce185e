"""The reports in headless Chromium. A console error or a request fails any of these tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import ipod_cli
from ipod_cli.data.notes import inform, warn
from ipod_cli.evaluation.scoring import Score
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.report.pages import write_comparison_report, write_factor_report, write_fit_report
from tests.report.examples import AWKWARD, TAG, chain, linked, numbered
from tests.report.reading import BLUE, ORANGE, drawn_edges, labels, ranges, saved, saved_texts, table

NAMES = [*AWKWARD, "bell\x07"]
GROUP = "<i>first</i>"


@pytest.fixture(scope="module")
def awkward_page(open_report):
    result = chain(
        NAMES,
        k=2,
        eigenvalues=np.array([4, 2, *[0.6] * 10]),
        blend_weight=0.3,
        notes=(inform("renamed", "renamed", [TAG]), warn("constant", "dropped", numbered(30))),
        provenance={"n": 50, "input": "/private/<u>data.csv", "options": {"columns": [TAG]}},
    )
    result = replace(result, stability=abs(result.residual_precision))
    return open_report(write_fit_report, result, groups=dict.fromkeys(NAMES[:3], GROUP) | {"007": "spies"})


@pytest.fixture
def page(awkward_page):
    awkward_page.click("#zoom-reset")
    return awkward_page


def node_of(page, name):
    """The place on the screen of the node that bears this label."""
    page.locator("#network").scroll_into_view_if_needed()
    position = labels(page).all_text_contents().index(name)
    box = page.locator("#network .trace:has(.textpoint) .point").nth(position).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_first_questions_are_answered(page):
    expected = ["2 factors", "11 edges", "8 positive and 3 negative", "+0.45"]
    for answer in [*expected, "30% this model", "dropped: v0"]:
        expect(page.locator("#answers")).to_contain_text(answer)
    expect(page.locator("#notes li").first).to_contain_text("v29")
    assert "/private" not in page.content()


def test_names_stay_text(page):
    expect(page.locator("h1")).to_have_text("The network of <u>data.csv")
    for place in "#answers", "#inspector", "#pairs", "#notes", "#network", "#factor-1", "#heat-map":
        expect(page.locator(place)).to_contain_text(TAG)
    for name in AWKWARD[3:9]:
        for plot in "#network", "#factor-1", "#heat-map":
            expect(page.locator(plot)).to_contain_text(name)
    expect(page.locator("#legend")).to_contain_text(GROUP)
    expect(page.locator("main :is(b, i, u, img)")).to_have_count(0)


def test_hovering_describes_a_node_and_clicking_picks_it(page):
    page.mouse.move(*node_of(page, TAG))
    expect(page.locator("#network .hovertext")).to_have_text(f"{TAG}{GROUP}1 edge")
    page.mouse.click(*node_of(page, TAG))
    expect(page.locator("#inspector h3")).to_have_text(TAG)


def test_search_shows_a_variable_and_its_neighbours(page):
    page.fill("#network-search", "R&AMP")
    expect(page.locator("#inspector li")).to_have_text([f"{AWKWARD[2]}−0.370", f"{AWKWARD[4]}+0.330"])
    expect(labels(page)).to_have_count(3)
    page.fill("#network-search", "nothing like it")
    expect(page.locator("#inspector h3")).to_have_text("No such variable")


def test_the_filter_hides_weak_edges_and_colours_show_signs(page):
    expect(drawn_edges(page)).to_have_count(11)
    page.fill("#strength", "0.3")
    expect(drawn_edges(page, BLUE)).to_have_count(3)
    expect(drawn_edges(page, ORANGE)).to_have_count(1)


def test_the_legend_picks_out_a_group(page):
    page.locator("#legend button").first.click()
    expect(page.locator("#inspector h3")).to_have_text(GROUP)
    expect(page.locator("#inspector li")).to_have_count(3)


def test_zoom_by_button_and_by_wheel_with_control(page):
    def span():
        return np.ptp(ranges(page)[0])

    whole = span()
    page.click("#zoom-in")
    closer = span()
    assert closer < whole
    page.hover("#network")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.keyboard.up("Control")
    assert any(page.wait_for_timeout(100) or span() < closer for _ in range(200))


def test_the_table_is_searched_and_leads_to_the_network(page):
    rows = page.locator("#pairs tbody tr")
    page.select_option("[data-filter=sign]", label="Negative")
    expect(rows).to_have_count(3)
    page.select_option("[data-filter=sign]", label="Either sign")
    page.fill("#pair-search", "SPIES 2024")
    assert table(page) == [["7", "2024-01-02", "007 spies", "+0.210", "0.21", "−0.21"]]
    rows.get_by_text("007").click()
    expect(page.locator("#inspector h3")).to_have_text("007")
    page.fill("#pair-search", "")


def test_the_heat_map_shows_either_matrix(page):
    def blank_cells():
        return page.evaluate("document.getElementById('heat-map').data[0].z.flat()").count(0)

    assert blank_cells() == 12 * 11 - 2 * 11
    page.select_option("#heat-map-matrix", "whole")
    assert blank_cells() < 12


@pytest.mark.parametrize("figure", ["network", "scree", "factor-2", "heat-map"])
def test_each_figure_is_saved(page, figure):
    assert saved(page, figure, "png").startswith(b"\x89PNG")
    texts = set(saved_texts(page, figure))
    assert {"K = 2"} <= texts if figure == "scree" else {TAG, "R&amp;D & co"} <= texts


def test_no_edges_and_no_factors(open_report):
    page = open_report(write_fit_report, linked("ab", {}, eigenvalues=np.array([1.1, 0.9])))
    expect(page.locator("#answers")).to_contain_text("No edges")
    expect(page.locator("#scree")).to_contain_text("K = 0")
    expect(page.locator(".plot")).to_have_count(1)


def test_two_variables_with_an_undefined_partial_correlation(open_report):
    page = open_report(
        write_fit_report, linked("ab", {(0, 1): 0.5}, diagonal=[1, -1], positive_definite=False)
    )
    expect(page.locator("#answers")).to_contain_text("not positive definite")
    expect(page.locator("#links .notice")).to_contain_text("1 edge is undefined")
    expect(drawn_edges(page)).to_have_count(1)
    expect(page.locator("#pairs td")).to_have_text(["1", "a", "b", "–", "−0.5"])


def test_a_fit_has_its_rotated_factors_and_its_methods(open_report):
    result = ipod_cli.ipod(ipod_cli.simulate("chain", n=200, p=12, k=2).data, k=2, fdr=0.1)
    page = open_report(write_fit_report, result)
    shares = (result.variables.filter(like="loading_").div(result.scale, axis=0) ** 2).mean()
    expect(page.locator("#answers")).to_contain_text(f"2 factors, with {shares.sum():.1%} of the variance")
    expect(page.locator("#factors .panels .caption")).to_have_text(
        [f"{s:.1%} of the variance." for s in shares]
    )
    expect(page.locator("#factors")).to_contain_text("rotated")
    expect(page.locator("#methods")).to_contain_text(result.summary["methods"])
    expect(page.locator("#methods li")).to_have_text(result.summary["references"])
    assert "All have q ≤ 0.1." in " ".join(saved_texts(page, "network"))


def test_the_count_of_factors(open_report):
    count = FactorResult(
        max_k=8,
        k=1,
        criteria={"fit": 1, "ratio": 2},
        eigenvalues=np.array([2.0, 0.7, 0.3]),
        loadings=np.array([[0.9], [-0.8], [0.1]]),
        names=[TAG, "b", "c"],
        provenance={"n": 20, "p": 3},
    )
    page = open_report(write_factor_report, count)
    expect(page.locator("#answers")).to_contain_text(f"{TAG}, c against b")
    expect(page.locator("#answers")).to_contain_text("They give from 1 to 2")
    expect(page.locator("#scree")).to_contain_text("66.7%")
    expect(page.locator("#criteria .chosen")).to_contain_text("fit")


def test_a_forecast_says_so_and_gives_its_risk(open_report):
    returns = ipod_cli.simulate("chain", n=200, p=6).data
    returns = pd.DataFrame(returns).set_axis(pd.date_range(end="2024-03-01", periods=200).astype(str))
    for forecast in False, True:
        result = ipod_cli.ipod(returns, forecast=forecast)
        answers = open_report(write_fit_report, result).locator("#answers")
        expect(answers).to_contain_text(f"standard deviation of {result.summary['min_variance_risk']:#.3g}")
        assert ("forecast for the next row, after 2024-03-01" in answers.inner_text()) == forecast


def test_a_tie_reads_as_one_and_its_bar_shows_beyond_its_dot(open_report):
    comparison = ipod_cli.compare(np.random.default_rng(0).standard_normal((60, 5)), methods="diagonal")
    scores = [
        replace(comparison.scores[0], method=method, min_variance_risk=risk, risk_difference_se=error)
        for method, risk, error in [("near", 1.0001, 0.0001), ("least", 1.0, 0.0), ("far", 1.2, 0.01)]
    ]
    scores[1] = replace(scores[1], min_variance_risk_se=0.25)
    page = open_report(write_comparison_report, replace(comparison, scores=tuple(scores)))
    answer = page.locator("#answers > div", has_text="least risk")
    expect(answer).to_contain_text("1.000 on held-out rows, with a standard error of 0.25")
    expect(answer).to_contain_text("It is a tie with near:")
    expect(page.locator("#min_variance_risk .annotation-text")).to_have_text(
        ["1.00 tie", "1.00 best", "1.20"]
    )
    bar, dot = (
        page.locator(f"#min_variance_risk {part}").first.bounding_box() for part in (".xerror", ".point")
    )
    assert bar["height"] > 2 * dot["height"]


def test_the_comparison_has_error_bars_and_the_reasons_for_failures(open_report):
    rows = np.random.default_rng(0).standard_normal((60, 5))
    comparison = ipod_cli.compare(rows, methods="diagonal,ledoit-wolf,sample")
    failed = Score(method="<b>bold", note="column '<i>x</i>' is constant")
    page = open_report(write_comparison_report, replace(comparison, scores=(*comparison.scores, failed)))
    expect(page.locator("#answers")).to_contain_text(f"{comparison.scores[0].method} has the least loss")
    expect(page.locator("#held_out_nll .xerror")).not_to_have_count(0)
    expect(page.locator("#held_out_nll")).to_contain_text(failed.method)
    expect(page.locator("#scores tr").last).to_contain_text(failed.note)
    assert saved(page, "held_out_nll", "png").startswith(b"\x89PNG")

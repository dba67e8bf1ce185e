"""A network that is too large to draw whole, in Chromium."""

import pytest
from playwright.sync_api import expect

from ipod_cli.results.report.pages import write_fit_report
from tests.report.examples import linked, numbered
from tests.report.reading import BLUE, drawn_edges, labels, saved_texts

HUB = 4_087


@pytest.fixture(scope="module")
def genes(open_report):
    """Strong lone pairs, weak chains of seven, and the weakest edges around a hub, as in a genome."""
    pairs = {(j, j + 1): 0.8 for j in range(0, 2_000, 2)}
    chains = {(j, j + 1): 0.3 for j in range(2_000, 3_400) if (j - 2_000) % 7 < 6}
    star = {(j, HUB): 0.1 for j in range(4_000, 4_012)}
    return open_report(write_fit_report, linked(numbered(4_088), pairs | chains | star))


@pytest.fixture
def page(genes):
    genes.click("#zoom-reset")
    return genes


def test_the_opening_picture_has_the_hub_and_the_clusters_and_no_lone_pair(page):
    drawn = page.locator("#network").evaluate("({ data }) => data.find((trace) => trace.hovertext).hovertext")
    assert len(drawn) == 600 and drawn[0] == f"<b>v{HUB}</b><br>12 edges"
    assert min(int(text[4:].partition("<")[0]) for text in drawn) == 2_000
    expect(page.locator("#links .notice")).to_contain_text("of the 2,212 edges, among 600 of the 3,413")


@pytest.mark.parametrize(
    ("name", "neighbours"),
    [(f"v{HUB}", range(4_000, 4_012)), ("v0", [1]), ("v3396", [3_395, 3_397]), ("v3999", [])],
)
def test_any_variables_whole_neighbourhood_is_drawn(page, name, neighbours):
    page.fill("#network-search", name)
    expect(page.locator("#explorer .caption")).to_contain_text(name)
    expect(drawn_edges(page, BLUE)).to_have_count(len(neighbours))
    assert {name, *(f"v{j}" for j in neighbours)} <= set(labels(page).all_text_contents())


def test_a_node_that_lacks_edges_is_ringed(page):
    rings = "({ data }) => data.find((trace) => trace.marker?.symbol === 'circle-open').x.length"
    page.fill("#network-search", "v3396")
    expect(page.locator("#explorer .caption")).to_contain_text("The neighbourhood of v3396")
    assert page.locator("#network").evaluate(rings) == 2  # The chain goes on beyond both ends.
    expect(page.locator("#legend").get_by_text("Has edges not drawn")).to_be_visible()


def test_typing_lists_at_once_and_draws_once(page):
    # The keys arrive in one task, so no slowness of the machine can pass for a pause.
    page.evaluate(
        """() => {
          const search = document.getElementById("network-search");
          window.drawings = 0;
          document.getElementById("network").on("plotly_react", () => drawings++);
          window.titles = [..."v4087"].map((key) => {
            search.value += key;
            search.dispatchEvent(new Event("input"));
            return document.querySelector("#inspector h3").textContent;
          });
        }"""
    )
    expect(labels(page)).to_have_count(13)
    assert page.evaluate("[titles, drawings]") == [["4,088 found", "v4", "v40", "v408", "v4087"], 1]


def test_a_saved_picture_states_its_threshold_and_that_it_is_a_part(page):
    assert "of any strength" in " ".join(saved_texts(page, "network"))
    page.fill("#strength", "0.25")
    expect(page.locator("#explorer .caption")).to_contain_text("0.25")
    texts = " ".join(saved_texts(page, "network"))
    assert f"{drawn_edges(page).count()} edges drawn, with |partial correlation| ≥ 0.25." in texts
    assert "The whole network has 2,212 edges." in texts and "Negative edge" in texts


def test_beyond_the_edges_that_a_page_holds_it_says_so(open_report):
    p = 20_000
    edges = {
        (j, j + step): 0.3 / step - j / 1e6
        for step in (1, 2, 3)
        for j in range(p - step)
        if j % 20 + step < 20
    }
    page = open_report(write_fit_report, linked(numbered(p), edges))
    expect(page.locator("#clusters .caption")).to_contain_text("60 of the 20,000 linked variables")
    expect(page.locator("#edges .notice")).to_contain_text("strongest 50,000 of the 54,000")
    page.fill("#network-search", "v19999")
    expect(page.locator("#inspector")).to_contain_text("3 edges · 2 listed")
    page.click("#next")
    expect(page.locator("#pair-status")).to_have_text("21 to 40 of 50,000 edges")

"""The table of edges, in Chromium."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import ipod_cli
from ipod_cli.results.report.pages import write_fit_report
from tests.report.examples import chain, linked, numbered, with_tests
from tests.report.reading import table

NAMES = ["T", "CAT", "C", "JPM", "CATO", "t", "New York", "York", "Idle"]
EDGES = {(0, 1): 0.4, (2, 3): -0.35, (3, 4): 0.3, (4, 5): 0.25, (6, 7): 0.2, (2, 6): 0.15, (1, 7): -0.1}
SECTORS = {"T": "Telecom", "JPM": "Financials", "C": "Financials", "CAT": "Capital Goods"}


@pytest.fixture(scope="module")
def stocks(open_report):
    result = with_tests(linked(NAMES, EDGES), [0.3, 1e-12, 0.0500001, 0.05, 0.002, 0.0, 0.9])
    result = replace(result, stability=2 * abs(result.residual_precision))
    return open_report(write_fit_report, result, groups=SECTORS)


@pytest.fixture
def page(stocks):
    stocks.reload()
    return stocks


def ranks(page):
    return [int(row[0]) for row in table(page)]


def test_a_row_has_its_interval_and_its_tests(page):
    names = ["C Financials", "JPM Financials"]
    assert table(page)[1] == ["2", *names, "−0.350", "−0.450 to −0.250", "0.00500", "0.0500", "0.70", "0.35"]
    assert [row[6] for row in table(page)][3::3] == ["< 1e−300", "1.0e−12"]
    expect(page.locator("#answers")).to_contain_text("4 with q ≤ 0.05")


def test_a_heading_sorts_and_a_second_click_reverses(page):
    for title, order in [
        ("q", [4, 7, 3, 6, 2, 1, 5]),
        ("q", [5, 1, 2, 6, 3, 7, 4]),
        ("Partial correlation", [1, 3, 4, 5, 6, 7, 2]),
        ("Variable", [2, 6, 7, 4, 3, 5, 1]),
        ("Rank", [1, 2, 3, 4, 5, 6, 7]),
    ]:
        page.locator("#pairs thead").get_by_text(title, exact=True).first.click()
        assert ranks(page) == order
        expect(page.locator("th[aria-sort]")).to_have_text(title)


def test_the_filters_go_by_unrounded_values_and_combine(page):
    page.select_option("#pair-controls [data-filter=q_value]", "0.05")
    assert ranks(page) == [3, 4, 6, 7]
    page.select_option("#pair-controls [data-filter=stability]", "0.5")
    assert ranks(page) == [3, 4]
    expect(page.locator("#pair-status")).to_have_text("1 to 2 of 2 edges with q ≤ 0.05 and stability ≥ 0.5")
    page.select_option("[data-filter=sign]", label="Negative")
    expect(page.locator("#pair-status")).to_have_text("No edge matches")


def test_a_whole_name_finds_only_itself_and_two_find_their_edge(stocks):
    stocks.reload()
    for query, expected in {
        "T": [1],
        "t": [4],
        "cat": [1, 7],
        "C JPM": [2],
        "jpm, c": [2],
        "T – CAT": [1],
        "T JPM": [],
        "Idle": [],
        "York": [5, 7],
        "New York": [5, 6],
        "New York York": [5],
        "Financials": [2, 3, 6],
        "financials financials": [2],
        "capital goods york": [7],
        "ato": [3, 4],
    }.items():
        stocks.fill("#pair-search", query)
        assert ranks(stocks) == expected, query


def test_every_value_is_that_of_the_edge_list_rounded_once(open_report):
    """Each lies just short of a half in its last shown digit, where rounding twice goes up."""
    result = chain(numbered(46))
    values = np.round(result.network.partial_correlation, 3) + 0.000496
    result = linked(result.names, {(j, j + 1): value for j, value in enumerate(values)})
    result = with_tests(
        replace(result, stability=abs(result.residual_precision).sign() * 0.84496), abs(values)
    )
    page, rows = open_report(write_fit_report, result), []
    for _ in range(3):
        rows += table(page)
        page.locator("#next").press("Enter")
    assert len(rows) == 45
    for row, edge in zip(rows, result.edges.itertuples(), strict=True):
        expected = [f"{edge.partial_correlation:+.3f}", f"{edge.lower:+.3f} to {edge.upper:+.3f}"]
        expected += [f"{edge.p_value:#.3g}", f"{edge.q_value:#.3g}", "0.84", f"{edge.residual_precision:.4g}"]
        assert row[1:] == [edge.source, edge.target, *(text.replace("-", "−") for text in expected)]
    expect(page.locator("#next")).to_be_focused()


def test_a_plain_fit_has_no_columns_for_tests(open_report):
    result = ipod_cli.ipod(ipod_cli.simulate("chain", n=200, p=8).data, plain=True, k=2)
    page = open_report(write_fit_report, result)
    expect(page.locator("#pairs th")).to_have_count(5)
    expect(page.locator("[data-filter=q_value]")).to_have_count(0)
    expect(page.locator("#factors")).not_to_contain_text("rotated")
    expect(page.locator("#methods")).to_contain_text("CLIME")
    expect(page.locator("#methods")).not_to_contain_text("q-values", ignore_case=True)

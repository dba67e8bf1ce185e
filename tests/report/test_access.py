"""The pages by keyboard, in a narrow window and on paper, in Chromium."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import ipod_cli
from tests.report.reading import labels, ranges, resize

SAMPLES = Path(__file__).parents[2] / "sample_data"
A4_WITHIN_MARGINS = (210 - 2 * 12) / 25.4 * 96
STEM = "Thinking about the last two weeks, how often have you felt {} while at work or at home?"


@pytest.fixture(scope="module")
def answers():
    return pd.read_csv(SAMPLES / "survey.csv", index_col=0, na_values=99).dropna()


@pytest.fixture(scope="module")
def pages(open_report, answers):
    items = answers.drop(columns="shift")
    fit = ipod_cli.ipod(items.rename(columns=STEM.format), k=2, stability=2)
    groups = {name: f"Scale {j // 5}" for j, name in enumerate(fit.names)}
    return {
        "fit": open_report(ipod_cli.write_fit_report, fit, groups=groups),
        "diff": open_report(ipod_cli.write_diff_report, ipod_cli.diff(answers, group_by="shift", k=1)),
        "count": open_report(ipod_cli.write_factor_report, ipod_cli.estimate_k(items, criterion="ratio")),
        "compare": open_report(
            ipod_cli.write_comparison_report, ipod_cli.compare(items, methods="diagonal,ledoit-wolf,sample")
        ),
    }


@pytest.fixture
def page(pages):
    resize(pages["fit"], 1280)
    pages["fit"].click("#zoom-reset")
    return pages["fit"]


def tab_to(page, target):
    page.focus("#network-search")
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("Tab does not reach it")


def test_keys_move_and_zoom_the_picture(page):
    tab_to(page, page.locator("#network"))
    before = np.array(ranges(page))
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    moves = np.array(ranges(page)) - before
    assert (moves[0] > 0).all() and (moves[1] < 0).all()
    page.keyboard.press("+")
    assert np.ptp(ranges(page), axis=1) == pytest.approx(np.ptp(before, axis=1) / 1.6)


def test_keys_pick_a_group_and_a_variable_and_keep_their_focus(page):
    group = page.locator("#legend").get_by_text("Scale 1")
    tab_to(page, group)
    page.keyboard.press("Enter")
    expect(page.locator("#inspector h3")).to_have_text("Scale 1")
    expect(group).to_be_focused()
    for names in "#inspector .link", "#pairs .link":
        name = page.locator(names).first.get_attribute("title")
        page.locator(names).first.press("Enter")
        expect(page.locator("#inspector h3:focus")).to_have_text(name)
        expect(page.locator("#inspector h3")).to_be_in_viewport()


def test_keys_read_the_heat_map(page):
    tab_to(page, page.locator("#heat-map"))
    for key in "ArrowUp", "ArrowDown", "ArrowDown", "ArrowRight":
        page.keyboard.press(key)
    value, ticks = page.locator("#heat-map").evaluate("p => [p.data[0].z[2][1], p.layout.xaxis.ticktext]")
    names = [STEM.format(re.search(r"[A-Z]\w+", ticks[j])[0]) for j in (2, 1)]
    expect(page.locator("#heat-map-cell")).to_have_text(f"{names[0]} – {names[1]}: {value:+.3f}")


def test_long_questions_are_labelled_by_the_word_that_differs(page, answers):
    for texts in labels(page), page.locator("#heat-map .ytick"), page.locator("#factor-1 .ytick"):
        words = [
            set(re.findall(r"\w+", text)).intersection(answers.columns) for text in texts.all_text_contents()
        ]
        assert len(words) >= 12 and all(words) and len(set().union(*words)) == len(words)


def test_narrowing_and_widening_gives_the_same_view(page):
    page.click("#zoom-in")
    box = page.locator("#network").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 80, box["y"] + 40, steps=3)
    page.mouse.up()
    before = np.array(ranges(page))
    for width in 420, 1280, 700, 1280:
        resize(page, width)
    assert ranges(page) == pytest.approx(before)


@pytest.mark.parametrize("kind", ["fit", "diff", "count", "compare"])
def test_a_narrow_window_cuts_off_no_number(pages, kind):
    page = pages[kind]
    resize(page, 420)
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    rights = page.locator("td, #answers li").evaluate_all(
        "all => all.map((e) => e.getBoundingClientRect().right)"
    )
    assert rights and max(rights) <= 420


def test_a_narrow_window_shows_the_neighbours_beside_the_search(page):
    resize(page, 420)
    page.fill("#network-search", "sleepless")
    page.locator("#network-search").evaluate("search => search.scrollIntoView()")
    for place in "#inspector .values", "#network":
        expect(page.locator(place).first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("kind", ["fit", "diff", "count", "compare"])
def test_every_figure_and_table_fits_a4(pages, kind):
    page = pages[kind]
    resize(page, 1280)
    # This listener is the last, so it sees what goes to the printer.
    page.evaluate(
        """() => addEventListener("beforeprint", () => {
          const left = document.querySelector("main").getBoundingClientRect().left;
          window.reaches = [...document.querySelectorAll(".main-svg, td")].map((part) => {
            const frame = part.closest("figure, section").getBoundingClientRect();
            return [part.getBoundingClientRect().right - left, frame.right - left];
          });
        })"""
    )
    assert page.pdf(format="A4").startswith(b"%PDF")
    parts, frames = np.transpose(page.evaluate("reaches"))
    assert (parts <= frames + 1).all() and frames.max() <= A4_WITHIN_MARGINS
    expect(page.locator("nav")).to_be_visible()

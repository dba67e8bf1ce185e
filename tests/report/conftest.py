import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop, which other tests need.
def browser():
    names = (
        [os.environ["CHROMIUM"]]
        if "CHROMIUM" in os.environ
        else ["chromium", "chromium-browser", "google-chrome"]
    )
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Chromium is absent: put it on PATH, or set CHROMIUM to its path")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET) as chromium,
    ):
        yield chromium


@pytest.fixture(scope="module")
def complaints():
    """The console's errors and warnings, and the requests, of every open page."""
    return []


@pytest.fixture(autouse=True)
def no_complaints(complaints):
    yield
    seen, complaints[:] = complaints[:], []
    assert seen == []


@pytest.fixture(scope="module")
def open_report(browser, complaints, tmp_path_factory):
    """Write a report with one of the writers, and open it with the network off."""

    def on_console(message):
        if message.type in ("error", "warning"):
            complaints.append(message.text)

    def on_request(request):
        if not request.is_navigation_request() and urlsplit(request.url).scheme not in ("blob", "data"):
            complaints.append(request.url)

    def open_report(write, subject, **options):
        path = tmp_path_factory.mktemp("report") / "report.html"
        write(subject, path, **options)
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, offline=True)
        page.on("console", on_console)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", on_request)
        page.goto(path.as_uri())
        page.locator(".plot:not(:has(.cartesianlayer))").first.wait_for(state="detached")
        return page

    return open_report

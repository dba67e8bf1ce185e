"""Read a page as its reader sees it."""

from xml.etree import ElementTree

from playwright.sync_api import expect

expect.set_options(timeout=20_000)
BLUE, ORANGE, YELLOW = "11, 107, 176", "209, 80, 15", "255, 223, 94"


def labels(page, figure="network"):
    return page.locator(f"#{figure} .textpoint text")


def drawn_edges(page, colour="", figure="network"):
    return page.locator(f"#{figure} .scatterlayer .js-line[style*='stroke: rgb({colour}']")


def ranges(page, figure="network"):
    """Those of x and y that the picture shows."""
    return page.locator(f"#{figure}").evaluate("({ layout }) => [layout.xaxis.range, layout.yaxis.range]")


def table(page):
    """The cells of each row on this page of the table."""
    return page.locator("#pairs tbody tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"
    )


def saved(page, figure, format):
    with page.expect_download() as download:
        page.click(f"[data-save={figure}][data-format={format}]")
    assert download.value.suggested_filename == f"{figure}.{format}"
    return download.value.path().read_bytes()


def saved_texts(page, figure):
    return list(ElementTree.fromstring(saved(page, figure, "svg")).itertext())


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    for plot in page.locator(".plot").all():
        expect(plot.locator(".main-svg").first).to_have_attribute(
            "width", str(plot.evaluate("p => p.clientWidth"))
        )

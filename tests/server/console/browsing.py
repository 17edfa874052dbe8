"""Steps that several of the tests in Chromium share."""

from pathlib import Path

from tests.support.node import node_with

AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def check_accessible(page, *paths):
    """The page that is shown, or each of these, fits the screen, and axe finds nothing serious."""
    node_with(AXE)
    for path in paths or [None]:
        if path:
            page.goto(path)
        page.evaluate(AXE.read_text())
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], page.url
        assert page.evaluate("document.body.scrollWidth") <= page.viewport_size["width"], page.url

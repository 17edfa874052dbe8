import shutil

import pytest

from tests.server.console.visitor import Visitor

PHONE = {"width": 390, "height": 780}
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def admin(vigil):
    return Visitor(vigil.url).sign_in(vigil.key)


@pytest.fixture
def visitor_with(vigil):
    return lambda scope, **more: Visitor(vigil.url).sign_in(vigil.new_key(scope, **more).key)


# Playwright keeps an event loop on this thread while it runs, which other tests must not meet.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        playwright.expect.set_options(timeout=20_000)
        browser = driver.chromium.launch(executable_path=chromium, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def open_browser(browser, vigil):
    """Opens a fresh profile. A script error, a breach of the CSP or an alert fails the test."""
    contexts, faults = [], []

    def answer(dialog):
        if dialog.type != "confirm":
            faults.append(dialog.message)
        dialog.accept()

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def open_page(key=None, *, phone=False, **options):
        if phone:
            options |= {"viewport": PHONE, "is_mobile": True, "has_touch": True}
        contexts.append(browser.new_context(base_url=vigil.url, **options))
        if key:
            contexts[-1].request.post("/console/sign-in", form={"key": key}, max_redirects=0)
        page = contexts[-1].new_page()
        page.on("dialog", answer)
        page.on("console", note)
        page.on("pageerror", faults.append)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []

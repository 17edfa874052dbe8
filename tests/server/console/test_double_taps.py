"""The second half of a double tap decides nothing, on a phone in Chromium."""

import pytest

from tests.server.console.visitor import action_at, hold, page_of
from tests.support.grants import POLICY, submit

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

pytestmark = pytest.mark.one_engine

with_and_without_script = pytest.mark.parametrize("script", [True, False], ids=["script", "none"])


@pytest.fixture
def phone(vigil, open_browser):
    """A test slows the page's animations, so that its taps are quick on any machine."""

    def open_phone(path, script=True):
        page = open_browser(vigil.key, phone=True, java_script_enabled=script)
        page.devtools = page.context.new_cdp_session(page)
        page.posts = []
        page.on("request", lambda sent: sent.method == "POST" and page.posts.append(sent.url))
        page.goto(path)
        return page

    return open_phone


def set_speed(page, rate):
    page.devtools.send("Animation.setPlaybackRate", {"playbackRate": rate})


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def first_tap(page, target):
    target.tap(trial=True)  # waits until it takes taps
    set_speed(page, 0.001)
    target.tap()


def assert_only_a_later_tap_counts(page, name):
    expect(button(page, name)).to_be_in_viewport()
    page.wait_for_load_state()
    box, before = button(page, name).bounding_box(), len(page.posts)
    for _ in range(2):
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_timeout(300)  # nothing announces a request that is not made
    assert page.posts[before:] == []
    set_speed(page, 1)
    with page.expect_navigation():
        button(page, name).tap()
    assert len(page.posts) == before + 1


@with_and_without_script
def test_next_hold(vigil, phone, script):
    unseen, seen = hold(vigil, {"amount": 9000}), hold(vigil)
    vigil.post(f"{seen.removeprefix('/console')}/review", {"outcome": "rejected"})
    page = phone(seen, script)
    first_tap(page, page.get_by_role("link", name="Next hold"))
    assert_only_a_later_tap_counts(page, "Release")
    assert action_at(vigil, unseen)["review"] == "released"


@with_and_without_script
def test_a_row_of_the_queue(vigil, phone, script):
    path, page = hold(vigil), phone("/console", script)
    first_tap(page, page.get_by_role("link", name="send_money"))
    assert_only_a_later_tap_counts(page, "Reject")
    assert action_at(vigil, path)["review"] == "rejected"


@with_and_without_script
def test_restore_takes_the_place_of_collapse(vigil, phone, script):
    hold(vigil)
    page = phone("/console/agent?id=assistant#change", script)
    first_tap(page, button(page, "Collapse the agent"))
    button(page, "Restore the agent").scroll_into_view_if_needed()
    assert_only_a_later_tap_counts(page, "Restore the agent")
    assert vigil.get("/agents/assistant")["state"] == "active"


def test_a_link_that_scrolls_to_a_button(vigil, phone):
    hold(vigil)
    vigil.post("/agents/assistant/collapse", {})
    page = phone("/console/agent?id=assistant")
    button(page, "Restore the agent").tap(trial=True)
    first_tap(page, page.get_by_role("link", name="Restore…"))
    assert_only_a_later_tap_counts(page, "Restore the agent")


def test_the_link_to_a_grants_buttons(vigil, phone):
    vigil.put("/policy", POLICY)
    page = phone(page_of(submit(vigil.agent(), "gh pr comment 7")))
    button(page, "Release").tap(trial=True)
    first_tap(page, page.get_by_role("link", name="allow calls of this kind"))
    assert_only_a_later_tap_counts(page, "Release, and allow for 15 minutes")
    assert len(vigil.items("/grants")) == 1


def test_a_page_that_comes_back_into_view(vigil, phone):
    page = phone(hold(vigil))
    button(page, "Release").tap(trial=True)
    set_speed(page, 0.001)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange', {bubbles: true}))")
    assert_only_a_later_tap_counts(page, "Release")


def test_the_keyboard_does_not_wait(vigil, phone):
    path, page = hold(vigil), phone("/console")
    first_tap(page, page.get_by_role("link", name="send_money"))
    with page.expect_navigation(url=f"**{path}"), page.expect_request("**/review"):
        button(page, "Release").press("Enter")
    expect(page.locator("#state")).to_contain_text("released")

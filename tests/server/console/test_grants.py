"""Held parts and grants, in Chromium."""

import shlex

import pytest

from tests.server.console.visitor import MARKUP, page_of
from tests.support.grants import POLICY, give, review, submit

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

pytestmark = pytest.mark.one_engine

FOR_AN_HOUR = "Release, and allow for 1 hour"


@pytest.fixture
def agent(vigil):
    vigil.put("/policy", POLICY)
    return vigil.agent()


def test_a_grant_is_read_given_and_ended_by_keyboard_without_scripts(vigil, agent, open_browser):
    held = submit(agent, "ls && gh pr comment 7 -b hello; deploy")
    page = open_browser(vigil.new_key("review").key, java_script_enabled=False)
    page.goto(page_of(held))
    expect(page.locator(".objections .text")).to_have_text(["gh pr comment 7 -b hello", "deploy"])
    expect(page.locator("#offer dd")).to_have_text(
        ["commenting on pull request 7 Under the rule comments", "assistant", "first"]
    )
    expect(page.locator("#offer")).to_contain_text("something that no grant covers")

    page.get_by_label("Note").fill("Fine for now")
    with page.expect_request("**/review"):
        # Past the three outcomes to the link, and from the offer past the agent and 15 minutes.
        for key in [*["Tab"] * 4, "Enter", *["Tab"] * 3, "Enter"]:
            page.keyboard.press(key)
    expect(page.locator("#state")).to_contain_text("Fine for now")
    [grant] = vigil.items("/grants")
    expect(page.get_by_role("region", name=f"Grant {grant['id']}")).to_contain_text("59 min left")

    page.goto(page_of(submit(agent, "gh pr comment 7 -b more")))
    page.get_by_role("link", name="grant", exact=True).click()
    page.get_by_role("button", name=f"End grant {grant['id']}").press("Enter")
    expect(page.get_by_text("No grant is in force")).to_be_visible()
    assert not submit(agent, "gh pr comment 7 -b more")["allowed"]


def test_the_agents_text_stays_text_and_hides_nothing(vigil, agent, open_browser):
    text = f"{MARKUP}\u202e"
    held = submit(agent, f"gh pr comment {shlex.quote(text)}", text)
    page = open_browser(vigil.key)

    page.goto(page_of(held))
    expect(page.locator(".objections mark")).to_have_text(["⟨U+202E⟩"])
    shown = [f"commenting on pull request {MARKUP}⟨U+202E⟩", f"{MARKUP}⟨U+202E⟩"]
    expect(page.locator("#offer .text")).to_have_text(shown)
    assert page.locator("img[src=x], script:not([src])").count() == 0
    review(vigil, held, grant="1h")
    page.goto("/console/grants")
    expect(page.locator(".text")).to_have_text(shown)
    assert page.locator("img[src=x], script:not([src])").count() == 0


def test_the_offer_goes_when_someone_else_decides(vigil, agent, open_browser):
    held, page = submit(agent, "gh pr comment 7"), open_browser(vigil.key)
    page.goto(page_of(held))
    expect(page.get_by_role("button", name=FOR_AN_HOUR)).to_be_visible()
    review(vigil, held, "rejected")
    expect(page.get_by_role("button", name=FOR_AN_HOUR)).to_be_hidden()


def test_a_reader_sees_no_text_and_ends_nothing(vigil, agent, visitor_with):
    [grant] = give(vigil, agent, "gh pr comment SECRET", "SECRET")
    reader = visitor_with("read")

    for path in ("/console/grants", page_of(grant), page_of(submit(agent, "gh pr comment SECRET"))):
        assert "SECRET" not in reader.read(path)
    assert reader.submit(f"/console/grants/end?id={grant['id']}").status == 403
    assert vigil.items("/grants") == [grant]

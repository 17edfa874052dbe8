"""The pages for people, keys and groups, in Chromium."""

import pytest

from tests.server.console.browsing import check_accessible, press
from tests.server.console.visitor import MARKUP, page_of
from tests.support.api import Api

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

pytestmark = pytest.mark.one_engine


def press_by_keyboard(page, name):
    button = page.get_by_role("button", name=name, exact=True)
    for _ in range(40):
        page.keyboard.press("Tab")
        if button.evaluate("button => button === document.activeElement"):
            break
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_an_admin_manages_keys_people_and_groups_by_keyboard(vigil, open_browser):
    page, person = open_browser(vigil.key), f"ana{MARKUP}"
    page.goto("/console/keys/new")
    for label, text in {"Name": MARKUP, "Person": person, "Expires": "soon"}.items():
        page.get_by_label(label, exact=True).fill(text)
    page.locator("[value=review]").press("Space")
    press_by_keyboard(page, "Create the key")
    expect(page.get_by_role("alert")).to_contain_text("expires_at")
    page.get_by_label("Expires").fill("30d")
    page.get_by_label("Groups", exact=True).fill("finance\n legal \n")
    press_by_keyboard(page, "Create the key")
    made = Api(vigil.url, page.locator("#secret").text_content())
    shown = made.get("/keys/self")
    assert (shown["name"], shown["groups"]) == (MARKUP, ["finance", "legal"])
    page.reload()
    assert made.key not in page.content()
    expect(page.get_by_role("row").nth(1)).to_contain_text("in 29 days")

    page.goto("/console/people")
    expect(page.get_by_role("row").nth(1)).to_contain_text("1 key review")
    press_by_keyboard(page, f"Disable {person}")
    assert made.request("GET", "/keys/self").status == 401
    press_by_keyboard(page, f"Enable {person}")
    page.get_by_role("link", name="1 key").press("Enter")
    expect(page.get_by_role("row")).to_have_count(2)
    assert made.request("GET", "/keys/self").status == 200
    press_by_keyboard(page, f"Revoke {MARKUP}")
    assert made.request("GET", "/keys/self").status == 401
    expect(page.get_by_role("row")).to_have_count(2)

    page.goto("/console/groups")
    page.get_by_label("Group", exact=True).fill(MARKUP)
    page.locator("[value=member]").press("Space")
    press_by_keyboard(page, "Save the group")
    assert vigil.items("/groups") == [{"name": MARKUP, "scopes": ["member"]}]
    press_by_keyboard(page, f"Remove {MARKUP}")
    assert vigil.items("/groups") == []


def test_a_member_connects_a_laptop_on_a_phone_and_meets_no_closed_door(vigil, open_browser):
    rule = {"id": "pay", "when": "tool == 'pay' && counters.paid < 1", "then": "hold"}
    rules = [rule | {"review": {"by": ["finance"]}}]
    counters = {"paid": {"when": "tool == 'pay'", "per": "agent"}}
    vigil.put("/policy", {"default": "hold", "counters": counters, "rules": rules})
    member = vigil.new_key("member", person="ana@example.com", groups=["finance"])
    page = open_browser(member.key, phone=True)
    check_accessible(page, "/console")
    page.get_by_role("link", name="Connect a laptop").tap()
    page.get_by_label("Name").fill("desk")
    press(page, "Create the key")
    check_accessible(page)
    agent = Api(vigil.url, page.locator("#secret").text_content())
    own = page_of(agent.post("/actions", {"tool": "read", "args": {}}))
    named = page_of(vigil.agent().post("/actions", {"tool": "pay", "args": {}}))

    seen, waiting = set(), {"/console"}
    while waiting:
        seen.add(path := waiting.pop())
        assert page.goto(path).status == 200, path
        links = page.locator("a[href^='/']").evaluate_all(
            "all => all.map(a => a.pathname + a.search)"
        )
        waiting |= set(links) - seen
    assert {own, named, "/console/keys", "/console/keys/laptop"} <= seen
    check_accessible(page, "/console/keys", "/console/keys/laptop", named)
    press(page, "Release")
    expect(page.locator("#state")).to_contain_text("released")

"""The console in Chromium."""

from urllib.parse import quote

import pytest

from tests.server.console.browsing import check_accessible, press
from tests.server.console.scene import EMPTY_PAGES, build_scene
from tests.server.console.visitor import MARKUP, action_at, hold
from tests.support.waiting import eventually
from vigil import verify

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

pytestmark = pytest.mark.one_engine

EMPTY_STATES = ["queue", "webhooks", "policy"]


def visit_other_site(page, origin, markup):
    page.route(f"{origin}/", lambda route: route.fulfill(content_type="text/html", body=markup))
    page.goto(f"{origin}/")


def test_a_link_in_a_chat_leads_through_signing_in_to_the_hold(vigil, receiver, open_browser):
    page, chat = open_browser(phone=True), f"http://localhost:{receiver.server_port}"
    path = hold(vigil)
    visit_other_site(page, chat, f'<a href="{vigil.url}{path}">Review</a>')
    page.get_by_role("link").tap()
    page.get_by_label("API key").fill("a wrong key")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    page.get_by_label("API key").fill(vigil.new_key("review").key)
    press(page, "Sign in")
    expect(page).to_have_url(path)
    assert page.evaluate("document.cookie") == ""

    page.goto(f"{chat}/")
    page.get_by_role("link").tap()
    expect(page.get_by_role("button", name="Release")).to_be_in_viewport(ratio=1)
    press(page, "Sign out")
    page.goto(path)
    expect(page.get_by_label("API key")).to_be_visible()


@pytest.mark.parametrize(
    ("button", "outcome"),
    [("Release", "released"), ("Reject", "rejected"), ("Escalate", "escalated")],
)
def test_each_verdict(vigil, open_browser, button, outcome):
    path, page = hold(vigil), open_browser(vigil.new_key("review").key)
    page.goto("/console")
    page.get_by_role("link", name="send_money").click()
    page.get_by_label("Note").fill("Checked ₹")
    press(page, button)
    expect(page.locator("#state")).to_contain_text(outcome)
    expect(page.get_by_role("button", name="Release", exact=True)).to_have_count(0)
    action = action_at(vigil, path)
    assert (action["review"], action["note"]) == (outcome, "Checked ₹")


def test_a_verdict_needs_neither_a_mouse_nor_scripts(vigil, open_browser):
    path, page = hold(vigil), open_browser(vigil.key, java_script_enabled=False)
    page.goto(path)
    with page.expect_request("**/review"):
        # Skip to the content, then past the agent's link, the note and Release.
        for key in ["Tab", "Enter", "Tab", "Tab", "Enter", "Tab", "Tab", "Enter"]:
            page.keyboard.press(key)
    expect(page.locator("#state")).to_contain_text("rejected")


def test_of_two_racing_reviewers_the_second_learns_who_won(vigil, open_browser):
    path = hold(vigil)
    first, second, watcher = (
        open_browser(vigil.new_key("review", name=name).key)
        for name in ("first", "second", "watcher")
    )
    second.route("**/state", lambda route: route.abort())  # the news has not reached this one
    for page in (first, second, watcher):
        page.goto(path)
    second.get_by_label("Note").fill("Looks fine")
    press(first, "Reject")
    press(second, "Release")
    expect(second.get_by_role("alert")).to_contain_text("already rejected by first")
    expect(second.get_by_text("Looks fine")).to_be_visible()
    assert action_at(vigil, path)["review"] == "rejected"
    expect(watcher.locator("#state")).to_contain_text("by first")
    expect(watcher.get_by_role("button", name="Release")).to_be_hidden()


def test_the_queue_updates_by_itself_and_says_when_it_cannot(vigil, open_browser):
    hold(vigil)
    page = open_browser(vigil.key)
    page.clock.install()
    page.goto("/console")
    page.get_by_role("link", name="send_money").focus()
    hold(vigil, tool="delete_file")
    page.clock.fast_forward(2000)
    expect(page.get_by_role("link", name="delete_file")).to_be_visible()
    expect(page).to_have_title("(2) Reviews · VIGIL")
    expect(page.get_by_role("link", name="send_money")).to_be_focused()
    vigil.stop()
    page.clock.fast_forward(2000)
    expect(page.get_by_text("may be out of date")).to_be_visible()


def test_creating_and_testing_a_webhook(vigil, receiver, open_browser):
    page = open_browser(vigil.key)
    page.goto("/console/webhooks")
    page.get_by_role("link", name="New webhook").click()
    page.get_by_label("URL", exact=True).fill(receiver.url)
    press(page, "Create the webhook")
    secret = page.locator("#secret").inner_text()
    page.reload()
    assert secret not in page.content()
    press(page, "Send a test")
    expect(page.get_by_text("The test was delivered")).to_be_visible()
    [request] = receiver.requests
    assert verify(secret, request.headers["X-Vigil-Signature"], request.body)


def test_a_replay_sends_what_a_new_webhook_missed(vigil, receiver, open_browser):
    missed = {vigil.publish()["event_id"] for _ in range(3)}
    page = open_browser(vigil.key)
    page.goto(f"/console/webhooks/{vigil.webhook(receiver.url)['id']}")
    page.get_by_label("Replay").fill("2h")
    press(page, "Replay")
    assert {request.json["data"]["event_id"] for request in receiver.wait_for(3)} == missed
    expect(page.locator("td .badge.delivered")).to_have_count(3)


def test_markup_stays_text(vigil, receiver, open_browser):
    receiver.answer = (500, {"Content-Type": "text/html"}, MARKUP.encode())
    vigil.put("/policy", f"# {MARKUP}\ndefault: hold")
    webhook = vigil.webhook(receiver.url, description=f"</textarea>{MARKUP}", agents=["*", MARKUP])
    names = {"agent_id": MARKUP, "tool": f"</title>{MARKUP}"}
    path = hold(vigil, {MARKUP: [MARKUP]}, context={"prompt": MARKUP}, **names)
    page = open_browser(vigil.new_key("admin", name=MARKUP).key)
    page.goto(path)
    page.get_by_label("Note").fill(MARKUP)
    press(page, "Escalate")
    expect(page.locator(".value")).to_have_text([MARKUP, MARKUP])
    expect(page.locator(".info .written")).to_have_text(MARKUP)
    delivery = eventually(lambda: [d for d in vigil.deliveries(webhook) if d["attempts"]])[0]
    page.goto(f"/console/deliveries/{delivery['id']}")
    expect(page.locator(".attempt pre")).to_have_text(MARKUP)

    for address in [
        *(
            EMPTY_PAGES[name]
            for name in EMPTY_PAGES.keys() - {"new-webhook", "not-found", "grants"}
        ),
        path,
        f"/console/agent?id={quote(MARKUP)}",
        f"/console/agent?id={quote(MARKUP)}-unknown",
        f"/console/webhooks/{webhook['id']}",
        f"/console/webhooks/{webhook['id']}/edit",
        f"/console/deliveries/{delivery['id']}",
        f"/console/ledger/{action_at(vigil, path)['ledger_seq']}",
    ]:
        page.goto(address)
        assert "<script>alert(2)" in page.locator("main").text_content(), address
        assert page.locator("img[src=x], script:not([src])").count() == 0, address


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["other site", "other port"])
def test_a_form_on_another_site_is_refused(vigil, receiver, open_browser, host):
    path, page = hold(vigil), open_browser(vigil.key)
    form = f"""<form method="post" action="{vigil.url}{path}/review">
        <button name="outcome" value="released">Win a prize</button></form>"""
    visit_other_site(page, f"http://{host}:{receiver.server_port}", form)
    press(page, "Win a prize")
    expect(page.get_by_text("sent from another site")).to_be_visible()
    assert action_at(vigil, path)["review"] == "pending"


@pytest.mark.parametrize("phone", [True, False], ids=["phone", "desktop"])
def test_the_buttons_stay_in_reach_of_a_huge_call(vigil, open_browser, phone):
    deep = "at the bottom"
    for _ in range(60):
        deep = {"level": deep}
    args = {"deep": deep, "lines": "x\n" * 300_000, "wide": "w" * 1_000_000}
    page = open_browser(vigil.key, phone=phone)
    page.goto(hold(vigil, args, tool="t" * 256))
    for share in (0, 0.5, 1):
        page.evaluate("share => scrollTo(0, share * document.body.scrollHeight)", share)
        expect(page.get_by_role("button", name="Reject")).to_be_in_viewport(ratio=1)
        expect(page.get_by_text("Too large to show whole")).to_be_in_viewport()
    assert page.evaluate("document.body.scrollWidth") <= page.viewport_size["width"]
    expect(page.get_by_text("at the bottom")).to_be_visible()


def test_a_right_to_left_letter_does_not_reorder_what_follows(vigil, open_browser):
    page = open_browser(vigil.key)
    page.goto(hold(vigil, {"command": "\u05d0 1 > 2"}))
    lefts = page.locator(".value").evaluate("""value => {
        const lefts = [], texts = document.createTreeWalker(value, NodeFilter.SHOW_TEXT);
        for (let text; (text = texts.nextNode()); )
            for (let at = 0; at < text.length; at++) {
                const range = new Range();
                range.setStart(text, at), range.setEnd(text, at + 1);
                lefts.push(range.getBoundingClientRect().left);
            }
        return lefts;
    }""")
    assert len(lefts) == 7 and lefts == sorted(lefts)


@pytest.mark.parametrize(
    "look", [{"color_scheme": "light"}, {"color_scheme": "dark", "phone": True}], ids=str
)
def test_every_page_fits_and_axe_finds_nothing_serious(vigil, receiver, open_browser, look):
    check_accessible(open_browser(**look), "/console/sign-in")
    check_accessible(open_browser(vigil.key, **look), *map(EMPTY_PAGES.get, EMPTY_STATES))
    pages = build_scene(vigil, receiver)
    for like_another in ["rejected", "clean-agent", "collapsed-agent", "webhook", "new-webhook"]:
        del pages[like_another]
    check_accessible(open_browser(vigil.key, **look), *pages.values())

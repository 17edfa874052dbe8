"""Chromium signs in with the `oidc-provider` package, which rotates every refresh token."""

import pytest

from tests.server.console.conftest import browser  # noqa: F401
from tests.server.console.visitor import action_at, hold, page_of
from tests.server.sso.deployment import Deployment
from tests.server.sso.signing_in import entries, map_group
from tests.support import approvals
from tests.support.waiting import eventually

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect


@pytest.fixture
def site(settings, tmp_path):
    with Deployment(settings, tmp_path) as deployment:
        deployment.start()
        map_group(deployment.admin, "finance", "review")
        map_group(deployment.admin, "staff", "read")
        yield deployment


@pytest.fixture
def sign_in(browser, site):  # noqa: F811
    """Follows a link in a fresh profile, and logs in at the provider."""
    contexts = []

    def follow(link, subject, *groups):
        site.set_account(subject, groups)
        contexts.append(browser.new_context(base_url=site.url, ignore_https_errors=True))
        page = contexts[-1].new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(link)
        log_in(page, subject)
        return page

    yield follow
    for context in contexts:
        context.close()


def log_in(page, subject):
    page.get_by_role("link", name="Sign in with single sign-on").click()
    page.fill("[name=login]", subject)
    page.get_by_role("button", name="Log in").click()


def release_button(page):
    return page.get_by_role("button", name="Release", exact=True)


def expect_signed_out(page):
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_people_sign_in_review_and_lose_access(site, sign_in):
    admin = site.admin

    def person(subject):
        return next(one for one in admin.items("/people") if one["handle"].startswith(subject))

    link = hold(admin)
    first = sign_in(link, "first", "finance", "staff")
    expect(first).to_have_url(site.url + link)
    release_button(first).press("Enter")
    eventually(lambda: action_at(admin, link)["reviewer"] == "first@example.com")

    outsider = sign_in(link, "outsider", "sales")
    expect(outsider.get_by_role("alert")).to_contain_text("is in no group that has access")

    # A changed group takes the buttons away, with no new sign-in.
    link = hold(admin, {"amount": 6})
    first.goto(link)
    expect(release_button(first)).to_be_visible()
    site.set_account("first", ["staff"])
    eventually(lambda: person("first")["scopes"] == ["read"])
    first.reload()
    expect(first.locator(".who")).to_contain_text("first@example.com")
    expect(release_button(first)).to_have_count(0)

    second, third = (sign_in("/console", name, "finance") for name in ("second", "third"))
    expect(second.locator(".who")).to_contain_text("second@example.com")
    site.nodes[-1].post("/people/second@example.com/disable")
    expect_signed_out(second)  # The queue notices by itself, at its next refresh.
    log_in(second, "second")
    expect(second.get_by_role("alert")).to_contain_text("an admin has disabled")

    expect(third.locator(".who")).to_contain_text("third@example.com")
    site.set_account("third", None)
    expect_signed_out(third)
    assert person("third")["status"] == "dropped"

    first.get_by_role("button", name="Sign out").click()
    expect_signed_out(first)
    first.goto(link)
    expect_signed_out(first)
    assert person("first")["status"] == "active"

    if len(site.nodes) > 1:
        assert len(site.nodes_that_served("")) == 2
        cookies = [one for one in third.context.cookies(site.url) if "vigil" in one["name"]]
        assert {(one["name"][:7], one["secure"]) for one in cookies} == {("__Host-", True)}


def test_two_people_approve_and_a_changed_group_ends_an_approval(site, sign_in):
    admin = site.admin
    admin.put("/policy", approvals.POLICY)
    map_group(admin, "support", "review")
    agent = admin.agent()
    link = page_of(approvals.refund(agent, requester="asker@example.com"))

    def approve(page, says):
        page.get_by_role("button", name="Approve").press("Enter")
        expect(page.locator("#state")).to_contain_text(says)

    asker = sign_in(link, "asker", "finance")
    expect(asker.locator("#state")).to_contain_text("You are this call's requester")
    approve(sign_in(link, "leaver", "finance", "support"), "1 of 2 so far")
    # Until this page has shown the approval, its "0 of 2" would say nothing about the change.
    expect(asker.locator("#state")).to_contain_text("1 of 2 so far")
    site.set_account("leaver", ["support"])
    expect(asker.locator("#state")).to_contain_text("0 of 2 so far")

    approve(sign_in(link, "first", "finance"), "1 of 2 so far")
    assert not approvals.refund(agent, requester="asker@example.com")["allowed"]
    approve(sign_in(link, "second", "finance"), "by second@example.com")

    assert approvals.refund(agent, requester="asker@example.com")["allowed"]
    [released] = entries(admin, "action.reviewed")
    assert released["approved_by"] == ["first@example.com", "second@example.com"]

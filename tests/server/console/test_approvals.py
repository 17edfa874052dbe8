"""The page of a hold that has a `review`."""

import json

import pytest

from tests.server.console.visitor import MARKUP, Visitor, page_of, words
from tests.support.approvals import POLICY, person, refund

pytestmark = pytest.mark.one_engine


def visitor(vigil, handle, *groups):
    return Visitor(vigil.url).sign_in(person(vigil, handle, *groups).key)


def test_it_shows_who_may_who_has_and_why_the_viewer_cannot(vigil, admin):
    vigil.put("/policy", POLICY)
    first, asker = (visitor(vigil, handle, "finance") for handle in ("first", "asker"))
    agent = vigil.agent()
    page = page_of(refund(agent, requester="asker"))
    assert "unreleasable" in admin.read("/console")
    assert "Nobody could release this hold" in admin.read(f"{page}/state")
    second = visitor(vigil, "second", "finance")

    after = first.submit(f"{page}/review", outcome="released", note="Checked.")

    assert "Approved by first, just now Checked." in words(after)
    assert "1 of 2 so far You have already approved" in words(after)
    assert "You are this call's requester" in asker.read(page)
    for body in (after.body, asker.get(page).body):
        assert b'value="released"' not in body and b'value="rejected"' in body
    assert "Your approval would release it" in second.read(f"{page}/state")
    assert "Withdraw the release" in words(second.submit(f"{page}/review", outcome="released"))
    assert "Withdraw the release" not in words(first.submit(f"{page}/withdraw"))
    assert refund(agent, requester="asker")["review"] == "rejected"


def test_groups_handles_and_notes_stay_text(vigil):
    vigil.put("/policy", POLICY.replace("finance", json.dumps(MARKUP)))
    page = page_of(refund(vigil.agent()))

    after = visitor(vigil, MARKUP, MARKUP).submit(f"{page}/review", outcome="released", note=MARKUP)

    assert f"Approved by {MARKUP}" in words(after)
    for reply in (after, visitor(vigil, "outsider").get(page)):
        assert b"<img src=x" not in reply.body and b"<script>alert" not in reply.body

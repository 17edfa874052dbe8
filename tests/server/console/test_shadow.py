from urllib.parse import urlencode

import pytest

from tests.server.console.visitor import MARKUP, Visitor
from tests.support.shadow import call, enforce, paused, push, report, rule

pytestmark = pytest.mark.one_engine


def test_the_report_links_to_examples_only_for_those_who_can_open_them(vigil, admin):
    enforce(vigil, rule("old", "args.amount > 100", "hold"))
    push(vigil, rule("empty", "args.amount == 0", "deny"))
    agent, path = vigil.agent(), "/console/policy/shadow?name=candidate"
    with paused():
        empty, _ = call(agent, amount=0), call(agent, amount=200)
        assert "has not judged this call yet" in admin.read(f"/console/actions/{empty}")
        assert "Unchanged0 Skipped0 Not judged yet2" in admin.read(path)
    report(vigil)

    assert "Stricter1 Looser0 Unchanged1" in admin.read(path)
    assert "No rule, in place of old" in admin.read(f"{path}&replaces=default")
    assert "candidate deny By the rule empty" in admin.read(f"/console/actions/{empty}")
    bound = {"name": "team", "scopes": ["policy"], "policies": ["candidate"], "agents": ["*"]}
    team = Visitor(vigil.url).sign_in(vigil.post("/keys", bound)["key"])
    link = f'href="/console/actions/{empty}"'.encode()
    assert link in admin.get(path).body and link not in team.get(path).body
    assert "Stricter1" in team.read(path) and "In place of" not in team.read(path)


def test_a_hold_shows_each_objections_policy_and_counters(vigil, admin):
    counters = {"paid": {"add": "args.amount", "per": "agent", "over": "1h"}}
    budget = rule("limit", "counters.paid + args.amount > 5", "hold") | {"reason": "Spent."}
    enforce(vigil, budget, name="finance", counters=counters)
    large = rule("limit", "args.amount > 5", "hold") | {"reason": "Large."}
    enforce(vigil, large, name="base", default="abstain")
    agent = vigil.agent()
    call(agent, amount=4.25)
    text = admin.read(f"/console/actions/{call(agent, amount=6)}")

    assert "By the rule limit of the policy base. Large." in text
    assert (
        "By the rule limit of the policy finance. Spent. "
        "counters.paid was 4.25 before this call (per agent, over 1h)"
    ) in text


def test_the_actions_page_filters_and_keeps_what_was_typed(vigil, admin, visitor_with):
    enforce(vigil, rule("no", 'tool == "wipe"', "deny"))
    agent = vigil.agent()
    call(agent, "wipe")
    call(agent, "send_mail", fields={"context": {"conversation_id": MARKUP}})

    denied = admin.read("/console/actions?agent_id=&tool=&rule=no&gate_status=deny")
    assert "wipe" in denied and "send_mail" not in denied
    page = admin.get(f"/console/actions?{urlencode({'conversation_id': MARKUP})}").body.decode()
    assert "send_mail" in page and "wipe" not in page and "<img src=x" not in page
    reader = visitor_with("read")
    assert "Conversation" not in reader.read("/console/actions")
    assert reader.get("/console/actions?conversation_id=a").status == 403

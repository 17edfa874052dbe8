import pytest

from tests.server.console.scene import build_scene
from tests.server.console.visitor import MARKUP, Visitor

pytestmark = pytest.mark.one_engine

COUNTED = {"counters": {"spent": {"when": "true", "add": "args.n", "per": "org", "over": "1d"}}}


def test_the_list_leads_to_each_policy_with_its_counters(vigil, admin):
    vigil.put("/policy?name=baseline", "default: abstain")
    assert "It abstains" in admin.read("/console/policy")
    vigil.put("/policy?name=team", COUNTED | {"agents": [MARKUP], "mode": "shadow"})

    assert f"baseline Every agent enforce admin just now team {MARKUP}" in admin.read(
        "/console/policy"
    )
    assert "Adds args.n per org, over 1d, when true" in admin.read("/console/policy?name=team")
    for path in ("/console/policy", "/console/policy?name=team"):
        page = admin.get(path).body.decode()
        assert "/console/policy/shadow?name=team" in page and "<script>alert" not in page


def test_a_deleted_policy_can_still_be_read(vigil, admin):
    vigil.put("/policy?name=team", "default: deny # Ours.")
    vigil.delete("/policy?name=team")

    page = admin.read("/console/policy?name=team")
    assert "Policy team deleted" in page and "# Ours." in page
    assert admin.get("/console/policy?name=never").status == 404


def test_a_teams_key_opens_only_its_own_policies(vigil, receiver):
    build_scene(vigil, receiver)
    key = vigil.new_key("policy", policies=["support", "support-next"], agents=["support-*"])
    team = Visitor(vigil.url)

    assert team.post("/console/sign-in", key=key.key).headers["Location"] == "/console/policy"
    listed = team.read("/console/policy")
    assert "support-next" in listed and "baseline" not in listed and "Ledger" not in listed
    digest = vigil.get("/policy")["policy_digest"]
    assert team.get(f"/console/policy?digest={digest}").status == 404
    assert team.submit("/console/sign-out").status == 200
    assert team.get("/console/policy").status == 303

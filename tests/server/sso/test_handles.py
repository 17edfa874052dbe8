"""A key and a sign-in take the same handles."""

import pytest

from tests.server.console.visitor import words

pytestmark = pytest.mark.one_engine


def statuses(sso, handle):
    sso.provider.add(handle.encode().hex(), "reviewers", email=handle)
    _, reply = sso.attempt(handle.encode().hex())
    assert reply.status == 303 or "cannot be a person's name" in words(reply)
    new = {"name": f"key of {handle}", "scopes": ["review"], "person": handle}
    return reply.status, sso.vigil.request("POST", "/keys", new).status


def test_no_handle_passes_for_another_person_or_for_vigil(sso, vigil):
    vigil.new_key("agent", agent_id="laptop", person="kate@example.com")
    for handle in [
        "\N{KELVIN SIGN}ate@example.com",
        "\N{ANGSTROM SIGN}sa@example.com",
        "kate@example.com ",
        "\N{NO-BREAK SPACE}kate@example.com",
        " ",
        "vigil:timeout",
        "VIGIL:operator",
    ]:
        assert statuses(sso, handle) == (403, 422), handle
    assert [one["handle"] for one in vigil.items("/people")] == ["kate@example.com"]


def test_a_handle_may_be_in_any_language(sso):
    for handle in ["Åsa@example.com", "İpek@example.com", "ΩΜΕΓΑ", "Kate Lee", "山田"]:
        assert statuses(sso, handle) == (303, 201), handle

"""People as the operator meets them: settings, commands, backups, a new master key, a move."""

import json
from dataclasses import replace

import pytest

from tests.admin.commands import NEW_KEY, admin
from tests.admin.test_carry_over import take_backup  # noqa: F401
from tests.server.console.visitor import words
from tests.server.sso.mock_provider import MockProvider
from tests.server.sso.signing_in import entries, map_group
from tests.support.commands import run
from tests.support.waiting import eventually

PROVIDER = ["--oidc-issuer", "https://id.example.com", "--oidc-client-id", "vigil"]


def status(key):
    return key.request("GET", "/keys/self").status


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--oidc-client-id", "vigil"], "--oidc-issuer: give it too"),
        (PROVIDER[:2], "--oidc-client-id: give the id"),
        (["--oidc-issuer", "http://id.example.com"], "only one on this machine may use http"),
        (["--oidc-issuer", "id.example.com"], "like https://id.example.com"),
        ([*PROVIDER, "--oidc-check-every", "10m"], "twice --oidc-check-every"),
        ([*PROVIDER, "--oidc-client-secret", "env:UNSET"], "env:UNSET is empty"),
        ([*PROVIDER, "--oidc-ca", __file__], "has no certificate"),
        ([*PROVIDER, "--oidc-proxy", "proxy"], "--oidc-proxy: write it like"),
    ],
)
def test_a_wrong_setting_is_named(flags, phrase, tmp_path):
    result = run({}, "serve", "--data-dir", tmp_path, *flags)
    assert result.exit_code == 3 and phrase in result.output


@pytest.mark.one_engine
def test_the_commands(sso, vigil):
    def vigil_says(*arguments):
        result = run(vigil.env, *arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    group = "/teams/R&D ops"
    assert "now have review" in vigil_says("groups", "set", group, "--scope", "review")
    assert group in vigil_says("groups", "list")
    visitor = sso.sign_in("a/b+c", group)
    assert "active" in vigil_says("people", "list")
    vigil_says("people", "disable", "a/b+c@example.com")
    assert not visitor.signed_in
    vigil_says("groups", "remove", group)
    enabled = json.loads(vigil_says("people", "enable", "a/b+c@example.com", "--json"))
    assert enabled["status"] == "unmapped"


def test_the_operator_can_give_a_handle_to_a_new_account(sso, vigil, provider):
    first = sso.sign_in("first", "admins")
    key = sso.key_made_by(first, "script", "read")
    assert "no account has signed in" in admin(vigil, "unbind-handle", "nobody", succeeds=False)
    admin(vigil, "unbind-handle", "First@example.com")
    eventually(lambda: not first.signed_in)
    assert status(key) == 401 and len(entries(vigil, "person.unbound")) == 1
    provider.add("second", "admins", email="first@example.com")
    assert sso.sign_in("second").signed_in and status(key) == 200
    assert not first.signed_in and "belongs to another account" in words(sso.attempt("first")[1])


def test_a_restore_gives_back_no_access_that_was_taken_away(sso, vigil, provider, take_backup):  # noqa: F811
    map_group(vigil, "leads", "admin")
    groups = {"stays": "admins", "disabled": "admins", "dropped": "admins", "demoted": "leads"}
    keys = {
        subject: sso.key_made_by(sso.sign_in(subject, group), subject, "read")
        for subject, group in groups.items()
    }
    backup = take_backup()
    sso.sign_in("later", "reviewers")
    for subject in ("disabled", "later"):
        vigil.post(f"/people/{subject}@example.com/disable")
    map_group(vigil, "leads", "review")
    vigil.delete("/groups?name=readers")
    map_group(vigil, "sales", "read")
    sso.next_check("stays")
    del provider.accounts["dropped"]

    said = backup.restore()
    assert "disabled people: disabled@example.com, later@example.com" in said
    assert "narrowed groups: leads, readers" in said
    provider.answering.clear()
    backup.serve()
    assert {status(key) for key in keys.values()} == {401}
    provider.answering.set()
    eventually(lambda: "unconfirmed" not in {one["status"] for one in vigil.items("/people")})
    assert [subject for subject, key in keys.items() if status(key) == 200] == ["stays"]
    assert provider.reused == []
    assert "an admin has disabled" in words(sso.attempt("later")[1])
    provider.add("another", "admins", email="later@example.com")
    assert "belongs to another account" in words(sso.attempt("another")[1])
    mapped = {one["name"]: one["scopes"] for one in vigil.items("/groups")}
    assert mapped == {"admins": ["admin"], "reviewers": ["review"], "leads": ["review"]}


@pytest.mark.one_engine
def test_refresh_tokens_are_sealed_and_survive_a_new_key_and_a_move(sso, vigil, provider, postgres):
    visitor = sso.sign_in("lead", "admins")
    key = sso.key_made_by(visitor, "script", "read")
    vigil.stop()
    [token] = provider.refresh_tokens
    stored = b"".join(path.read_bytes() for path in vigil.settings.data_dir.iterdir())
    assert b"lead@example.com" in stored and token.encode() not in stored

    admin(vigil, "rotate-master-key", VIGIL_NEW_MASTER_KEY=NEW_KEY)
    url = postgres.new_database()
    admin(vigil, "copy-to-postgres", "--database-url", url)
    vigil.restart(database_url=url, master_key=NEW_KEY)
    sso.next_check("lead")
    assert visitor.signed_in and status(key) == 200
    provider.add("lead", "readers")
    sso.next_check("lead")
    assert status(key) == 401


@pytest.mark.one_engine
def test_another_provider_gets_neither_the_tokens_nor_the_handles(sso, vigil, provider):
    visitor = sso.sign_in("lead", "admins")
    with MockProvider(provider.clock) as sso.provider:
        vigil.restart(provider=replace(vigil.settings.provider, issuer=sso.provider.url))
        sso.sign_in("reviewer", "reviewers")
        vigil.advance("14m")
        sso.next_check("reviewer")
        assert not visitor.signed_in and sso.provider.reused == []
        sso.provider.add("lead", "admins")
        assert "belongs to another account" in words(sso.attempt("lead")[1])

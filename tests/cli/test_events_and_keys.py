import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.one_engine

BATCH = json.dumps([{"event": "gate.hold", "data": {"agent_id": f"a{n}"}} for n in range(1000)])


def test_published_numbers_keep_every_digit(cli):
    data = '{"amount": 0.10000000000000000001, "account": 123456789012345678901234567890}'
    cli("events", "publish", "gate.alert", "--agent", "billing", "--data", data)
    printed = cli("events", "list", "--json").stdout
    assert '"amount": 0.10000000000000000001,' in printed
    assert '"account": 123456789012345678901234567890,' in printed


def test_json_output_is_ascii_and_means_the_same(cli):
    reason = "₹ \u202e \x9b \x7f 😀 \\u0041"
    cli("events", "publish", "gate.alert", "--agent", "billing", "--reason", reason)
    printed = cli("events", "list", "--json").stdout
    assert printed.isascii()
    assert json.loads(printed)[0]["data"]["reason"] == reason


def test_a_file_is_published_once_and_listed_across_pages(cli):
    Path("events.json").write_text(BATCH, encoding="utf-8-sig")
    for _ in range(2):
        cli("events", "publish", "--file", "events.json", "--idempotency-key", "import")
    cli("events", "publish", "--file", "-", input=BATCH)
    assert len(cli.json("events", "list", "--limit", 5000)) == 2000
    assert len(cli("events", "list", "--limit", 1001).stdout.splitlines()) == 1002


def test_an_empty_file_says_so(cli):
    assert "empty" in cli("events", "publish", "--file", "-", input="", code=3).stderr


def test_a_file_over_the_limit_says_so(cli):
    result = cli("events", "publish", "--file", "-", input=BATCH * 400, code=3)
    assert "over 2 MiB" in result.stderr


@pytest.mark.parametrize("data", ["{", "[]", '{"a": 1, "a": 2}'])
def test_bad_data_names_its_option(cli, data):
    result = cli("events", "publish", "gate.hold", "--agent", "a", "--data", data, code=3)
    assert "--data: " in result.stderr


def test_a_row_is_one_line_whatever_is_in_it(cli, vigil):
    vigil.publish(reason="one\ntwo [bold]")
    assert cli("events", "list").stdout.splitlines()[1].endswith("one⟨U+000A⟩two [bold]")


def test_an_empty_list_leaves_standard_output_empty(cli):
    assert cli("events", "list").stdout == ""
    assert cli.json("events", "list") == []


def test_a_key_works_within_its_scope_until_it_is_revoked(cli):
    key = cli("keys", "create", "on-call", "--scope", "review").stdout.strip()
    own = cli.json("keys", "self", VIGIL_API_KEY=key)
    assert (own["name"], own["scopes"]) == ("on-call", ["review"])
    cli("keys", "list", VIGIL_API_KEY=key, code=4)
    cli("keys", "create", "on-call", "--scope", "read", code=6)
    assert key not in cli("keys", "list").stdout
    cli("keys", "revoke", own["id"])
    cli("keys", "self", VIGIL_API_KEY=key, code=4)


def test_a_key_expires_and_is_found_by_its_person(cli, vigil):
    cli("keys", "create", "visit", "--scope", "read", "--person", "Ana", "--expires-at", "1h")
    vigil.advance("1h")
    for wanted in (["--person", "ANA"], ["--search", "VIS"]):
        [row] = cli("keys", "list", *wanted).stdout.splitlines()[1:]
        assert "visit" in row and "expired" in row
    assert cli.json("keys", "list", "--search", "%") == []
    assert [cli.json("people", "list", "--search", text) != [] for text in "nx"] == [True, False]


def test_a_key_has_no_default_scope(cli):
    assert "--scope" in cli("keys", "create", "on-call", code=2).stderr

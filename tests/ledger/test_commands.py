"""`vigil ledger` against a real server, with what its receivers really got."""

import json
from base64 import b64decode
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.server import GATE_EVENTS, REVIEW_EVENTS
from vigil.cli.root import root
from vigil.ledger import checkpoint, merkle
from vigil.ledger.store import lock


@pytest.fixture
def ledger(vigil, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        result = CliRunner().invoke(root, ["ledger", *command.split()], env=vigil.env)
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    return run


def tamper(vigil, sql, *params):
    vigil.call(vigil.services.db.write, lambda tx: tx.run(sql, *params))


def rewrite(tx, seq):
    """Changes an entry and every hash above it, so that the server signs the result."""
    entries = [entry for (entry,) in tx.all("SELECT entry FROM ledger ORDER BY seq")]
    entries[seq - 1] = entries[seq - 1].replace(b"admin", b"other")
    frontier = []
    for size, entry in enumerate(entries):
        nodes = merkle.append(frontier, size, entry)
        tx.run("UPDATE ledger SET entry = ?, nodes = ? WHERE seq = ?", entry, nodes, size + 1)
    tx.run("UPDATE heads SET frontier = ?", b"".join(frontier))


@pytest.mark.parametrize("format", ["json", "splunk_hec", "datadog"])
def test_all_that_a_receiver_got_is_borne_out(vigil, receiver, ledger, format):
    vigil.webhook(receiver.url, [*GATE_EVENTS, *REVIEW_EVENTS, "ledger.checkpoint"], format=format)
    held = vigil.agent().post("/actions", {"tool": "pay", "args": {"amount": 5}})
    vigil.post(f"/actions/{held['action_id']}/review", {"outcome": "released", "note": "₹\x00\n"})
    vigil.post("/agents/assistant/collapse", {"note": "enough"})
    numbers = "[1.10, 1e5, 1E-9, -0, -0e0, 0.1234567890123456789012345, 123456789012345678901]"
    vigil.post("/events", f'{{"event": "gate.alert", "data": {{"agent_id": "é", "n": {numbers}}}}}')
    got = b"\n".join(request.body for request in receiver.wait_for(5))
    Path("got").write_bytes(got)
    Path("forged").write_bytes(got.replace(b"123456789012345678901]", b"123456789012345678902]"))

    ledger("export all.jsonl")
    for command in ["verify all.jsonl", "check"]:
        findings = json.loads(ledger(f"{command} --checkpoint got --envelope got --json"))
        assert (findings["checkpoints"], findings["envelopes"]) == (1, 5)
        assert "in its data" in ledger(f"{command} --envelope forged", code=1)


def test_an_export_has_every_page(vigil, ledger):
    for _ in range(2):
        vigil.post("/events", [{"event": "gate.alert", "data": {"agent_id": "a"}}] * 1000)
    Path("all.jsonl").write_text(ledger("export"), encoding="utf-8")
    assert json.loads(ledger("verify all.jsonl --json"))["size"] == 2002


def test_a_ledger_rewritten_in_the_database_shows_against_an_earlier_checkpoint(vigil, ledger):
    vigil.publish()
    Path("held").write_text(ledger("checkpoint"), encoding="utf-8")
    vigil.publish()
    assert "extends your checkpoint of size 3" in ledger("check --checkpoint held")

    vigil.call(vigil.services.db.write, rewrite, 3)
    ledger("export all.jsonl")
    assert "server's word alone" in ledger("verify all.jsonl")
    assert "was changed" in ledger("verify all.jsonl --checkpoint held", code=1)
    assert "does not start with" in ledger("check --checkpoint held", code=1)


def test_an_entry_edited_in_the_database_shows(vigil, receiver, ledger):
    vigil.webhook(receiver.url)
    seq = vigil.publish()["ledger_seq"]
    Path("got").write_bytes(receiver.wait_for(1)[0].body)
    edited = vigil.get(f"/ledger/{seq}")["entry"].replace("admin", "other").encode()
    tamper(vigil, "UPDATE ledger SET entry = ? WHERE seq = ?", edited, seq)
    ledger("export all.jsonl")
    assert "was changed" in ledger("verify all.jsonl", code=1)
    assert f"entry {seq} is not the one" in ledger("check --envelope got", code=1)


def test_a_row_deleted_from_the_database_is_named_and_the_server_goes_on(vigil, ledger):
    for _ in range(4):
        vigil.publish()
    tamper(vigil, "DELETE FROM ledger WHERE seq = 4")
    ledger("export all.jsonl")
    assert "entry 4 is missing" in ledger("verify all.jsonl", code=1)
    assert "entry 4 is missing from the database" in ledger("proof 5", code=6)


@pytest.mark.one_engine
def test_after_a_restore_it_says_which_witnessed_entries_are_gone(vigil, ledger):
    def admin(command):
        arguments = ["admin", command, "backup.db", "--data-dir", str(vigil.settings.data_dir)]
        assert CliRunner().invoke(root, arguments).exit_code == 0

    Path("key").write_text(ledger("key"), encoding="utf-8")
    Path("before").write_text(ledger("checkpoint"), encoding="utf-8")
    admin("backup")
    vigil.publish()
    vigil.publish()
    Path("after").write_text(ledger("checkpoint"), encoding="utf-8")
    vigil.stop()
    admin("restore")
    vigil.restart()

    ledger("export all.jsonl")
    said = ledger("verify all.jsonl --key key --checkpoint before")
    assert "Entry 3 says that a backup was restored" in said
    assert "entries 3 to 4 of" in ledger("verify all.jsonl --checkpoint after", code=1)
    assert "extends your checkpoint" in ledger("check --key key --checkpoint before")
    assert "origin has changed" in ledger("check --checkpoint after", code=1)


@pytest.mark.one_engine
def test_a_failed_export_leaves_the_earlier_one(vigil, ledger):
    ledger("export all.jsonl")
    earlier = Path("all.jsonl").read_bytes()
    tamper(vigil, "DELETE FROM ledger WHERE seq = ?", vigil.publish()["ledger_seq"])
    assert "which it lacks" in ledger("export all.jsonl", code=1)
    assert Path("all.jsonl").read_bytes() == earlier
    assert "cannot write nowhere/all.jsonl" in ledger("export nowhere/all.jsonl", code=3)


@pytest.mark.one_engine
def test_a_printed_proof_stands_with_the_key_alone(vigil, ledger):
    vigil.publish()
    proof = json.loads(ledger("proof 2"))
    claim = checkpoint.verify(proof["checkpoint"], ledger("key").strip())
    hashes = list(map(b64decode, proof["hashes"]))
    assert merkle.proves_inclusion(hashes, proof["entry"].encode(), 1, claim.size, claim.root)


@pytest.mark.one_engine
def test_entries_are_listed_and_shown_as_text(vigil, ledger):
    vigil.call(vigil.services.db.write, lambda tx: lock(tx, 1).append("odd", {"by": "\x1b[2J"}))
    assert [line.split()[2] for line in ledger("list").splitlines()[1:]] == [
        "odd",
        "key.created",
        "org.created",
    ]
    assert "⟨U+001B⟩" in ledger("list --after 2")
    assert "⟨U+001B⟩" in ledger("show 3")
    assert json.loads(ledger("list --limit 1 --json")) == [json.loads(ledger("show 3 --json"))]
    assert "no entry 4" in ledger("show 4", code=5)

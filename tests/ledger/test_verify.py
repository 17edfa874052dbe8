"""`vigil ledger verify` against someone who has the database and the signing key."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from vigil.cli.root import root
from vigil.jsontext import encode
from vigil.ledger import checkpoint, merkle

SIGNING_KEY = bytes(range(32))
OTHER_KEY = bytes(32)
ORIGIN, NEW_ORIGIN = "vigil/acme/1", "vigil/acme/2"
AT = "2027-01-02T09:30:00.000Z"


def entry(seq, kind="action", **fields):
    return encode({"seq": seq, "at": AT, "kind": kind, **fields})


def data(seq):
    return {"bii": 1.0, "reason": "₹\u2028ledger.restored", "ledger_seq": seq}


def envelope(seq, **changes):
    fields = {"id": "a", "event": "gate.hold", "org": "acme", "created_at": AT, "data": data(seq)}
    return fields | changes


HONEST = [entry(seq, event="gate.hold", data=data(seq)) for seq in range(1, 21)]
EDITED = [*HONEST[:6], HONEST[6].replace(b"1.0", b"0.1"), *HONEST[7:]]
RESTORED = [
    *HONEST[:12],
    entry(13, "ledger.restored", previous_origin=ORIGIN, origin=NEW_ORIGIN, at=AT[:-2] + "1Z"),
    entry(14),
]


def note(entries, origin=ORIGIN, key=SIGNING_KEY):
    frontier = []
    for size, line in enumerate(entries):
        merkle.append(frontier, size, line)
    return checkpoint.sign(checkpoint.Checkpoint(origin, len(entries), merkle.root(frontier)), key)


def exported(entries, signed=None, origin=ORIGIN, key=SIGNING_KEY):
    header = {
        "checkpoint": note(signed or entries, origin, key),
        "key": checkpoint.verifier_key(origin, key),
    }
    return b"".join(line + b"\n" for line in [encode(header), *entries])


def verify(ledger, *arguments, **files):
    for option, content in files.items():
        Path(option).write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments += (f"--{option}", option)
    return CliRunner().invoke(root, ["ledger", "verify", "-", *arguments], input=ledger)


def assert_fails(result, cause, code=1):
    assert (result.exit_code, result.stdout) == (code, "")
    assert cause in result.stderr


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIGIL_URL", raising=False)


def test_an_honest_ledger_matches_every_checkpoint_that_it_ever_had():
    notes = "".join(note(HONEST[:size]) for size in range(21))
    findings = json.loads(verify(exported(HONEST), "--json", checkpoint=notes).stdout)
    assert (findings["size"], findings["witnessed"], findings["checkpoints"]) == (20, 20, 21)
    assert findings["restores"] == []


def test_it_says_which_entries_nothing_outside_vouches_for():
    assert "Entries 1 to 20 rest on the server's word" in verify(exported(HONEST)).stdout
    said = verify(exported(HONEST), checkpoint=note(HONEST[:15])).stdout
    assert "Entries 1 to 15 are unchanged" in said
    assert "Entries 16 to 20 rest on the server's word" in said


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (EDITED, "was changed"),
        ([*HONEST[:6], *HONEST[7:]], "entry 7 is missing"),
        ([*HONEST[:6], HONEST[7], HONEST[6], *HONEST[8:]], "entry 7 is missing, out of order"),
        (HONEST[:10], "cut off"),
    ],
    ids=["edited", "removed", "reordered", "cut"],
)
def test_tampering_shows_whether_or_not_it_is_signed_again(entries, cause):
    assert_fails(verify(exported(entries, signed=HONEST)), cause)
    assert_fails(verify(exported(entries), checkpoint=note(HONEST[:15])), cause)


def test_an_added_entry_shows():
    assert_fails(verify(exported([*HONEST, entry(21)], signed=HONEST)), "entries were added")


def test_a_rewrite_passes_alone_and_is_placed_between_two_checkpoints():
    assert verify(exported(EDITED)).exit_code == 0
    notes = note(HONEST[:5]) + note(HONEST[:10]) + note(HONEST[:15])
    assert_fails(verify(exported(EDITED), checkpoint=notes), "entries 6 to 10 are not")


def test_a_rewrite_under_another_key_shows():
    forged = exported(EDITED, key=OTHER_KEY)
    key = checkpoint.verifier_key(ORIGIN, SIGNING_KEY)
    assert_fails(verify(forged, checkpoint=note(HONEST[:5])), "not signed by the key")
    assert_fails(verify(forged, "--key", key), "not signed by the key")
    assert_fails(verify(forged, key=key + "\r\n"), "not signed by the key")
    assert verify(exported(HONEST), key=key + "\r\n").exit_code == 0


def test_a_restore_that_lost_nothing_witnessed_passes_and_is_reported():
    old_key = checkpoint.verifier_key(ORIGIN, SIGNING_KEY)
    ledger = exported(RESTORED, origin=NEW_ORIGIN)
    result = verify(ledger, "--key", old_key, checkpoint=note(HONEST[:12]))
    assert result.exit_code == 0
    assert "Entry 13 says that a backup was restored" in result.stdout


def test_a_restore_that_lost_witnessed_entries_fails_and_names_them():
    notes = note(HONEST[:10]) + note(HONEST[:13]) + note(HONEST)
    result = verify(exported(RESTORED, origin=NEW_ORIGIN), checkpoint=notes)
    assert_fails(result, f"entries 13 to 20 of {ORIGIN}, which your checkpoint covers, are gone")
    assert "Entries 1 to 10 match" in result.stderr


def test_a_restore_does_not_excuse_a_change_before_it():
    ledger = exported([*EDITED[:12], *RESTORED[12:]], origin=NEW_ORIGIN)
    assert_fails(verify(ledger, checkpoint=note(HONEST[:10]) + note(HONEST)), "was changed")


def test_an_envelope_lost_to_a_restore_is_explained():
    result = verify(exported(RESTORED, origin=NEW_ORIGIN), envelope=encode(envelope(14)))
    assert_fails(result, "may have discarded its entry")


def test_a_checkpoint_of_another_history_is_named():
    assert_fails(verify(exported(HONEST), checkpoint=note(RESTORED, NEW_ORIGIN)), "has never been")


@pytest.mark.parametrize(
    ("forged", "cause"),
    [
        (envelope(3, event="gate.alert"), "in its event"),
        (envelope(3, org="other"), "in its org"),
        (envelope(3, created_at="2020-01-01T00:00:00.000Z"), "in its created_at"),
        (envelope(3, data=data(3) | {"bii": 0.9}), "in its data"),
        (envelope(3, data=data(3) | {"bii": True}), "in its data"),
        (envelope(3, data=data(3) | {"extra": None}), "in its data"),
        (envelope(21), "ends at 20"),
    ],
)
def test_an_envelope_must_be_what_its_entry_records(forged, cause):
    assert_fails(verify(exported(HONEST), envelope=encode([envelope(3), forged])), cause)


def test_envelopes_are_read_as_log_stores_keep_them():
    kept = [
        envelope(1, data=data(1) | {"bii": 1}, created_at="2027-01-02 10:30:00+01:00"),
        {"event": envelope(2), "sourcetype": "vigil", "time": 1.5},
        [{"ddsource": "vigil", "vigil": envelope(20)}],
        envelope(0, event="ping", data={}),
    ]
    text = "\r\n".join(json.dumps(each, indent=2, sort_keys=True) for each in kept)
    assert json.loads(verify(exported(HONEST), "--json", envelope=text).stdout)["envelopes"] == 3


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.rstrip(),
        lambda text: text + b"\n \n",
    ],
    ids=["windows", "no last line end", "blank lines"],
)
def test_files_may_be_saved_as_editors_save_them(saved):
    result = verify(saved(exported(HONEST)), checkpoint=saved(note(HONEST).encode()))
    assert "Entries 1 to 20 are unchanged" in result.stdout


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"checkpoint": ""}, "checkpoint: not a checkpoint"),
        ({"checkpoint": note(HONEST) + "junk"}, "not a checkpoint"),
        ({"checkpoint": note(HONEST).encode("utf-16")}, "not UTF-8"),
        ({"checkpoint": encode(envelope(1))}, "no ledger.checkpoint event"),
        ({"envelope": ""}, "no event that the ledger records"),
        ({"envelope": "[" * 100_000}, "not valid JSON"),
        ({"envelope": '{"text": "for Slack"}'}, "not a json, splunk_hec or datadog delivery"),
        ({"envelope": encode(envelope("7"))}, "no ledger_seq"),
        ({"key": ""}, "not a ledger key"),
    ],
)
def test_evidence_that_cannot_be_read_is_never_ignored(files, cause):
    assert_fails(verify(exported(HONEST), **files), cause, code=3)


@pytest.mark.parametrize("content", [b"", b"\xff\n", b"\n".join(HONEST)])
def test_another_kind_of_file_is_refused(content):
    assert_fails(verify(content), "not a ledger export", code=3)

import json
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path

import pytest

from vigil.ledger import checkpoint, merkle


def note(org):
    return org.request("GET", "/ledger/checkpoint").body.decode()


def grow(org, size):
    """Returns the checkpoint at each size on the way."""
    notes = [note(org)]
    while checkpoint.parse(notes[-1]).size < size:
        org.publish(reason="₹ \x00 \u2028")
        notes.append(note(org))
    return notes


def seqs(items):
    return [item["seq"] for item in items]


def test_pages_run_backward_or_forward_without_a_gap(vigil):
    grow(vigil, 9)
    assert seqs(vigil.items("/ledger?limit=3")) == [9, 8, 7, 6, 5, 4, 3, 2, 1]
    assert seqs(vigil.items("/ledger?limit=2&after=3")) == [4, 5, 6, 7, 8, 9]
    assert vigil.get("/ledger?after=9") == {"items": [], "next_cursor": None}


def test_the_checkpoint_signs_the_exact_text_of_the_entries(vigil):
    grow(vigil, 7)
    frontier = []
    for size, item in enumerate(vigil.items("/ledger?after=0")):
        assert vigil.get(f"/ledger/{size + 1}") == item
        merkle.append(frontier, size, item["entry"].encode())
    reply, key = vigil.request("GET", "/ledger/checkpoint"), vigil.get("/ledger/key")
    assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
    claim = checkpoint.verify(reply.body.decode(), key["key"])
    assert claim == checkpoint.Checkpoint(key["origin"], 7, merkle.root(frontier))


def test_proofs_are_for_the_whole_tree_by_default(vigil):
    first, *_, last = map(checkpoint.parse, grow(vigil, 7))
    proof = vigil.get("/ledger/3/proof")
    hashes = list(map(b64decode, proof["hashes"]))
    assert merkle.proves_inclusion(hashes, proof["entry"].encode(), 2, proof["size"], last.root)
    proof = vigil.get(f"/ledger/consistency?old_size={first.size}")
    hashes = list(map(b64decode, proof["hashes"]))
    assert merkle.proves_consistency(hashes, first.size, first.root, proof["size"], last.root)


def test_each_org_has_its_own_ledger_and_key(vigil):
    grow(vigil, 5)
    other = vigil.new_org("other")
    assert other.request("GET", "/ledger/5").status == 404
    assert json.loads(other.get("/ledger/1")["entry"])["org"] == "other"
    assert len({checkpoint.parse_key(org.get("/ledger/key")["key"]) for org in (vigil, other)}) == 2


@pytest.mark.one_engine
def test_every_route_needs_the_scope_read(vigil):
    reader, agent = vigil.new_key("read"), vigil.agent()
    for path in ["", "/1", "/1/proof", "/checkpoint", "/key", "/consistency?old_size=1"]:
        assert reader.request("GET", f"/ledger{path}").status == 200
        assert agent.request("GET", f"/ledger{path}").status == 403


def test_numbers_out_of_range_are_refused(vigil):
    huge = 10**30
    for path in ["/0", "/99", f"/{huge}", "/x", "/99/proof"]:
        assert vigil.request("GET", f"/ledger{path}").status == 404, path
    for path, field in [
        ("?after=-1", "after"),
        (f"?after={huge}", "after"),
        ("/2/proof?size=1", "size"),
        ("/2/proof?size=99", "size"),
        ("/consistency", "old_size"),
        ("/consistency?old_size=99", "old_size"),
        ("/consistency?old_size=2&size=1", "size"),
    ]:
        reply = vigil.request("GET", f"/ledger{path}")
        assert (reply.status, field in reply.message) == (422, True), path


@pytest.fixture(scope="module")
def tlog(tmp_path_factory):
    if shutil.which("go") is None:
        pytest.skip("Go is not installed")
    source, program = Path(__file__).with_name("tlog"), tmp_path_factory.mktemp("go") / "tlog"
    if subprocess.run(["go", "mod", "download"], cwd=source).returncode:
        pytest.skip("Go cannot get golang.org/x/mod, or is too old for it")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program], cwd=source, check=True)
    return lambda claims: subprocess.run(
        [program], input=json.dumps(claims), capture_output=True, text=True
    )


def test_gos_note_and_tlog_accept_the_checkpoints_and_proofs(vigil, tlog):
    notes = grow(vigil, 18)
    sizes = [checkpoint.parse(each).size for each in notes]
    pairs = [(old, size) for size in sizes for old in sizes if old <= size]
    claims = {
        "key": vigil.get("/ledger/key")["key"],
        "checkpoints": notes,
        "inclusion": [vigil.get(f"/ledger/{old - 1}/proof?size={size}") for old, size in pairs]
        + [vigil.get(f"/ledger/{size}/proof?size={size}") for size in sizes],
        "consistency": [
            vigil.get(f"/ledger/consistency?old_size={old}&size={size}") for old, size in pairs
        ],
    }
    assert tlog(claims).stdout == f"{len(sizes)} {len(pairs) + len(sizes)} {len(pairs)}\n"

    for forged in [
        {"checkpoints": [*notes, notes[-1].replace("\n18\n", "\n19\n")]},
        {"inclusion": [claims["inclusion"][-1] | {"entry": "{}"}]},
        {"consistency": [claims["consistency"][-3] | {"old_size": 15}]},
    ]:
        assert tlog(claims | forged).returncode == 1

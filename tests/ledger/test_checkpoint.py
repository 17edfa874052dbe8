from dataclasses import replace

import pytest

from vigil.errors import Invalid
from vigil.ledger import checkpoint
from vigil.ledger.checkpoint import Checkpoint

SIGNING_KEY = bytes(range(32))
CLAIM = Checkpoint("vigil/acme/1", 42, bytes(32))
NOTE = checkpoint.sign(CLAIM, SIGNING_KEY)
KEY = checkpoint.verifier_key(CLAIM.origin, SIGNING_KEY)


def test_a_signed_note_gives_back_its_claim():
    assert checkpoint.verify(NOTE, KEY) == CLAIM


def test_a_witnesss_signature_is_ignored():
    cosigned = NOTE.replace("\n\n", "\n\n— witness AAAAAAAA\n")
    assert checkpoint.verify(cosigned, KEY) == CLAIM


def test_the_key_outlives_a_change_of_origin():
    restored = replace(CLAIM, origin="vigil/acme/2")
    assert checkpoint.verify(checkpoint.sign(restored, SIGNING_KEY), KEY) == restored


def test_a_changed_note_is_refused():
    with pytest.raises(Invalid, match="changed after it was signed"):
        checkpoint.verify(NOTE.replace("\n42\n", "\n41\n"), KEY)


def test_another_keys_note_is_refused():
    with pytest.raises(Invalid, match="not signed by the key"):
        checkpoint.verify(checkpoint.sign(CLAIM, b"another key, of thirty-two bytes"), KEY)


def test_no_damage_to_a_note_passes_or_crashes():
    for index in range(len(NOTE)):
        for inserted in ["", "\x1b", "\udc80"]:
            with pytest.raises(Invalid):
                checkpoint.verify(NOTE[:index] + inserted + NOTE[index + 1 :], KEY)


@pytest.mark.parametrize("key", ["", KEY[:-1], "x" + KEY, KEY[:-4] + "AAAA"])
def test_a_damaged_key_is_refused(key):
    with pytest.raises(Invalid, match="not a ledger key"):
        checkpoint.verify(NOTE, key)

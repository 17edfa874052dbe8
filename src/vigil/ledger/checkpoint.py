"""Checkpoints: C2SP `tlog-checkpoint` bodies in C2SP `signed-note`s, signed with Ed25519.

The key is named after the origin, which therefore has no space and no plus sign.
"""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from vigil.errors import Invalid

_ED25519 = b"\x01"
_NAME = r"[^\s+\x00-\x1f\x7f-\x9f\ud800-\udfff]+"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_SIGNATURE = re.compile(rf"— ({_NAME}) ({_BASE64})\n")
_NOTE = re.compile(
    rf"(?P<origin>{_NAME})\n(?P<size>0|[1-9][0-9]{{0,17}})\n(?P<root>[A-Za-z0-9+/]{{43}}=)\n"
    rf"\n(?P<signatures>(?:{_SIGNATURE.pattern})+)"
)
_VERIFIER_KEY = re.compile(rf"({_NAME})\+[0-9a-f]{{8}}\+([A-Za-z0-9+/]{{44}})")


@dataclass(frozen=True)
class Checkpoint:
    """The claim that the first `size` entries of the ledger `origin` hash to `root`."""

    origin: str
    size: int
    root: bytes

    @property
    def body(self) -> str:
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"


def sign(checkpoint: Checkpoint, signing_key: bytes) -> str:
    """Returns the signed note."""
    signature = Ed25519PrivateKey.from_private_bytes(signing_key).sign(checkpoint.body.encode())
    tagged = _key_id(checkpoint.origin, _public_key(signing_key)) + signature
    return f"{checkpoint.body}\n— {checkpoint.origin} {b64encode(tagged).decode()}\n"


def verifier_key(origin: str, signing_key: bytes) -> str:
    """Returns the public key as `name+id+key`, the form that signed-note libraries read."""
    return _format_key(origin, _public_key(signing_key))


def parse(note: str) -> Checkpoint:
    """Returns what a note claims, unchecked."""
    match = _match(note)
    return Checkpoint(match["origin"], int(match["size"]), b64decode(match["root"]))


def verify(note: str, key: str) -> Checkpoint:
    """Returns what a note claims, provided that the verifier key `key` signed it.

    A key outlives a restore, which changes the origin, so the name in `key` need not be the
    note's: the caller compares origins. Others' signatures, such as a witness's, are ignored.
    """
    public_key = parse_key(key)
    checkpoint = parse(note)
    key_id = _key_id(checkpoint.origin, public_key)
    for name, encoded in _SIGNATURE.findall(_match(note)["signatures"]):
        tagged = b64decode(encoded)
        if name == checkpoint.origin and tagged[:4] == key_id:
            try:
                Ed25519PublicKey.from_public_bytes(public_key).verify(
                    tagged[4:], checkpoint.body.encode()
                )
            except InvalidSignature:
                raise Invalid("the checkpoint was changed after it was signed") from None
            return checkpoint
    raise Invalid(f"the checkpoint is not signed by the key {key}")


def parse_key(key: str) -> bytes:
    """Returns the 32-byte public key in a verifier key."""
    if match := _VERIFIER_KEY.fullmatch(key):
        public_key = b64decode(match[2])[1:]
        if _format_key(match[1], public_key) == key:
            return public_key
    raise Invalid("not a ledger key: expected name+id+key, as `vigil ledger key` prints it")


def _match(note: str) -> re.Match[str]:
    if match := _NOTE.fullmatch(note):
        return match
    raise Invalid(
        "not a checkpoint: expected an origin, a size, a root, an empty line and a signature, "
        "as `vigil ledger checkpoint` prints them"
    )


def _public_key(signing_key: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(signing_key).public_key().public_bytes_raw()


def _key_id(name: str, public_key: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + public_key).digest()[:4]


def _format_key(name: str, public_key: bytes) -> str:
    return f"{name}+{_key_id(name, public_key).hex()}+{b64encode(_ED25519 + public_key).decode()}"

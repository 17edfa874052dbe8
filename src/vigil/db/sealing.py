"""Encryption at rest. The master key seals a keyring, and the keyring seals everything else."""

import base64
import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from vigil.db.files import written_whole
from vigil.errors import Invalid

MASTER_KEY_FILE = "master.key"

_KEY_BYTES = 32
_NONCE_BYTES = 12
_INDEX_BYTES = 2


class Keyring(msgspec.Struct):
    sealing: list[bytes]  # the last one seals; a sealed value names the one that opens it
    hashing: bytes


class Sealer:
    """`purpose` is authenticated, so a value sealed for one column does not open in another."""

    def __init__(self, keyring: Keyring) -> None:
        self.keyring = keyring
        self._ciphers = [AESGCMSIV(key) for key in keyring.sealing]
        self._index = (len(self._ciphers) - 1).to_bytes(_INDEX_BYTES)

    def seal(self, plain: bytes, purpose: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return self._index + nonce + self._ciphers[-1].encrypt(nonce, plain, purpose)

    def unseal(self, sealed: bytes, purpose: bytes) -> bytes:
        cipher = self._ciphers[int.from_bytes(sealed[:_INDEX_BYTES])]
        start = _INDEX_BYTES + _NONCE_BYTES
        return cipher.decrypt(sealed[_INDEX_BYTES:start], sealed[start:], purpose)

    def fingerprint(self, data: bytes) -> bytes:
        """The hash is keyed, so a copy of the database cannot be used to guess at `data`."""
        return hashlib.blake2b(data, key=self.keyring.hashing, digest_size=32).digest()


def new_key() -> bytes:
    return os.urandom(_KEY_BYTES)


def wrap_keyring(keyring: Keyring, master_key: bytes) -> bytes:
    return _master_sealer(master_key).seal(msgspec.json.encode(keyring), b"keyring")


def unwrap_keyring(wrapped: bytes, master_keys: list[bytes]) -> Keyring:
    for key in master_keys:
        with suppress(InvalidTag):
            plain = _master_sealer(key).unseal(wrapped, b"keyring")
            return msgspec.json.decode(plain, type=Keyring)
    raise Invalid(
        "the master key is not the one that this database was encrypted with; "
        f"check VIGIL_MASTER_KEY, or {MASTER_KEY_FILE} in the data directory"
    )


def parse_master_key(text: str, source: str) -> bytes:
    try:
        key = base64.b64decode(text.strip(), validate=True)
    except ValueError:
        key = b""
    if len(key) != _KEY_BYTES:
        raise Invalid(
            f"{source} must hold the base64 of {_KEY_BYTES} bytes, "
            f"as made by `openssl rand -base64 {_KEY_BYTES}`"
        )
    return key


def write_master_keys(path: Path, keys: list[bytes]) -> None:
    with written_whole(path) as draft:
        draft.write_bytes(b"".join(base64.b64encode(key) + b"\n" for key in keys))


def _master_sealer(master_key: bytes) -> Sealer:
    return Sealer(Keyring([master_key], b""))

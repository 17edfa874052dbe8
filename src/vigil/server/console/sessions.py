"""Who is signed in. The cookie is a random token, and only a keyed hash of it is stored."""

import base64
import secrets
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag

from vigil.db.tx import Tx
from vigil.errors import Unauthorized
from vigil.ledger.store import lock
from vigil.orgs.keys import Key, key_by_id, lock_as
from vigil.server.services import Services
from vigil.times import DAY, MINUTE

T = TypeVar("T")

SESSION_LIFE = 7 * DAY
LINK_LIFE = 30 * MINUTE

_LINK_PURPOSE = b"console link"
_LINK_REFUSED = "this link has expired or was already used; sign in with a key"


class Link(msgspec.Struct, array_like=True):
    key_id: int
    nonce: bytes


def sign_in_link(services: Services, key: Key) -> str:
    """An address that signs one browser in as `key`, once, within half an hour."""
    token = seal_briefly(services, Link(key.id, secrets.token_bytes(12)), _LINK_PURPOSE, LINK_LIFE)
    return f"{services.public_url}/console/sign-in?link={token}"


def read_link(services: Services, token: str) -> Link:
    link = unseal_brief(services, token, _LINK_PURPOSE, Link)
    if link is None:
        raise Unauthorized(_LINK_REFUSED)
    return link


def key_of_link(tx: Tx, link: Link) -> Key:
    if tx.one("SELECT 1 FROM console_sessions WHERE link = ?", link.nonce):
        raise Unauthorized(_LINK_REFUSED)
    return key_by_id(tx, link.key_id)


def start_session(tx: Tx, key: Key, link: Link | None, ends_at: int | None = None) -> str:
    lock_as(tx, key)
    if link:
        key_of_link(tx, link)
    tx.run("DELETE FROM console_sessions WHERE org_id = ? AND expires_at <= ?", key.org_id, tx.now)
    token = secrets.token_urlsafe(32)
    tx.run(
        "INSERT INTO console_sessions VALUES (?, ?, ?, ?, false, ?)",
        *(_hash(tx, token), key.org_id, key.id, link and link.nonce),
        ends_at or tx.now + SESSION_LIFE,
    )
    return token


def move_session(tx: Tx, token: str, key: Key) -> str:
    """Swaps a person's session for one in another org, which ends no later."""
    ends_at = tx.value(
        "UPDATE console_sessions SET signed_out = true WHERE hash = ? AND NOT signed_out "
        "RETURNING expires_at",
        _hash(tx, token),
    )
    if ends_at is None:
        raise Unauthorized("sign in first")
    return start_session(tx, key, None, ends_at)


def key_of_session(tx: Tx, token: str) -> Key:
    key_id = tx.value(
        "SELECT key_id FROM console_sessions WHERE hash = ? AND expires_at > ? AND NOT signed_out",
        *(_hash(tx, token), tx.now),
    )
    if key_id is None:
        raise Unauthorized("sign in first")
    return key_by_id(tx, key_id)


def end_session(tx: Tx, token: str) -> None:
    """The row stays until it expires, so that its link stays used."""
    hashed = _hash(tx, token)
    if org_id := tx.value("SELECT org_id FROM console_sessions WHERE hash = ?", hashed):
        lock(tx, org_id)
        tx.run("UPDATE console_sessions SET signed_out = true WHERE hash = ?", hashed)


def csrf_token(services: Services, token: str) -> str:
    return services.db.store.sealer.fingerprint(b"csrf " + token.encode(errors="replace")).hex()


def seal_briefly(services: Services, value: object, purpose: bytes, life: int) -> str:
    """Text for a URL or a cookie, which any node can open for `life` milliseconds."""
    plain = msgspec.msgpack.encode((services.clock.now() + life, msgspec.msgpack.encode(value)))
    sealed = services.db.store.sealer.seal(plain, purpose)
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def unseal_brief(services: Services, text: str, purpose: bytes, kind: type[T]) -> T | None:
    try:
        plain = services.db.store.sealer.unseal(base64.urlsafe_b64decode(text + "=="), purpose)
    except (ValueError, IndexError, InvalidTag):
        return None
    expires_at, value = msgspec.msgpack.decode(plain)
    return msgspec.msgpack.decode(value, type=kind) if services.clock.now() < expires_at else None


def _hash(tx: Tx, token: str) -> bytes:
    return tx.sealer.fingerprint(b"session " + token.encode(errors="replace"))

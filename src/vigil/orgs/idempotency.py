"""Remembers answers under an `Idempotency-Key`, so that a repeated request does nothing new."""

from collections.abc import Iterable

from msgspec import Struct

from vigil.db.engine import Bulk, upsert_into
from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.errors import Conflict, Invalid
from vigil.ledger.store import Head, lock
from vigil.orgs.keys import Key

_LONGEST_KEY = 255
_FORGOTTEN_AT_ONCE = 2000

_RECALL = Bulk(
    "slot bytea",
    "SELECT slot, request_hash, answer, expires_at FROM remembered_answers "
    "WHERE slot IN (SELECT slot FROM batch)",
)
_REMEMBER = upsert_into(
    "remembered_answers",
    "slot bytea, request_hash bytea, answer bytea, org_id bigint, expires_at bigint",
    key="slot",
)
# The `+ 0` keeps the planner on the primary key, and off the index of expiry times.
_FORGET = Bulk(
    "slot bytea",
    "DELETE FROM remembered_answers WHERE slot IN (SELECT slot FROM batch) AND expires_at + 0 <= ?",
)


class Ticket(Struct, frozen=True, gc=False):
    """Stands for a request that has an `Idempotency-Key`."""

    key_hash: bytes  # Its column is named `slot`.
    request_hash: bytes


def make_ticket(sealer: Sealer, key: Key, idempotency_key: str, request: bytes) -> Ticket:
    if not (0 < len(idempotency_key) <= _LONGEST_KEY and idempotency_key.isascii()):
        raise Invalid(f"Idempotency-Key: use 1 to {_LONGEST_KEY} ASCII characters, such as a UUID")
    key_hash = sealer.fingerprint(f"slot {key.id} {idempotency_key}".encode())
    return Ticket(key_hash[:16], sealer.fingerprint(request)[:16])


class Memory:
    """Holds the answers for one commit's tickets. One statement reads them, and one writes."""

    def __init__(self, head: Head, tickets: Iterable[Ticket | None]) -> None:
        self._head = head
        rows = head.tx.bulk(_RECALL, [(ticket.key_hash,) for ticket in tickets if ticket])
        self._known: dict[bytes, tuple[bytes, bytes]] = {
            key_hash: (request_hash, answer)
            for key_hash, request_hash, answer, expires_at in rows
            if expires_at > head.tx.now
        }

    def recall(self, ticket: Ticket | None) -> bytes | None:
        if ticket is None or ticket.key_hash not in self._known:
            return None
        request_hash, answer = self._known[ticket.key_hash]
        if request_hash != ticket.request_hash:
            raise Conflict("Idempotency-Key: it was used with another body; make a new one")
        return answer

    def remember(self, ticket: Ticket, answer: bytes, duration: int) -> None:
        tx = self._head.tx
        self._known[ticket.key_hash] = (ticket.request_hash, answer)
        tx.defer(
            _REMEMBER,
            (ticket.key_hash, ticket.request_hash, answer, self._head.org_id, tx.now + duration),
        )


def orgs_with_expired_answers(tx: Tx) -> list[tuple[int]]:
    return tx.all(
        "SELECT id FROM orgs WHERE "
        "(SELECT min(expires_at) FROM remembered_answers WHERE org_id = orgs.id) <= ?",
        tx.now,
    )


def forget_expired_answers(tx: Tx, org_id: int) -> bool:
    """Returns true if more may be left."""
    lock(tx, org_id)
    expired = tx.all(
        "SELECT slot FROM remembered_answers WHERE org_id = ? AND expires_at <= ? LIMIT ?",
        *(org_id, tx.now, _FORGOTTEN_AT_ONCE),
    )
    tx.bulk(_FORGET, expired, tx.now)
    return len(expired) == _FORGOTTEN_AT_ONCE
